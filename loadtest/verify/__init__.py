"""`callseal bench verify`: does the guarantee hold on this deployment, and what pays there?"""
