"""The Ray Serve graph: ingresses, replicas and the grammar service."""
