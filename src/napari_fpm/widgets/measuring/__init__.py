"""The Measure widget's state and panels."""
