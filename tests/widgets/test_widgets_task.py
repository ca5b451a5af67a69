"""Work ends with the widget that started it, however that goes."""

import subprocess
import sys

SCRIPT = """
import gc
from qtpy.QtCore import QCoreApplication, QEvent, QObject
from napari_fpm.widgets.state.task import Task

def endless():
    while True:
        yield

def started(parent):
    task = Task(parent)
    task.follow(endless)
    return task._worker.stop

gc.disable()
app = QCoreApplication([])
deleted, forgotten = QObject(), QObject()
stops = [started(deleted), started(forgotten)]
deleted.deleteLater()
app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
assert [stop.is_set() for stop in stops] == [True, False]
cycle = [forgotten]  # younger than the task, so the collector comes to it last
cycle.append(cycle)
del forgotten, cycle
gc.collect()
assert stops[1].is_set()
"""


def test_work_stops_without_a_crash_when_its_widget_is_deleted_or_collected():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
