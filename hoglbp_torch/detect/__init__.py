"""Where are the objects, and of which class?"""
