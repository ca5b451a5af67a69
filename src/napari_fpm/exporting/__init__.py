"""Results as pictures for other programs and for papers."""
