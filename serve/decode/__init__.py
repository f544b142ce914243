"""The decode loop. It needs neither Ray nor vLLM."""
