"""`callseal bench quant`: what do a model's calls lose as its weights lose bits?"""
