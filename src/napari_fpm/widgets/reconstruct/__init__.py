"""The Reconstruct widget: a stack in, intensity and phase out."""

from napari_fpm.widgets.reconstruct.widget import ReconstructWidget

__all__ = ["ReconstructWidget"]
