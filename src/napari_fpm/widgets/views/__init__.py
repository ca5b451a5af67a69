"""The panels that the widgets are made of."""
