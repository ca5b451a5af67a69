"""Tiling, checkpoints, stitching and the dask graph over them."""
