"""From a result to numbers for each cell."""
