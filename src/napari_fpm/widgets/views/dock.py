"""What the plugin's widgets have in common: the viewer's session, a width, and one place in the window."""

from typing import Any, Self

from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import QDockWidget, QMainWindow, QSizePolicy, QWidget

from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.state.timer import delayed
from napari_fpm.widgets.views.wheel import WheelGuard

WIDTH_PX = 340
MENU_SUFFIX = " (Fourier ptychography)"  # of a dock that napari's Plugins menu opened


class Dock(QWidget):
    closed = Signal()  # time to give back whatever was borrowed of the viewer

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(WIDTH_PX)
        WheelGuard(self)
        self._docked = delayed(self, self._join_the_others)
        self._docked.start()

    @classmethod
    def bring_up(cls, viewer: Any) -> Self:
        """The viewer's widget of this kind, in front. napari's own call would not find one that its menu opened."""
        name = cls.__name__.removesuffix("Widget") + MENU_SUFFIX
        widget = next((one for one in viewer.window.dock_widgets.values() if isinstance(one, cls)), None) or cls(viewer)
        dock = widget.parentWidget() or viewer.window.add_dock_widget(widget, name=name)
        dock.show()
        dock.raise_()
        return widget

    def sizeHint(self) -> QSize:
        return QSize(WIDTH_PX, 600)

    def changeEvent(self, event: Any) -> None:
        # Closing the dock only takes the widget out of it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.closed.emit()
            for task in self.findChildren(Task):
                task.cancel()
            self.deleteLater()
        super().changeEvent(event)

    def _join_the_others(self) -> None:
        """As tabs: one under the other, they would not fit a laptop's screen."""
        own, window = self.parent(), self.window()
        if not (isinstance(own, QDockWidget) and isinstance(window, QMainWindow)):
            return
        own.setWindowTitle(own.windowTitle().partition(" (")[0])  # or five tabs would not be legible
        for other in window.findChildren(QDockWidget):
            ours = type(other.widget()).__module__.startswith("napari_fpm.")
            if ours and other is not own and not other.isFloating() and not other.isHidden():
                window.tabifyDockWidget(other, own)
                own.raise_()
                return
