"""Numba kernels: the fast CPU form of each primitive, arrays in and out."""
