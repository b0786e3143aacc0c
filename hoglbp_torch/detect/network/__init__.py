"""The usual method: a small network slid over the grid of fixed features, in one pass."""
