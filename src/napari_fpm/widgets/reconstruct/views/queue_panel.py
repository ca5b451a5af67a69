"""The queue's acquisitions, each with its verdict."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_fpm.widgets.layers.overlays import TRUSTED as GREEN
from napari_fpm.widgets.reconstruct.state.queue import DISTRUSTED, FAILED, RUNNING, TRUSTED, WAITING, Queue, Verdict
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.fields import check_box
from napari_fpm.widgets.views.parts import BRIGHT, DARK, FAINT, TROUBLE, Button, Messages, row, stack_up
from napari_fpm.widgets.views.task_bar import TaskBar

COLOURS = {WAITING: FAINT, RUNNING: DARK, TRUSTED: GREEN, DISTRUSTED: BRIGHT, FAILED: TROUBLE}
FORM_TIP = "Unticked, each acquisition takes what its own files say, and the fpm.toml in or beside it"


class QueueBar(TaskBar):
    def __init__(self, queue: Queue) -> None:
        run = Button("Run the queue", "With the Method tab's settings. Finished results are kept", queue.start)
        super().__init__(queue.task, run)
        self.queue = queue
        for signal in queue.changed, queue.settings.changed, queue.session.draft.changed:
            signal.connect(self.refresh)
        queue.task.succeeded.connect(self._on_success)
        self.refresh()

    def expected(self) -> str:
        queue = self.queue
        return f"{len(queue.plan()[0])} to run with {queue.settings.method}, over the whole field, into {queue.output}."

    @property
    def refusal_colour(self) -> str:
        return TROUBLE if self.queue.verdicts else FAINT

    def _on_success(self) -> None:
        counts = Counter(verdict.word for verdict in self.queue.verdicts.values())
        self.outcome.say([", ".join(f"{counts[word]} {word}" for word in (TRUSTED, DISTRUSTED, FAILED)) + "."])


class QueuePanel(QWidget):
    def __init__(self, queue: Queue, open_result: Callable[[Path], None]) -> None:
        super().__init__()
        self.queue, self._open_result, self.list, self.reasons = queue, open_result, QTreeWidget(), Messages()
        self.folder = Button("Acquisitions…", "A folder with a file or a folder for each acquisition", self._choose)
        self.output = Button("Results to…", "The folder for the results", self._choose_output)
        self.form = check_box("Use the Setup tab's values for all", FORM_TIP, self._on_form)
        self.list.setHeaderLabels(["Acquisition", "Verdict"])
        self.list.setToolTip("Click one to read why, and double-click to open its result")
        self.list.setRootIsDecorated(False)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        header = self.list.header()
        assert header is not None
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        stack_up(self, row(self.folder, self.output), self.form, self.list, self.reasons, margin=4)
        self.list.itemChanged.connect(self._on_tick)
        self.list.currentItemChanged.connect(self._explain)
        self.list.itemDoubleClicked.connect(self._open)
        queue.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        queue, idle = self.queue, not self.queue.task.busy
        for widget in self.folder, self.form:
            widget.setEnabled(idle)
        self.output.setEnabled(idle and bool(queue.verdicts))
        self.list.blockSignals(True)
        if self.list.topLevelItemCount() != len(queue.verdicts):
            self.list.clear()
        for place, (source, verdict) in enumerate(queue.verdicts.items()):
            item, skipped = self.list.topLevelItem(place) or QTreeWidgetItem(self.list), source in queue.skipped
            item.setText(0, source.name)
            item.setCheckState(0, Qt.CheckState.Unchecked if skipped else Qt.CheckState.Checked)
            item.setText(1, "" if skipped and verdict.word == WAITING else verdict.word)
            item.setForeground(1, QColor(COLOURS[verdict.word]))
        self.list.blockSignals(False)
        self._explain()

    def _verdict_of(self, item: QTreeWidgetItem) -> Verdict:
        return list(self.queue.verdicts.values())[self.list.indexOfTopLevelItem(item)]

    def _explain(self) -> None:
        item = self.list.currentItem()
        self.reasons.say(self._verdict_of(item).reasons if item else (), TROUBLE)

    def _open(self, item: QTreeWidgetItem) -> None:
        if result := self._verdict_of(item).result:
            self._open_result(result)

    def _on_tick(self, item: QTreeWidgetItem) -> None:
        self.queue.skipped ^= {self._verdict_of(item).source}
        self.queue.changed.emit()

    def _on_form(self, ticked: bool) -> None:
        self.queue.uses_form = ticked
        self.queue.changed.emit()

    def _choose(self) -> None:
        if folder := dialogs.folder_to_open(self, "Choose a folder of acquisitions"):
            self.queue.open(folder)

    def _choose_output(self) -> None:
        if folder := dialogs.folder_to_open(self, "Choose the folder for the results"):
            self.queue.output = folder
            self.queue.changed.emit()
