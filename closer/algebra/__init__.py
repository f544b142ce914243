"""Boolean algebra on schemas: every combination of keywords becomes a union of facets."""
