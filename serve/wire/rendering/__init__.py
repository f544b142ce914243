"""The parts of writing a reply that the APIs share."""
