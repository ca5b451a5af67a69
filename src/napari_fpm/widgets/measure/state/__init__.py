"""What the Measure widget knows and does, apart from how it looks."""
