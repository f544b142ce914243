"""The server: wire formats, the decode loop, the vLLM adapter and the Ray Serve graph."""
