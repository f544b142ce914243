"""What runs Callseal on Kubernetes: manifests, and the canary that upgrades them."""
