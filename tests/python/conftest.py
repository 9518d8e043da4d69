import os
import shutil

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


@pytest.fixture(scope="module")
def tab():
    """A page in Chromium."""
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.set_default_timeout(20_000)
        expect.set_options(timeout=20_000)
        yield page


@pytest.fixture
def blank(tab):
    """No test may leave an error in the console, or make the page ask another machine."""
    from viewer_support import Viewer

    faults = []
    listeners = {
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "pageerror": lambda error: faults.append(str(error)),
        "request": lambda request: (
            request.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:"))
            or faults.append(request.url)
        ),
    }
    tab.goto("about:blank")
    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.emulate_media(color_scheme="light")
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield Viewer(tab)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []
