"""The CPU's vectors and FFTs in numba, from which the fast paths are built."""
