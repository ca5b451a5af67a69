"""What the Reconstruct widget knows and does, apart from how it looks."""
