"""The APIs that a benchmark can speak. Each is translated from and to chat completions."""
