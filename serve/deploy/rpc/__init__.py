"""Calls from an ingress to a replica, all over one connection.

A streamed call through a Ray Serve handle costs each side more CPU than decoding it does."""
