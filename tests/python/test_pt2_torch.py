"""Exports from PyTorch against its own values. Slow.

CNNSCOPE_EXPORTS may name a folder in which to keep the exports between runs.
"""

import os
from pathlib import Path

import pytest
from pt2_support import check_against_hooks
from support import run_python

pytestmark = pytest.mark.slow


def exports(script, python, scratch):
    folder = Path(os.environ.get("CNNSCOPE_EXPORTS", scratch), script)
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run_python("-W", "ignore", Path(__file__).with_name(f"{script}.py"), folder, python=python)
        (folder / "done").touch()
    return sorted(folder.glob("*.pt2"))


def test_operators(torch_python, tmp_path):
    paths = exports("pt2_operators", torch_python, tmp_path)
    assert len(paths) >= 50
    for path in paths:
        check_against_hooks(path)


def test_families_match_their_forward_hooks(torch_python, tmp_path):
    paths = exports("pt2_families", torch_python, tmp_path)
    assert len(paths) >= 60
    for path in paths:
        layers, unnamed = check_against_hooks(path)
        # A module that computes nothing, or only weights, leaves no layer.
        assert len(unnamed) < len(layers) / 2, path.name


def test_checkpoints_and_the_lines_that_convert_them(torch_python, tmp_path):
    script = Path(__file__).with_name("checkpoint_checks.py")
    done = run_python(script, python=torch_python, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("checked\n", "")
