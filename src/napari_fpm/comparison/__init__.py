"""Results side by side: running methods on one region, measuring them, and a table and figure of the outcome."""
