"""Each server imports vLLM in three processes, and a tenth of that time goes to the collector."""

import gc

gc.set_threshold(20_000)  # As in the server's own processes.
