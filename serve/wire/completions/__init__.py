"""OpenAI's Completions API, and vLLM's routes for tokens."""
