import os

import pytest

from napari_fpm.runs.pace import FOLDER_VARIABLE

# Test workers take a core each, and libraries' own threads would only spin against them.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _own_settings(tmp_path_factory):
    """No test reads or changes what the user's own runs remember."""
    os.environ[FOLDER_VARIABLE] = str(tmp_path_factory.mktemp("config"))
