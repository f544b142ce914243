"""A burst of traffic for Locust, to watch a deployment grow and shrink."""
