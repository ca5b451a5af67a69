"""The Measure widget: a result's cells, outlined and weighed."""

from napari_fpm.widgets.measure.widget import MeasureWidget

__all__ = ["MeasureWidget"]
