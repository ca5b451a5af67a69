"""The drawings that the finder learns from, and its training."""

from itertools import islice

import numpy as np
import pytest
import torch
from skimage import measure

from napari_fpm import FpmError
from napari_fpm.networks.finder import new_finder
from napari_fpm.training.cells import living, stained
from napari_fpm.training.cells.canvas import SHAPE, Drawing
from napari_fpm.training.cells.real import RealCells
from napari_fpm.training.examples import joined
from napari_fpm.training.finder.loop import train
from napari_fpm.training.finder.views import Views, as_tensors, views_of
from napari_fpm.training.specimens import Specimens

KINDS = living.culture, living.particles, stained.smear, stained.section, stained.whole_cells


def views(seed=0):
    rng = np.random.default_rng(seed)
    return views_of(joined([as_tensors(draw(rng, 16)) for draw in KINDS]), torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("draw", KINDS)
@pytest.mark.parametrize("radius", [14, 90])
def test_each_drawn_cell_is_in_one_piece_and_shows(draw, radius):
    phase, absorbance, labels = draw(np.random.default_rng(radius), radius)
    assert measure.label(labels, connectivity=1).max() == len(np.unique(labels[labels > 0])) > 0
    signal = absorbance if draw.__module__ == stained.__name__ else phase
    assert np.isfinite([phase, absorbance]).all()
    assert signal[labels > 0].mean() > 1.2 * signal[labels == 0].mean()


def test_every_pixel_of_a_cell_points_to_one_place_inside_it():
    shown = views()
    for labels, offset in zip(shown.labels.numpy(), shown.offset.numpy(), strict=True):
        ends = np.indices(labels.shape) + offset
        for label in np.unique(labels[labels > 0]):
            own = labels == label
            assert np.ptp(ends[:, own], axis=1).max() < 1e-3
            assert np.hypot(*offset[:, own]).min() < 1.5
    assert (shown.labels > 0).any()


def test_maps_of_real_cells_keep_their_outlines_when_bent(tmp_path):
    labels = np.kron(np.arange(1, 26).reshape(5, 5), np.pad(np.ones((30, 30), int), 25))
    np.savez(tmp_path / "map.npz", pg_per_um2=(labels > 0) * 1.0 + 0.3, labels=labels)
    phase, _, bent = RealCells([tmp_path / "map.npz"])(np.random.default_rng(0), 17)
    assert np.median(phase[bent > 0]) > 0.5
    assert np.median(abs(phase[bent == 0])) < 0.01
    np.savez(tmp_path / "other.npz", labels=labels)
    with pytest.raises(FpmError, match="pg_per_um2"):
        RealCells([tmp_path / "other.npz"])


def test_the_reconstructing_networks_are_shown_real_cells_too():
    def plateau(rng, radius):
        return Drawing(np.full(SHAPE, 1.25), np.full(SHAPE, 2.0), np.ones(SHAPE, int))

    specimens, rng = Specimens([], torch.device("cpu"), plateau), np.random.default_rng(0)
    samples = torch.stack([specimens(16, 1.0, rng) for _ in range(20)])
    assert samples.isfinite().all() and samples.abs().max() < 1.001
    assert ((samples - 0.1 * np.exp(1.25j)).abs().amax((1, 2)) < 1e-3).any()


def test_a_few_steps_lower_the_loss_on_the_views_shown(monkeypatch):
    """Six steps are too few to carry over to other views, so each is given the same."""
    shown = Views(*(part[:2] for part in views()))
    monkeypatch.setattr("napari_fpm.training.finder.loop.views_of", lambda *_: shown)
    monkeypatch.setattr("napari_fpm.training.optimizer.WARM_UP_STEPS", 1)
    first, *_, last = islice(train(new_finder(), None, minutes=10, rate=0.002, batch=2, workers=0, seed=0), 6)
    assert last.sum() < 0.9 * first.sum()
