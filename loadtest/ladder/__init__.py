"""`callseal bench ladder`: what does a client get as the token budget shrinks?"""
