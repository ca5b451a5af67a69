"""The Measure widget's panels."""
