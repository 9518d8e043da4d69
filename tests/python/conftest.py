import os

import pytest
from support import SHARED

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


@pytest.fixture(scope="session")
def shared():
    """The folder of published models and pictures that lies beside the repository."""
    if not (SHARED / "models").is_dir():
        pytest.skip("the folder of published models and pictures is absent")
    return SHARED
