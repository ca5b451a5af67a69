"""The Simulate widget's panels."""
