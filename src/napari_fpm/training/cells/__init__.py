"""Specimens with an outline for each cell, to train on: drawn ones, and maps of real cells."""
