"""Training the cell finder's network. `scripts/train_finder.py` runs it."""
