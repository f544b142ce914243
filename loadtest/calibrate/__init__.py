"""`callseal bench calibrate`: is the model right as often as its posteriors say?"""
