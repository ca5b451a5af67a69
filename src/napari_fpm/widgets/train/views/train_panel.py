"""What to train, on what, and for how long."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.train.state.training import Training
from napari_fpm.widgets.views.fields import TickList
from napari_fpm.widgets.views.model_form import ChoicesForm
from napari_fpm.widgets.views.parts import FAINT, Fold, Text, stack_up

ABOUT = {
    "cdip": "The U-Net of cdip-lo and cdip-l, for few frames with little overlap.",
    "dmftn": "The fusion network of dmftn, for noisy frames.",
}


class TrainPanel(QWidget):
    def __init__(self, training: Training) -> None:
        super().__init__()
        self.training = training
        self.about, self._real_part, form = Text(), QWidget(), partial(ChoicesForm, training.choices)
        self.real = TickList("Ticked stacks are mixed in, with their iterative reconstructions as targets")
        stack_up(self._real_part, Text("Open stacks to learn from as well", FAINT), self.real)
        self._start_from = form("start_from")
        layout = stack_up(
            self,
            form("network"),
            self.about,
            form("train_for", "begin_with"),
            self._start_from,
            form("pictures", "minutes", "output"),
            self._real_part,
            Fold("Steps and computing", form("steps", "device", "threads", "seed")),
            margin=4,
        )
        layout.setSpacing(3)
        layout.addStretch()
        self.real.changed.connect(self._on_ticked)
        for signal in training.changed, training.task.busy_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _on_ticked(self) -> None:
        self.training.learn_from(self.real.ticked)

    def _refresh(self) -> None:
        training, choices = self.training, self.training.choices
        self.setEnabled(not training.task.busy)
        self.real.offer({one: one.name for one in training.session.acquisitions()}, training.real_stacks)
        self.about.say(ABOUT[choices["network"]], FAINT)
        self._start_from.setVisible(choices["begin_with"] == "a weights file")
        self._real_part.setVisible(choices["network"] == "dmftn")
