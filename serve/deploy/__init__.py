"""The Ray Serve graph, and the local Ray that runs it by default."""
