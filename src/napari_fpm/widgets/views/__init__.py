"""The panels and parts that several widgets are made of."""
