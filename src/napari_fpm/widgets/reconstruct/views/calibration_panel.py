"""What calibration found: the LEDs as stated and as found, and each correction in words."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QWidget

from napari_fpm.model.geometry import illumination_na
from napari_fpm.widgets.reconstruct.state.reconstruction import Reconstruction
from napari_fpm.widgets.views.parts import BRIGHT, DARK, FAINT, Button, Text, row, stack_up
from napari_fpm.widgets.views.plots import Legend, Plot
from napari_fpm.widgets.views.setup_panel import ask_to_save

OTHER_PUPIL = 0.05  # from here on, the summary names a magnification too
NOT_YET = "Every run first finds the true LED positions, pupil and focus from the frames. What it finds appears here."


class CalibrationPanel(QWidget):
    def __init__(self, reconstruction: Reconstruction, run_flipped: Callable[[], None]) -> None:
        super().__init__()
        self.reconstruction, self.plot, self.summary = reconstruction, Plot(190), Text()
        self.plot.setToolTip("Each LED's angle, as (na_x, na_y)")
        self.moves = self.plot.plot(pen=pg.mkPen(FAINT), connect="pairs")
        self.pupil = self.plot.plot(pen=pg.mkPen(DARK))
        self.stated, self.found = self.plot.dots(FAINT, 6, filled=False), self.plot.dots(BRIGHT, 4)
        self.key = Legend(("○ stated", FAINT), ("● found", BRIGHT), ("— objective's NA", DARK))
        self.calibrate = Button("Calibrate only", "Calibrate afresh, without reconstructing", reconstruction.calibrate)
        self.flip = Button("Flip 180° and run", "Turn the board by 180°, which negates the phase", run_flipped)
        self.save = Button("Save calibrated setup…", "Start the next acquisition from what was found", self._save)
        self.apply = Button(
            "Apply to the form", "Put every correction on the Setup tab", reconstruction.apply_calibration
        )
        self.magnify = Button("", "If the objective's NA is right, this is what was wrong", self._magnify)
        buttons = row(self.calibrate, self.flip), row(self.apply, self.save), self.magnify
        stack_up(self, self.plot, self.key, *buttons, self.summary, margin=4).addStretch()
        for signal in (
            reconstruction.shown.changed,
            reconstruction.task.busy_changed,
            reconstruction.session.draft.changed,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        found = self.reconstruction.shown.calibration
        can_run = bool(self.reconstruction.session.acquisition) and not self.reconstruction.task.busy
        self.calibrate.setEnabled(can_run)
        self.flip.setEnabled(can_run and bool(found))
        self.save.setEnabled(bool(self.reconstruction.shown.calibrated_setups))
        self.apply.setEnabled(can_run and self.reconstruction.can_apply_calibration)
        self.magnify.setVisible(self.apply.isEnabled() and bool(self._magnification))
        self.magnify.setText(f"Set the magnification to {self._magnification:.2f}× instead")
        self.plot.setVisible(bool(found))
        self.key.setVisible(bool(found))
        if found is None:
            self.summary.say(NOT_YET, FAINT)
            return
        before, after = illumination_na(found.stated), illumination_na(found.setup)
        self.stated.setData(pos=before)
        self.found.setData(pos=after)
        self.moves.setData(np.stack([before, after], 1).reshape(-1, 2))
        edge = found.setup.microscope.objective_na * np.exp(1j * np.linspace(0, 2 * np.pi, 65))
        self.pupil.setData(edge.real, edge.imag)
        self.summary.say("\n".join(f"• {line}" for line in found.summary))

    @property
    def _magnification(self) -> float:
        """That would explain a pupil of another size than stated; 0 if there is nothing to explain, or it is set."""
        if not (found := self.reconstruction.shown.calibration):
            return 0
        stated, ratio = (
            found.stated.microscope,
            found.setup.microscope.objective_na / found.stated.microscope.objective_na,
        )
        is_unchanged = self.reconstruction.session.draft.values.get("magnification") == stated.magnification
        return round(stated.magnification / ratio, 2) if is_unchanged and abs(ratio - 1) >= OTHER_PUPIL else 0

    def _magnify(self) -> None:
        self.reconstruction.session.draft.set("magnification", self._magnification)

    def _save(self) -> None:
        if setups := self.reconstruction.shown.calibrated_setups:
            ask_to_save(self, self.reconstruction.session, setups, "fpm-calibrated.toml")
