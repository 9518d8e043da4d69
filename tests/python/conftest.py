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


@pytest.fixture(scope="session")
def torch_python():
    """An interpreter that has PyTorch."""
    if "CNNSCOPE_TORCH_PYTHON" not in os.environ:
        pytest.skip("CNNSCOPE_TORCH_PYTHON does not name an interpreter with PyTorch")
    return os.environ["CNNSCOPE_TORCH_PYTHON"]
