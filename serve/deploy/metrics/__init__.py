"""What a deployment counts, and how the counts of its processes reach `/metrics`."""
