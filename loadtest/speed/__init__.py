"""`callseal bench speed`: how quick is a call, alone and under load, beside the peers?"""
