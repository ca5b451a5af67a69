"""What the viewer offers for a comparison: its results, the truth and the region."""

from collections.abc import Sequence

from napari.layers import Layer

from napari_fpm.comparison.entries import Entry, result_entry, truth_entry
from napari_fpm.comparison.lineup import distinct_parts
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.layers.acquisition import ACQUISITION, KIND, RESULT
from napari_fpm.widgets.state.session import Session

AROUND_PX = 128
AROUND, RECTANGLE, WHOLE = f"{AROUND_PX} px around the view", "rectangle", "whole field"
REGIONS = AROUND, RECTANGLE, WHOLE


def result_layers_of(session: Session) -> list[Layer]:
    """One for each result."""
    return [layer for layer in session.viewer.layers if layer.metadata.get(KIND) == "intensity"]


def entries_of(layers: Sequence[Layer]) -> list[Entry]:
    owners = [layer.metadata[ACQUISITION] for layer in layers]
    return [
        result_entry(name, layer.metadata[RESULT], owner and Job(owner.stacks).series[0][0])
        for layer, owner, name in zip(layers, owners, short_names(layers), strict=True)
    ]


def short_names(layers: Sequence[Layer]) -> list[str]:
    return distinct_parts([result_name(layer) for layer in layers])


def result_name(layer: Layer) -> str:
    """Without the word that would be wrong over its phase."""
    return layer.name.replace(" intensity (", " (")


def shown_stack(session: Session) -> Stack:
    """The first time, in the colour that the form shows."""
    return next(stack for stack in session.stacks() if stack.colour == session.draft.colour)


def truth_of(session: Session) -> Entry | None:
    layers = sorted(session.layers("truth"), key=lambda layer: layer.name.rfind("phase") > layer.name.rfind("intens"))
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
