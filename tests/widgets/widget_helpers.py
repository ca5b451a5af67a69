"""A tiny microscope, and a user's hands on the Reconstruct widget."""

from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.widgets.views.model_form import ModelForm

SETUP = Setup(
    microscope=Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5),
    illumination=GridBoard(rows=5, columns=5, pitch_mm=4, height_mm=65),
)
SHAPE = 32, 40
PIXEL_UM = 6.5 / 4
PATIENCE_MS = 180_000  # the first run imports torch and compiles the kernels


class Driver:
    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.refusals = viewer, qtbot, []
        self.widget = self.dock("Reconstruct")
        self.session, self.reconstruction = self.widget.session, self.widget.reconstruction
        self.opener = self.widget.source.opener

    def dock(self, name):
        return self.viewer.window.add_plugin_dock_widget("napari-fpm", name)[1]

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def open(self, path):
        self.opener.open(path)
        self.wait(lambda: not self.opener.task.busy)

    def form_with(self, key, widget=None):
        forms = (widget or self.widget).findChildren(ModelForm)
        return next(form for form in forms if key in form.entries and not form.isHidden())

    def field(self, key, widget=None):
        return self.form_with(key, widget).entries[key].widget

    def fill(self, widget=None, /, **values):
        for key, value in values.items():
            field = self.field(key, widget)
            getattr(field, "line_edit", field).value = value

    def marked(self):
        forms = [form for form in self.widget.setup.forms if not form.isHidden()]
        return {key for form in forms for key, label in form.labels.items() if label.styleSheet()}

    def make_quick(self):
        self.fill(method="epie", calibrate=False, threads="1")
        self.fill(iterations="6")  # with under 4, the result is rightly distrusted

    def press(self, button):
        assert button.isEnabled(), self.expectation
        button.click()
        self.wait(lambda: not self.reconstruction.task.busy)
        return self.reconstruction.shown.result

    def run(self):
        result = self.press(self.widget.run_bar.run)
        assert result, self.outcome
        return result

    @property
    def expectation(self):
        return self.widget.run_bar.expectation.label.text()

    @property
    def outcome(self):
        return self.widget.run_bar.outcome.label.text()

    @property
    def names(self):
        return [layer.name for layer in self.viewer.layers]
