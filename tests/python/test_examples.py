"""The model that the repository ships does its job, on photographs that it never saw."""

import runpy

import cnnscope
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import ROOT

EXAMPLES = ROOT / "examples"


def f_score(drawn, wanted):
    """A pixel matches if the other drawing has one within a pixel of it."""
    precision = ndimage.maximum_filter(wanted, 3)[drawn].mean()
    recall = ndimage.maximum_filter(drawn, 3)[wanted].mean()
    return 2 * precision * recall / (precision + recall)


@pytest.mark.parametrize("name", ["cat.jpg", "coffee.jpg"])
@pytest.mark.parametrize(("noise", "least"), [(0, 0.75), (0.15, 0.65)])
def test_draws_outlines(name, noise, least):
    training = runpy.run_path(EXAMPLES / "train.py")
    clean = np.asarray(Image.open(EXAMPLES / name), dtype=np.float32) / 255
    given = training["noisy"](clean, noise, np.random.default_rng(0))
    drawn = cnnscope.load(EXAMPLES / "outlines.keras").run(given)["outlines"][0, ..., 0] > 0.5
    wanted = training["outlines"](clean)
    score, teacher = f_score(drawn, wanted), f_score(training["outlines"](given), wanted)
    print(f"{name} with noise {noise}: the model scores {score:.2f}, and Canny {teacher:.2f}")
    assert score > least
    assert noise == 0 or score > teacher


def test_is_small_and_shows_its_pixel_range():
    path = EXAMPLES / "outlines.keras"
    assert path.stat().st_size < 1_000_000
    layers = cnnscope.load(path).run(EXAMPLES / "cat.jpg")
    assert (layers.preprocessing.name, layers.preprocessing.guessed) == ("unit", False)
    assert layers["outlines"].shape == (1, 300, 448, 1)
