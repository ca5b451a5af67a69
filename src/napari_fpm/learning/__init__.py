"""The networks, their training samples, the training loop and weight files."""
