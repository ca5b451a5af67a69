"""The way from a saved result back to its frames."""

from napari_fpm.widgets.reconstruct.state.reconstruction import Reconstruction
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.views.parts import Button

UNKNOWN_FRAMES = "This result is older than the record of its frames. If it is this stack's, Run can repeat it"


class StackOffer(Button):
    """Hidden unless the result on show lacks its stack, and that is within reach."""

    def __init__(self, reconstruction: Reconstruction, opener: Opener) -> None:
        super().__init__("", UNKNOWN_FRAMES, self._accept)
        self.reconstruction, self.opener, self.shown = reconstruction, opener, reconstruction.shown
        for signal in self.shown.changed, reconstruction.session.layers_changed:
            signal.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        opened, chosen = self.shown.opened, self.reconstruction.session.acquisition
        if paths := self.opener.raw_files_of(opened):
            self.setText("Open its raw frames")
            self.explain("\n".join(map(str, paths)))
        else:
            self.setText("It was made from the chosen stack")
            self.explain(UNKNOWN_FRAMES)
        self.setVisible(bool(paths or (opened and chosen and opened.may_have_come_from(chosen))))

    def _accept(self) -> None:
        opened, chosen = self.shown.opened, self.reconstruction.session.acquisition
        if opened and self.opener.raw_files_of(opened):
            self.opener.open_raw_files(opened)
        elif opened and chosen:
            self.reconstruction.join(opened, chosen)
