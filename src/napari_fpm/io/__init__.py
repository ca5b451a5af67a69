"""Stacks, setups and LED tables in; results out."""
