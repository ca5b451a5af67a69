"""The microscope: its description, its geometry and the one forward model."""
