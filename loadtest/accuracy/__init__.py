"""`callseal bench accuracy` and `compare`: how often are a model's calls valid and right?"""
