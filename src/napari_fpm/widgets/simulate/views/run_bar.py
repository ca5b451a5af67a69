"""Simulate and Cancel, under what to expect."""

from napari_fpm.simulation.experiment import Simulated
from napari_fpm.widgets.simulate.state.simulating import Simulating
from napari_fpm.widgets.views.parts import Button
from napari_fpm.widgets.views.task_bar import TaskBar


class RunBar(TaskBar):
    def __init__(self, simulating: Simulating) -> None:
        run = Button("Simulate", "Add the frames as a new stack, over its hidden truth", simulating.start)
        super().__init__(simulating.task, run)
        self.simulating = simulating
        simulating.changed.connect(self.refresh)
        simulating.task.succeeded.connect(self._on_success)
        self.refresh()

    def expected(self) -> str:
        return str(self.simulating.experiment())

    def _on_success(self, simulated: Simulated) -> None:
        self.outcome.say([f"Added {simulated.stack.name}. Run it in Reconstruct, or score methods in Compare."])
