"""Small learners: tensors in, tensors out.

Those that classify share one protocol. The constructor takes the sizes and the settings,
`fit(vectors, labels)` learns, and `scores(vectors)` gives values from 0 to 1: one column for each
class, or a single column for the second of two.
"""
