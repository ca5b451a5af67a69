"""The Compare widget's panels."""
