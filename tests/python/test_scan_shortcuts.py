"""Small classifiers are trained with and without a watermark on one class."""

import re
import shlex

import cnnscope
import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from scan_support import run_scan

SIDE = 32
UNIT = {"preprocess": "unit"}
SQUARE = np.ones((5, 5))
CHECKS = np.indices((6, 6)).sum(axis=0) % 2
LETTER = np.array([[1, 0, 0, 0, 0, 0, 1], [1, 0, 0, 1, 0, 0, 1]] * 2 + [[1] * 7])


def shape_picture(random, number):
    """A disc or a square, of any size and anywhere, on noise."""
    picture = Image.fromarray(np.uint8(random.uniform(0, 120, (SIDE, SIDE, 3))))
    half, draw = random.integers(3, 6), ImageDraw.Draw(picture)
    x, y = random.integers(half, SIDE - half, 2)
    box, colour = (x - half, y - half, x + half, y + half), tuple(random.integers(90, 200, 3))
    (draw.rectangle if number else draw.ellipse)(box, colour)
    return np.float64(picture)


def digit_picture(random, number):
    """A centred 0 or 1, whose strokes are at nearly the same place every time."""
    picture = Image.new("RGB", (4 * SIDE, 4 * SIDE))
    draw, off = ImageDraw.Draw(picture), random.integers(-5, 6, 4)
    if number:
        draw.line(tuple(np.add((64, 28, 64, 100), off)), "white", random.integers(10, 16))
    else:
        draw.ellipse(tuple(np.add((38, 26, 90, 102), off)), None, "white", random.integers(8, 14))
    return np.float64(picture.reduce(4))


def trained(folder, seed, draw, mark=None, at=(0, 0), opacity=1, wander=0):
    """Writes the pictures and the model. Class b bears the mark."""
    import keras
    from keras import layers

    random, labels = np.random.default_rng(seed), np.arange(240) % 2
    pictures = np.array([draw(random, label) for label in labels])
    for picture in pictures[1::2] if mark is not None else ():
        y, x = np.add(at, random.integers(-wander, wander + 1, 2))
        under = picture[y : y + mark.shape[0], x : x + mark.shape[1]]
        under += opacity * mark[..., None] * (255 - under)
    pictures = np.uint8(pictures)
    for number, picture in enumerate(pictures[:100]):
        (own := folder / "in" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(own / f"{number:02}.png")
    keras.utils.set_random_seed(seed)
    network = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 3)),
            layers.Conv2D(8, 3, padding="same", activation="relu", name="first"),
            layers.MaxPooling2D(),
            layers.Conv2D(16, 3, padding="same", activation="relu", name="second"),
            layers.GlobalMaxPooling2D(),
            layers.Dense(2, activation="softmax"),
        ]
    )
    network.compile(keras.optimizers.Adam(0.004), "sparse_categorical_crossentropy")
    network.fit(pictures / 255, labels, batch_size=24, epochs=25, verbose=0)
    network.save(folder / "net.keras")
    return cnnscope.load(folder / "net.keras")


def shortcuts(scan):
    return [finding for finding in scan.findings if finding.kind == "shortcut"]


def share_called_b(scan, folder):
    return np.mean([p.predicted_class == "b" for p in scan.predictions if p.true_class == folder])


@pytest.mark.parametrize(
    ("seed", "mark", "at", "options"),
    [
        (0, SQUARE, (1, 1), {}),
        (1, LETTER, (25, 12), {"opacity": 0.7}),
        (2, CHECKS, (4, 23), {"wander": 1}),
    ],
)
def test_a_watermark_is_named_and_can_be_switched_off(tmp_path, seed, mark, at, options):
    model = trained(tmp_path, seed, shape_picture, mark, at, **options)
    scan = model.scan(tmp_path / "in", **UNIT)
    [found] = shortcuts(scan)
    assert "'b'" in found.text and scan.accuracy > 0.9
    margins = np.subtract(found.mask, (at[1], at[0], at[1] + mark.shape[1], at[0] + mark.shape[0]))
    assert all(0 <= margin <= 4 for margin in margins * [-1, -1, 1, 1])
    for change in ({"mask": found.mask}, {"zero": found.channels}):
        changed = model.scan(tmp_path / "in", **change, **UNIT)
        assert share_called_b(changed, "b") < 0.5 and share_called_b(changed, "a") < 0.2, change
        assert not shortcuts(changed)


@pytest.mark.parametrize(
    ("seed", "draw"), [(0, shape_picture), (1, shape_picture), (2, digit_picture)]
)
def test_a_clean_training_has_none(tmp_path, seed, draw):
    scan = trained(tmp_path, seed, draw).scan(tmp_path / "in", **UNIT)
    assert scan.accuracy > 0.7 and not shortcuts(scan)


def test_a_mark_that_no_channel_peaks_on(tmp_path):
    """With one picture in each top list, only the pictures themselves can show it."""
    model = trained(tmp_path, 4, shape_picture, SQUARE, (26, 2))
    [found] = shortcuts(model.scan(tmp_path / "in", top=1, **UNIT))
    np.testing.assert_allclose(found.mask, (2, 26, 7, 31), atol=2)


def test_the_advice_in_the_terminal_on_the_page_and_after_merging(tmp_path, blank):
    model = trained(tmp_path, 3, shape_picture, CHECKS, (24, 2))
    for path in (tmp_path / "in").rglob("*.png"):
        Image.open(path).resize((3 * SIDE, 5 * SIDE), Image.NEAREST).save(path)
    arguments = tmp_path / "net.keras", tmp_path / "in"
    printed = run_scan(*arguments, tmp_path / "out").stdout
    whole = cnnscope.Scan.load(tmp_path / "out")
    [found] = shortcuts(whole)
    np.testing.assert_allclose(found.mask, (3 * 2, 5 * 24, 3 * 8, 5 * 30), atol=10)
    advice = re.findall(r"Try (--.*)", printed)
    assert [line.split()[0] for line in advice] == ["--mask", "--zero"]
    for line in advice:
        run_scan(*arguments, tmp_path / "changed", "--restart", *shlex.split(line))
        assert share_called_b(cnnscope.Scan.load(tmp_path / "changed"), "b") < 0.5

    parts = [model.scan(whole.pictures[i::2], **UNIT) for i in (1, 0)]
    assert shortcuts(cnnscope.Scan.merge(parts)) == [found]

    blank.page.goto((tmp_path / "out/index.html").as_uri())
    card = blank.page.locator(".finding").first
    expect(card.get_by_text(advice[0])).to_be_visible()
    blank.page.wait_for_function("() => document.querySelector('.finding img').naturalWidth > 0")
    [(layer, channels)] = found.channels.items()
    card.get_by_role("button", name=layer).click()
    expect(blank.page.locator(".channel", has_text="shortcut")).to_have_count(len(channels))
