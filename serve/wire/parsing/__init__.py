"""The parts of reading a request that the APIs share."""
