"""The benchmarks' client. Other APIs are translated from and to chat completions."""
