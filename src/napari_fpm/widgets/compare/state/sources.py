"""What the viewer offers for a comparison: its results, the truth and the region."""

from collections.abc import Sequence

from napari_fpm.comparison.entries import Entry, result_entry, truth_entry
from napari_fpm.comparison.lineup import distinct_parts
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.state.session import Session

AROUND_PX = 128
AROUND, RECTANGLE, WHOLE = f"{AROUND_PX} px around the view", "rectangle", "whole field"
REGIONS = AROUND, RECTANGLE, WHOLE


def entries_of(session: Session, results: Sequence[OpenResult]) -> list[Entry]:
    return [
        result_entry(name, opened.result, stack_of(session, opened))
        for opened, name in zip(results, short_names(session, results), strict=True)
    ]


def stack_of(session: Session, opened: OpenResult) -> Stack | None:
    """The first of those that it was made from, if they are open."""
    owner = opened.acquisition or next(filter(opened.came_from, session.acquisitions()), None)
    return Job(owner.stacks).series[0][0] if owner else None


def short_names(session: Session, results: Sequence[OpenResult]) -> list[str]:
    return distinct_parts([session.title_of(opened) for opened in results])


def shown_stack(session: Session) -> Stack:
    """The first time, in the colour that the form shows."""
    return next(stack for stack in session.stacks() if stack.colour == session.draft.colour)


def truth_of(session: Session) -> Entry | None:
    layers = [*session.layers("true intensity"), *session.layers("true phase")]
    if session.acquisition is None or len(layers) != 2:
        return None
    intensity, phase = (layer.data[0] if layer.multiscale else layer.data for layer in layers)
    return truth_entry(intensity, phase, session.acquisition.frame_shape)


def region_of(session: Session, choice: str) -> Region:
    assert session.acquisition
    whole = Region(0, 0, *session.acquisition.frame_shape)
    if choice == RECTANGLE:
        return session.drawn_region()
    return whole.around(session.look_at, (AROUND_PX, AROUND_PX)) if choice == AROUND else whole
