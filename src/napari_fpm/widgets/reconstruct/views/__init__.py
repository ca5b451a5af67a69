"""The Reconstruct widget's panels."""
