"""Slow work in a thread, with its events delivered on Qt's."""

import queue
import threading
import weakref
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_fpm.core.errors import FpmError, unexpected
from napari_fpm.progress import HEARTBEAT_S, watch

POLL_MS = 30
Events = Generator[Any, None, None]


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


class Task(QObject):
    """Only the latest work counts: nothing more is heard of work that was cancelled or replaced.

    Cancelling does not wait for the thread, which may be deep in an import or a compiler. The next work does.
    """

    reported = Signal(object)
    succeeded = Signal(object)  # with the last event
    failed = Signal(object)  # with an FpmError
    busy_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker: _Worker | None = None
        self._last: Any = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._deliver)
        self._stops: list[threading.Event] = []
        # The garbage collector would empty a partial or a lambda before Qt calls it, which crashes Python.
        self.destroyed.connect(weakref.finalize(self, _stop_all, self._stops))

    @property
    def busy(self) -> bool:
        return self._timer.isActive()

    def follow(self, events: Callable[[], Events]) -> None:
        _stop_all(self._stops)
        self._worker = _Worker(events, self._worker)
        self._stops.append(self._worker.stop)
        self._worker.start()
        self._timer.start(POLL_MS)
        self.busy_changed.emit()

    def call(self, work: Callable[[], object]) -> None:
        self.follow(partial(watch, work))

    def cancel(self) -> None:
        _stop_all(self._stops)
        self._last = None
        if self.busy:
            self._timer.stop()
            self.busy_changed.emit()

    def _deliver(self) -> None:
        worker = self._worker
        # Only what is already waiting, so that fast work cannot keep the window from being drawn.
        for _ in range(worker.events.qsize() if worker else 0):
            if worker is None or worker.stop.is_set():
                return
            event = worker.events.get_nowait()
            if isinstance(event, _End):
                last = self._last
                self.cancel()
                if event.error:
                    self.failed.emit(event.error)
                else:
                    self.succeeded.emit(last)
            else:
                self._last = event
                self.reported.emit(event)


def _stop_all(stops: list[threading.Event]) -> None:
    while stops:
        stops.pop().set()


class _Worker(threading.Thread):
    def __init__(self, source: Callable[[], Events], previous: threading.Thread | None) -> None:
        super().__init__(name="napari-fpm-task")
        self.events: queue.Queue[Any] = queue.Queue(16)  # previews are large, so a busy window holds the work back
        self.stop = threading.Event()
        self._source, self._previous = source, previous

    def run(self) -> None:
        if self._previous:
            self._previous.join()  # it may still hold the output's lock
        try:
            if not self.stop.is_set():
                with closing(self._source()) as events:
                    all(map(self._send, events))
            self._send(_End())
        except FpmError as error:
            self._send(_End(error))
        except Exception as error:
            self._send(_End(unexpected(error)))
        finally:
            del self._source, self._previous

    def _send(self, event: object) -> bool:
        """Whether anyone still listens. Python waits for this thread on exit, when nobody does."""
        while not self.stop.is_set() and threading.main_thread().is_alive():
            with suppress(queue.Full):
                self.events.put(event, timeout=HEARTBEAT_S)
                return True
        return False
