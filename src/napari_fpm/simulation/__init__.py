"""Samples with known truth, and the frames that a camera would take of them."""
