"""The vLLM adapter, and the hook that runs inside the engine."""
