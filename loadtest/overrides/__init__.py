"""`callseal bench overrides`: is a value that the schema forbids caught, or delivered bent?"""
