"""What the Train widget knows and does, apart from how it looks."""
