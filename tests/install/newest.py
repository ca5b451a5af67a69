"""Install the wheel as a new user would, on the newest Python and the newest of every requirement, and use it.

python tests/install/newest.py

Needs uv on PATH. That Python is taken from this machine, or else from conda-forge with micromamba, or else from uv.
"""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
KNOWN_MINOR = 14  # every requirement has wheels for this Python 3


def run(*command: object, **how: object) -> None:
    subprocess.run(list(map(str, command)), check=True, **how)


def succeeds(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def newest_python() -> str:
    """The last version for which every requirement has wheels."""
    minor = KNOWN_MINOR
    resolve = "uv", "pip", "compile", PROJECT / "pyproject.toml", "--extra=all", "--only-binary=:all:"
    while succeeds(*resolve, f"--python-version=3.{minor + 1}"):
        minor += 1
    return f"3.{minor}"


def make_environment(folder: Path, version: str) -> Path:
    base: str | Path = version
    if not succeeds("uv", "python", "find", version) and shutil.which("micromamba"):
        base = folder / "python"
        run("micromamba", "create", "-yq", "-p", base, "--override-channels", "-c", "conda-forge", f"python={version}")
    run("uv", "venv", "-q", "--python", base, folder / "venv")
    return folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
    scratch = Path(temporary)
    python = make_environment(scratch, newest_python())
    run("uv", "build", "-q", "-o", scratch, PROJECT)  # from the sdist, as an installer would
    (wheel,) = scratch.glob("*.whl")
    # No extras, as napari's plugin manager installs it.
    run("uv", "pip", "install", "-q", "--python", python, wheel, "napari[pyqt6]")
    for script in "try_commands.py", "try_widgets.py":
        run(python, "-I", HERE / script, cwd=scratch, env=os.environ | {"NAPARI_FPM_CONFIG": temporary})
