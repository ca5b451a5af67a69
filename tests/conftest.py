import os

import pytest

from napari_fpm.runs.pace import FOLDER_VARIABLE


@pytest.fixture(autouse=True, scope="session")
def _own_settings(tmp_path_factory):
    """No test reads or changes what the user's own runs remember."""
    os.environ[FOLDER_VARIABLE] = str(tmp_path_factory.mktemp("config"))
