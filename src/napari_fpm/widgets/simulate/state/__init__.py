"""What the Simulate widget knows and does, apart from how it looks."""
