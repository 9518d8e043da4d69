"""What every figure offers: SVG, and the choice of channels, columns, colour map and opacity."""

import io
from xml.etree import ElementTree

import cnnscope
import numpy as np
import pytest
import viewer_support as net
from matplotlib import colormaps
from PIL import Image
from sheet_support import (
    assert_levels,
    identity_model,
    layers_holding,
    manifest_of,
    opened,
    side_by_side,
    standardised,
)
from support import run_program

VALUES = np.random.default_rng(0).normal(size=(1, 5, 4, 12)).astype(np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    return net.save_classifier(folder / "net.onnx"), net.save_picture(folder / "first.png", 0)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall("{*}text")]


FIGURES = {
    "grid": lambda model, x: model.run(x).sheet(net.RELU),
    "bars": lambda model, x: model.run(x).sheet("scores"),
    "pca": lambda model, x: model.run(x).sheet(net.POOL, layout="pca"),
    "prediction": lambda model, x: model.predict(x),
    "cam": lambda model, x: model.explain(x),
    "filters": lambda model, _: model.filters(),
}


@pytest.mark.parametrize("kind", FIGURES)
def test_chromium_draws_the_svg_as_the_png_but_for_the_font(kind, files, tab, tmp_path):
    figure = FIGURES[kind](cnnscope.load(files[0]), files[1])
    figure.save(tmp_path / "figure.svg")
    want = np.asarray(opened(figure).convert("RGB"), int)
    tab.set_viewport_size({"height": want.shape[0], "width": want.shape[1]})
    tab.goto((tmp_path / "figure.svg").as_uri())
    got = np.asarray(Image.open(io.BytesIO(tab.screenshot())).convert("RGB"), int)
    differs = np.abs(got - want).max(-1) > 1
    boxes = tab.evaluate(
        "[...document.querySelectorAll('text')].map((t) => t.getBoundingClientRect().toJSON())"
    )
    assert boxes
    for box in boxes:
        slack = 3 + box["width"] / 4
        left, right = max(round(box["left"] - slack), 0), round(box["right"] + slack)
        differs[round(box["top"]) - 2 : round(box["bottom"]) + 2, left:right] = False
    assert not differs.any()


def test_names_stay_text(files, tmp_path):
    model = cnnscope.load(files[0])
    assert set(net.CLASSES) <= set(texts(model.predict(files[1]).svg()))
    assert net.HOSTILE in texts(model.run(files[1]).sheet(net.HOSTILE).svg())
    names = {"猫 & 'x'": "猫 & 'x'", "a\x1b\uffffb": r"a\x1b\xef\xbf\xbfb"}
    layers = cnnscope.load(identity_model(tmp_path / "m.h5", VALUES.shape[1:], [*names, "猫" * 99]))
    for name, shown in names.items():
        assert texts(layers.run(VALUES).sheet(name).svg())[0] == shown
    assert set(texts(layers.run(VALUES).sheet("猫" * 99).svg())[0]) == {"猫", "…"}


@pytest.mark.parametrize(
    ("command", "title"),
    [
        (["predict"], "first.png"),
        (["explain", "--method", "gradcam,gradient"], "Explanations"),
        (["invert", "--layer", net.RELU, "--steps", 2], "What the network keeps"),
        (["maps", "--layers", net.RELU], net.RELU),
    ],
)
def test_commands_write_svg(command, title, files, tmp_path):
    run_program(command[0], *files, *command[1:], "-o", tmp_path / "out.svg")
    assert texts((tmp_path / "out.svg").read_text())[0] == title


def test_chosen_channels_are_drawn_in_order_under_their_own_numbers(tmp_path):
    layers, chosen = layers_holding(tmp_path, VALUES), [11, 2, 7, 3]
    want = standardised(VALUES[0])
    rows = [side_by_side(want[..., pair]) for pair in (chosen[:2], chosen[2:])]
    sheet = layers.sheet("same", channels=np.array(chosen), columns=2, bare=True)
    assert_levels(opened(sheet), np.vstack(rows))
    assert texts(layers.sheet("same", channels=chosen).svg())[-4:] == ["11", "2", "7", "3"]
    whole = opened(layers.sheet("same", normalize="layer", layout="strip", bare=True))
    alone = opened(layers.sheet("same", normalize="layer", channels=1, bare=True))
    np.testing.assert_array_equal(alone, np.asarray(whole)[:, 4:8])
    sequence = layers_holding(tmp_path, VALUES[:, 0]).sheet("same", channels=[11, 7])
    assert {"11", "7"} <= set(texts(sequence.svg()))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"channels": [12]}, "no channel 12"),
        ({"channels": [-1]}, "count from 0"),
        ({"channels": []}, "empty"),
        ({"columns": 0}, "1 or more"),
        ({"columns": 2, "layout": "strip"}, "only a grid"),
    ],
)
def test_a_wrong_choice_is_refused(options, complaint, tmp_path):
    with pytest.raises(cnnscope.UsageError, match=complaint):
        layers_holding(tmp_path, VALUES).sheet("same", **options)


def test_maps_draws_the_chosen_channels_that_each_layer_has(files, tmp_path):
    run_program("maps", *files, "-o", tmp_path, "--channels", "9,6-8", "--columns", 3)
    layers = {each["name"]: each for each in manifest_of(tmp_path)["layers"]}
    drawn = [(layers[name]["channels"], layers[name]["columns"]) for name in (net.STEM, net.WIDE)]
    assert drawn == [([6, 7], 2), ([9, 6, 7, 8], 3)]
    for wrong, complaint in [("600", "channel 600"), ("3-1", "'3-1'"), ("x", "'x'")]:
        done = run_program("maps", *files, "-o", tmp_path, "--channels", wrong, status=2)
        assert complaint in done.stderr
    assert "--layers" in run_program("maps", *files, "-o", tmp_path / "a.png", status=2).stderr


def test_opacity_runs_from_the_picture_to_the_colour_map(files, tmp_path):
    picture = tmp_path / "large.png"
    Image.open(files[1]).resize((448, 448)).save(picture)

    def panel(**style):
        why = cnnscope.load(files[0]).explain(picture, **style)
        return why, np.asarray(opened(why), int)[100:548, 494:942]

    np.testing.assert_array_equal(panel(opacity=0)[1], Image.open(picture))
    why, opaque = panel(opacity=1, cmap="turbo")
    want = colormaps["turbo"](np.round(why.heat * 255).astype(int), bytes=True)[..., :3]
    assert np.ptp(why.heat) > 0.2 and np.abs(opaque - want).max(-1).mean() < 0.1
    style = ["--cmap", "turbo", "--opacity", 1]
    run_program("explain", files[0], picture, *style, "-o", tmp_path / "why.png")
    assert (tmp_path / "why.png").read_bytes() == why.png()
    for wrong in ({"opacity": 1.5}, {"opacity": np.nan}, {"cmap": "rainbow"}):
        with pytest.raises(cnnscope.UsageError, match=r"from 0 to 1|colour map"):
            panel(**wrong)
