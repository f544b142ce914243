"""What is particular to a model: its tokens, its prompt and its way of writing calls."""
