"""Doing something once, a little later, however often it is asked for meanwhile."""

from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer


def delayed(parent: QObject, action: Callable[[], object], delay_ms: int = 0) -> QTimer:
    """Each `start` begins the wait anew. With no delay, it lasts until Qt has handled the present event."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(delay_ms)
    timer.timeout.connect(action)
    return timer
