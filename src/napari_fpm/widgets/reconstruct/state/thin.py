"""A sparse copy of the chosen stack, as a stack of its own."""

from napari_fpm.core.errors import FpmError
from napari_fpm.io.stacks import require_setup
from napari_fpm.model.stack import Stack
from napari_fpm.simulation.thinning import thinned
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.roles import Role, role_of
from napari_fpm.widgets.layers.stacks import stack_layers
from napari_fpm.widgets.state.session import Session


def _frames_used(stack: Stack) -> int:
    setup = require_setup(stack)
    return setup.frame_count - len(set(setup.frames.exclude))


def add_thinned(session: Session, count: int) -> None:
    dense = session.stacks()
    assert session.acquisition
    if count >= (used := _frames_used(dense[0])):
        raise FpmError(f"The stack uses only {used} frames. Keep fewer than that.")
    stacks = tuple(thinned(stack, count) for stack in dense)
    ending = f" ({_frames_used(stacks[0])} frames)"
    acquisition = Acquisition(session.acquisition.name + ending, stacks, synthetic=True, thinned_from=(dense, count))
    truths = []
    for layer in session.layers("true phase", "true intensity"):
        data, keywords, kind = layer.as_layer_data_tuple()
        keywords |= {"name": layer.name + ending} | Role(role_of(layer).kind, acquisition).keywords()
        truths.append((data, keywords, kind))
    session.add([*truths, *stack_layers(acquisition)])
    session.choose(acquisition)
