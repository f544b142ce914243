"""How long past a request's deadline each party waits. Each must outlast the one before it."""

CLOSING_S = 5.0
"""The replica may still ask the model which ending it prefers."""
REPLY_S = 20.0
"""The ingress waits for the replica's closed reply."""
DELIVERY_S = 30.0
"""The client may still be reading, so its connection stays open and its ingress keeps running."""
