"""Small files from other versions of the frameworks, each with its framework's own results."""

import subprocess
import sys

import pytest
from support import PROGRAM


@pytest.mark.parametrize("group", ["numbers", "damage", "inputs", "meaning", "formats"])
def test_cases(shared, group):
    command = [sys.executable, shared / "check-cases", group, "--program", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
