"""PyTorch lives in an interpreter of its own, so its checks are a script."""

from pathlib import Path

import pytest
from support import run_python


@pytest.mark.slow
def test_live_modules_match_their_forward_hooks(torch_python, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = Path(__file__).with_name("live_torch_checks.py")
    done = run_python(script, python=torch_python)
    assert (done.stdout, done.stderr) == ("checked\n", "")


@pytest.mark.slow
def test_published_models_are_fed_as_their_libraries_do(torch_python):
    script = Path(__file__).with_name("stated_input_checks.py")
    assert run_python(script, python=torch_python).stdout.endswith("checked\n")
