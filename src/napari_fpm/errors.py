"""The exceptions that reach users."""


class FpmError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy.

    Not a RuntimeError, which napari's generator workers swallow.
    """


class Cancelled(Exception):
    """Unwinds a run that was asked to stop."""
