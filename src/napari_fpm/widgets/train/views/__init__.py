"""The Train widget's panels."""
