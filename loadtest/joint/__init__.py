"""`callseal bench joint`: do tools and a response format work together?"""
