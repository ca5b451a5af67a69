"""The Train widget: weights for the learned methods."""

from napari_fpm.widgets.train.widget import TrainWidget

__all__ = ["TrainWidget"]
