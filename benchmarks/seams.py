"""Errors along tile borders against those inside tiles, on `wide`: python benchmarks/seams.py"""

import numpy as np
from common import case_folder, field_of, scored, scores_text
from scipy import ndimage

from napari_fpm import open_stack, reconstruct


def seam_ratios(field, truth, tiles, upsampling):
    """RMS error where tiles overlap over that elsewhere: of intensity, of phase, and of the phase error's slope."""
    count = np.zeros(truth.shape)
    for tile in tiles:
        count[tile.scaled(upsampling).slices] += 1
    count = np.pad(count[64:-64, 64:-64], 64)  # the field's own edge is no seam
    wanted, found = np.abs(truth) ** 2, np.abs(field) ** 2
    phase = np.angle(field * truth.conj() * np.vdot(field, truth))
    errors = found * wanted.mean() / found.mean() - wanted, phase, ndimage.gaussian_gradient_magnitude(phase, 8)
    return [np.sqrt((error[count > 1] ** 2).mean() / (error[count == 1] ** 2).mean()) for error in errors]


if __name__ == "__main__":
    folder = case_folder("wide")
    result = reconstruct(open_stack(folder / "stack.tif"))
    field, tiles = field_of(result), [tile.region for tile in result.residual.by_tile]
    figures = scored(folder, field)
    print(
        f"wide: {scores_text(figures)}, trend {figures[4]:.2f} rad, {len(tiles)} tiles, {result.record.seconds:.0f} s"
    )
    ratios = seam_ratios(field, np.load(folder / "truth.npz")["truth"], tiles, result.layout.upsampling)
    print("Error in the overlaps over that inside: intensity {:.2f}, phase {:.2f}, phase slope {:.2f}".format(*ratios))
