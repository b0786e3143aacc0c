"""Where is the object of this colour, and how far away?"""
