"""Reads a `ServerConfig` from flags, the environment and a YAML file."""
