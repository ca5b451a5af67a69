"""A run that would give another result is neither continued nor taken as finished."""

from dataclasses import replace

import pytest
from fpm_helpers import cells, stack_of

from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.runs.fingerprint import fingerprint

JOB = Job((stack_of(cells().frames),), "multislice")


@pytest.mark.parametrize(
    "change",
    [
        {"slices": True},
        {"flip": True},
        {"calibrate": False},
        {"method": "epie"},
        {"options": {"slice_count": 4}},
        {"region": Region(0, 0, 32, 32)},
    ],
)
def test_what_changes_the_result_changes_it(change):
    assert fingerprint(replace(JOB, **change)) != fingerprint(JOB)


def test_where_it_runs_does_not():
    assert fingerprint(replace(JOB, threads=3, device="cpu", previews=True, overwrite=True)) == fingerprint(JOB)
