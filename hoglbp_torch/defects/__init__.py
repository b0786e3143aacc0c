"""Is this part like the good ones, and where is it not?"""
