"""`callseal bench calls`: are calls valid and right, and what does each cost?"""
