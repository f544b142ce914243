"""`callseal bench ttft`: what does a schema that the server has never seen add to TTFT?"""
