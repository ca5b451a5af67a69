"""What the files of FPM labs say about the microscope, in our units and signs."""

from typing import Any

from napari_fpm.io.source import Source


def describe(source: Source, variables: Any) -> None:
    pass


def fpm_app(variables: Any) -> Any:
    return {}, []


def ptylab_orientation(variables: Any) -> Any:
    return "FYX", ()
