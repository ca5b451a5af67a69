"""From the stored values to a solver's input: decoding, repairs, noise and levels."""
