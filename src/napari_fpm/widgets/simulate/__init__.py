"""The Simulate widget: a planned microscope, and the stack that it would take."""

from napari_fpm.widgets.simulate.widget import SimulateWidget

__all__ = ["SimulateWidget"]
