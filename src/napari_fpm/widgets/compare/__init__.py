"""The Compare widget: methods and results side by side."""

from napari_fpm.widgets.compare.widget import CompareWidget

__all__ = ["CompareWidget"]
