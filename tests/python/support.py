"""What every Python test needs: the program, and the comparison with a reference."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
PROGRAM = Path(os.environ.get("CNNSCOPE_PROGRAM", ROOT / "build" / "cnnscope"))


def run_program(*arguments, status=0, **options):
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert status is None or done.returncode == status, done.stderr
    return done


def interrupt_program(*arguments, once_it_shows):
    """Presses Ctrl-C, on a terminal because that is told of every step, and a log is not."""
    # A shell starts background jobs with this signal ignored.
    command = ["env", "--default-signal=INT", PROGRAM, *arguments, "--threads", "1"]
    ours, theirs = os.openpty()
    with open(ours) as terminal, subprocess.Popen(command, stderr=theirs) as process:
        os.close(theirs)
        assert any(once_it_shows in line for line in terminal)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def assert_close(got, want, tolerance=5e-4, name=""):
    """Within `tolerance` of the reference's peak magnitude."""
    want = np.asarray(want, dtype=np.float64)
    assert got.shape == want.shape, name
    error = np.abs(got - want).max(initial=0)
    peak = np.abs(want).max(initial=0)
    assert error <= tolerance * peak, f"{name}: off by {error:.2e} with a peak of {peak:.2e}"


def run_python(*arguments, python=sys.executable, **options):
    """Runs another interpreter that sees the module under test, and returns what it printed."""
    import cnnscope

    path = str(Path(cnnscope.__file__).parents[1])
    done = subprocess.run(
        [python, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=900,
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def commands():
    listing = run_program("--help").stdout.partition("Commands:\n")[2]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)
