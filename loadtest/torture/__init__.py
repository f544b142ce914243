"""`callseal bench torture`: do agent loops survive budgets that are cut at random?"""
