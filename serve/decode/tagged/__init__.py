"""Arguments that a model writes between tags, and that the cursor and the client see as JSON."""
