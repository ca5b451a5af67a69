"""Stacks, results and previews as napari layers that lie over one another."""
