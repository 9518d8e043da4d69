"""Trained models that other people published, against what their own frameworks computed."""

import subprocess
import sys

import cnnscope
import pytest
from support import PROGRAM, SHARED

RECORDED = sorted(path.stem for path in (SHARED / "expected").glob("*.npz"))


@pytest.mark.parametrize("name", RECORDED or ["absent"])
def test_every_layer_matches_its_framework(shared, name):
    command = [sys.executable, shared / "check-models", "--program", PROGRAM, name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "trained_on"),
    [
        ("k2_mini_xception.hdf5", "signed"),
        ("tfk_teachable_machine.h5", "signed"),
        ("k2_lanes.h5", "raw"),
        ("tfk_resnet8_cifar.h5", "raw"),
        ("resnet8_qdq_nhwc.onnx", "raw"),
    ],
)
def test_the_pixel_range_is_the_one_that_the_authors_trained_on(shared, name, trained_on):
    chosen = cnnscope.load(shared / "models" / name).run(shared / "images/cat.png").preprocessing
    assert (chosen.name, chosen.guessed) == (trained_on, False)
