"""The napari front end: the only code that imports napari or Qt. Only its worker threads import torch."""
