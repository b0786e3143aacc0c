"""The fast path: all that is compiled, its threads, and the choice of when to use it."""
