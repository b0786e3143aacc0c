"""The fast path: all that is compiled, its threads, and the choice of when to use it.

A kernel fills the bands of `out` from `start` to `stop`. It writes `at(i)` for an unsigned
offset, since Numba tests every signed index for wrap-around, and that stops the vectoriser. For
the same reason, its inner loops choose between values with `a if c else b` and `&`, not branches.
"""
