"""DMFTN: one sweep synthesises the frames into a complex image, and one pass of a network cleans it."""

from dataclasses import replace

from napari_fpm.learning.canvas import Canvas
from napari_fpm.learning.networks import applied, trained_network
from napari_fpm.methods import epie
from napari_fpm.methods.base import Estimate, Estimates, Tiles, finish
from napari_fpm.methods.options import DmftnOptions, EpieOptions
from napari_fpm.optics import forward


def synthesis(tiles: Tiles, sweeps: int = 1) -> Estimate:
    """The network's input."""
    return finish(epie.solve(tiles, EpieOptions(iterations=sweeps, recover_pupil=False)))


def solve(tiles: Tiles, options: DmftnOptions) -> Estimates:
    network = trained_network("dmftn", options.weights, tiles.measured.device)
    estimate = synthesis(tiles, options.iterations or 1)
    yield estimate
    canvas = Canvas(estimate)
    spectrum = canvas.spectrum(applied(network, canvas.view.features()))
    # Whatever the network draws beyond the measured frequencies is its own invention.
    yield replace(estimate, spectrum=spectrum * forward.measured_band(estimate.optics, margin_px=1), stage="network")
