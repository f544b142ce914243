"""Wire formats: each reads a request, and renders the events of its reply."""
