"""The microscope form, under its picture in Fourier space."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from qtpy.QtWidgets import QWidget

from napari_fpm.io.setup_file import SETUP_NAME, save_setup
from napari_fpm.io.setup_keys import LAYOUTS
from napari_fpm.model.setup import Board, Frames, Microscope, Model, Setup
from napari_fpm.model.stack import Colour
from napari_fpm.widgets.state.boards import suggested_grid
from napari_fpm.widgets.state.draft import RAW_KEYS, TABLE_KEYS, SetupDraft
from napari_fpm.widgets.state.memory import recall
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.fourier_plot import FourierPlot
from napari_fpm.widgets.views.model_form import ModelForm
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Button, Fold, Text, row, stack_up

NOT_SHOWN = {"layout", "corrections_na", "curve", "dark_frames", *TABLE_KEYS}


class LayoutChoice(Model):
    layout: Literal["grid", "rings", "halves", "table"] = Field(
        description="How the LEDs are arranged. Halves light half a disc or ring in each frame; a table lists each LED"
    )


def ask_to_save(parent: QWidget, session: Session, setups: Mapping[Colour | None, Setup], name: str) -> Path | None:
    """All colours go into one file: one colour's setup alone would be taken for the others' too."""
    if path := dialogs.file_to_save(parent, "Save the setup", session.folder / name, dialogs.SETUPS):
        save_setup(setups, path, overwrite=True)
    return path


def summary_of(setup: Setup) -> str:
    optics = setup.microscope
    return (
        f"{setup.illumination.led_count} LEDs at {optics.wavelength_um:g} µm, "
        f"{optics.magnification:g}× NA {optics.objective_na:g}, {optics.camera_pixel_um:g} µm pixels"
    )


class SetupPanel(QWidget):
    def __init__(self, session: Session, planning: bool = False) -> None:
        """While `planning`, a change makes a setup of its own, and the chosen stack keeps the one it has."""
        super().__init__()
        self.session, self.planning, self.fourier = session, planning, FourierPlot()
        self.origin = Text()
        self.offer = Button("Fill the gaps from the last setup", "What the files gave stays as it is", self._fill_gaps)
        self.suggestion = Button("", "A grid with one LED for each frame. Check that it is yours", self._take_grid)
        optics = Microscope.model_fields
        needed = [key for key, field in optics.items() if field.is_required()]
        common = [ModelForm(optics, needed), ModelForm(LayoutChoice.model_fields)]
        self.boards = {
            name: ModelForm(
                board.model_fields, [key for key in board.model_fields if key not in NOT_SHOWN | {*Board.model_fields}]
            )
            for name, board in LAYOUTS.items()
        }
        rare = {
            "Focus and aberrations": ModelForm(optics, [key for key in optics if key not in needed]),
            "Board pose and slide": ModelForm(
                Board.model_fields, [key for key in Board.model_fields if key not in NOT_SHOWN]
            ),
            "Camera and frames": ModelForm(
                Frames.model_fields, [key for key in Frames.model_fields if key not in {*RAW_KEYS, *NOT_SHOWN}]
            ),
        }
        self.forms = [*common, *self.boards.values(), *rare.values()]
        self.table = Button(
            "LED table…", "A CSV, TSV or illuminate JSON file with a row for each LED", self._load_table
        )
        self.load = Button("Load setup…", "Fill in the form from an fpm.toml or an FPM-app project", self._load)
        self.save = Button("Save setup…", "An fpm.toml beside the stack fills in this form next time", self._save)
        folds = [Fold(title, form) for title, form in rare.items()]
        files = row(self.load, self.save)
        layout = stack_up(
            self,
            self.origin,
            self.offer,
            self.suggestion,
            self.fourier,
            files,
            *common,
            *self.boards.values(),
            self.table,
            *folds,
            margin=4,
        )
        layout.setSpacing(3)
        layout.addStretch()
        for form in self.forms:
            form.edited.connect(self._on_edit)
        self.fourier.frame_clicked.connect(session.show_frame)
        session.draft.changed.connect(self._refresh)
        session.slider_moved.connect(self._mark)
        self._refresh()

    def _refresh(self) -> None:
        draft = self.session.draft
        values, problems = draft.values, draft.problems(draft.colour)
        for form in self.forms:
            form.display(values, problems)
        for name, form in self.boards.items():
            form.setVisible(name == values.get("layout"))
        count = len(values.get("positions_mm") or values.get("angles_na") or ())
        self.table.setVisible(values.get("layout") == "table")
        self.table.setText(f"Replace the table of {count} LEDs…" if count else "Load the LED table…")
        self.table.setStyleSheet("" if count else f"color: {TROUBLE}; font-weight: bold")
        self.save.setEnabled(not problems)
        self.fourier.display(draft.shown)
        self._mark()
        self._suggest_grid()
        self._show_origin(lacking="" in problems.values())

    def _show_origin(self, lacking: bool) -> None:
        """The last setup is only ever offered: a stack run with another microscope's values looks plausible."""
        session = self.session
        last = recall() if lacking and session.acquisition and not self.planning else None
        self.offer.setVisible(bool(last))
        if last:
            self.origin.say(f"The files lack the marked values. Last setup: {summary_of(last)}.")
        else:
            self.origin.say("This is the last setup used." * (session.draft.borrowed and not session.detached), FAINT)

    @property
    def _grid(self) -> dict[str, Any] | None:
        if self.planning or not (acquisition := self.session.acquisition):
            return None
        return suggested_grid(len(acquisition.stacks[0].frames), self.session.draft.values)

    def _suggest_grid(self) -> None:
        self.suggestion.setVisible(bool(grid := self._grid))
        if grid and self.session.acquisition:
            frames, disc = (
                len(self.session.acquisition.stacks[0].frames),
                "a disc in " * bool(grid["disc_diameter_leds"]),
            )
            self.suggestion.setText(f"{frames} frames: use {disc}{grid['rows']} rows × {grid['columns']} columns")

    def _take_grid(self) -> None:
        for key, value in (self._grid or {}).items():
            self.session.draft.set(key, value)

    def _fill_gaps(self) -> None:
        if last := recall():
            self.session.draft.fill_gaps(last)

    def _draft_to_change(self) -> SetupDraft:
        if self.planning:
            self.session.detach()
        return self.session.draft

    def _on_edit(self, key: str, value: object) -> None:
        self._draft_to_change().set(key, value)

    def _mark(self) -> None:
        self.fourier.mark(self.session.frame)

    def _load(self) -> None:
        if path := dialogs.file_to_open(self, "Load a setup", dialogs.SETUPS_TO_LOAD):
            self._draft_to_change().load(path)

    def _load_table(self) -> None:
        if path := dialogs.file_to_open(self, "Load an LED table", "LED table (*.csv *.tsv *.txt *.json)"):
            self._draft_to_change().load_led_table(path)

    def _save(self) -> None:
        draft = self.session.draft
        ask_to_save(self, self.session, {colour: draft.setup(colour) for colour in draft.by_colour}, SETUP_NAME)
