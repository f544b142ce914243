"""`callseal bench compare`: is this deployment worse than its baseline?"""
