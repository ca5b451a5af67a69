"""PSNR and SSIM against a truth or a reference, after removing what FPM cannot determine."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from skimage.metrics import structural_similarity
from skimage.registration import phase_cross_correlation

EDGE_SHARE = 1 / 16  # of each side, left out


@dataclass(frozen=True)
class Scores:
    """Over a range of 1 for intensity and of 1 rad for phase."""

    intensity_psnr: float
    phase_psnr: float
    intensity_ssim: float
    phase_ssim: float


def as_field(intensity: np.ndarray, phase: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(intensity, 0)) * np.exp(1j * phase)


def resampled(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same area on another grid; the first pixels share a centre."""
    if field.shape == shape:
        return field
    return ndimage.affine_transform(field, np.divide(field.shape, shape), output_shape=shape, order=5, mode="mirror")


def shift_between(reference: np.ndarray, field: np.ndarray) -> np.ndarray:
    """(y, x) pixels by which to move `field`, judged by amplitude and phase edges together."""
    window = np.outer(*map(np.hanning, reference.shape))
    pair = []
    for image in reference, field:
        smooth = ndimage.gaussian_filter(image, 6)
        local = image * np.exp(-1j * np.angle(smooth)) - np.abs(smooth)  # free of slow phase, which would mislead
        pair.append(fft.fft2(local * window))
    if not all(spectrum.any() for spectrum in pair):
        return np.zeros(2)
    return phase_cross_correlation(*pair, space="fourier", upsample_factor=50, normalization=None)[0]


def aligned(field: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A complex field on the reference's grid, with its shift, brightness and phase offset matched."""
    field = resampled(field, reference.shape)
    field = ndimage.shift(field, shift_between(reference, field), order=5, mode="mirror")
    inner = _inner(reference.shape)
    found, wanted = np.abs(field[inner]) ** 2, np.abs(reference[inner]) ** 2
    gain = (found * wanted).sum() / max((found**2).sum(), 1e-30)
    return field * np.sqrt(gain) * np.exp(1j * np.angle(np.vdot(field[inner], reference[inner])))


def score(field: np.ndarray, reference: np.ndarray) -> Scores:
    """Both complex, covering the same area."""
    inner = _inner(reference.shape)
    field, reference = aligned(field, reference)[inner].astype(complex), reference[inner].astype(complex)
    phase = np.angle(reference * np.conj(reference.sum()))
    phase -= np.quantile(phase, 0.01)  # SSIM expects values from zero up
    error = np.angle(field * reference.conj())
    pairs = (np.abs(field) ** 2, np.abs(reference) ** 2), (phase + error - error.mean(), phase)
    psnr = [float(-10 * np.log10(max(np.mean((a - b) ** 2), 1e-12))) for a, b in pairs]
    ssim = [float(structural_similarity(a, b, data_range=1)) for a, b in pairs]
    return Scores(psnr[0], psnr[1], ssim[0], ssim[1])


def _inner(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(int(side * EDGE_SHARE), side - int(side * EDGE_SHARE)) for side in shape)
