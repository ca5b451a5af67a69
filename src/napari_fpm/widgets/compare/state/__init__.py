"""What the Compare widget knows and does, apart from how it looks."""
