"""The viewer on models that are not plain classifiers of one picture."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import viewer_support as net
from keras_support import entry, sequential
from onnx import TensorProto, helper
from onnx_support import node
from PIL import Image
from playwright.sync_api import expect
from sheet_support import write_model
from viewer_support import serving


def test_slices_of_a_volume_dropped_on_a_blank_start(blank, tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["volume"])]
    model = net.save_model(tmp_path / "volume.onnx", nodes, {}, [1, 2, 5, 8, 8])
    volume = np.arange(640, dtype=np.float32).reshape(1, 2, 5, 8, 8)
    np.save(tmp_path / "volume.npy", volume)
    with serving(model, "--no-browser") as printed:
        expect(blank.open(printed).page.locator(".invitation")).to_be_visible()
        page = blank.send_file("drop", tmp_path / "volume.npy").open_layer("volume").page
        assert blank.hover(1, 3, 4, 8) == (volume[0, 1, 2, 3, 4], "channel 1 at 2, 3, 4")
        middle = blank.pixels(".input")
        page.get_by_label("Slice").fill("4")
        expect(page.locator(".caption")).to_have_text("Slice 4 of 5.")
        assert blank.settle().hover(1, 3, 4, 8) == (volume[0, 1, 4, 3, 4], "channel 1 at 4, 3, 4")
        assert blank.pixels(".input").sum() > middle.sum()


def test_a_signal_is_drawn_as_a_curve_that_keeps_its_spike(blank, tmp_path):
    nodes = [node("Conv", "x k", "smooth")]
    model = net.save_model(tmp_path / "m.onnx", nodes, {"k": np.ones((1, 1, 9))}, [1, 1, 5000])
    signal = np.zeros((1, 5000), np.float32)
    signal[0, 1250] = 7
    np.save(tmp_path / "signal.npy", signal)
    with serving(model, tmp_path / "signal.npy", "--no-browser") as printed:
        page = blank.open(printed + "#layer=smooth&channel=0&at=1248").page
        ink = blank.pixels(".input")[..., 3] > 0
        spike = np.flatnonzero(ink[len(ink) // 4])
        assert spike.mean() / ink.shape[1] == pytest.approx(0.25, abs=0.01) and len(spike) < 5
        expect(page.locator(".projection")).to_contain_text("what makes it 7")
        patch = blank.pixels(".projection canvas")[..., 3] > 0
        peak = np.flatnonzero(patch[len(patch) // 4]).mean() / patch.shape[1]
        assert peak == pytest.approx(2.5 / 9, abs=0.02)


def test_the_picture_follows_to_an_input_that_reaches_the_layer(blank, tmp_path):
    nodes = [node("Relu", "left", "a"), node("Relu", "right", "b"), node("Add", "a b", "sum")]
    left, right, total = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, net.SIDE, net.SIDE])
        for name in ("left", "right", "sum")
    )
    graph = helper.make_graph(nodes, "pair", [left, right], [total])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m")
    files = [net.save_picture(tmp_path / f"{i}.png", i) for i in range(3)]
    pixels = [np.asarray(Image.open(file), dtype=int) for file in files]
    with serving(tmp_path / "m", *files[:2], "--preprocess", "raw", "--no-browser") as printed:
        page = blank.open(printed).page
        expect(page.locator(".row .chip")).to_have_text(["← left", "← right"])
        blank.open_layer("b").click(1, 4, 6)
        expect(page.locator(".pictures")).to_contain_text("1.png")
        assert np.array_equal(blank.pixels(".projection canvas")[0, 0, :3], pixels[1][4, 6])
        blank.send_file("drop", files[2])
        page.keyboard.press("]")
        assert blank.settle().hover(1, 4, 6)[0] == (pixels[0] + pixels[2])[4, 6, 1]
        page.get_by_label("Shown").select_option("left")
        expect(page.locator(".pictures")).to_contain_text("0.png")
        page.get_by_label("Preprocessing").select_option("unit")
        want = (pixels[0] + pixels[2])[4, 6, 1] / 255
        assert blank.settle().hover(1, 4, 6)[0] == pytest.approx(want, abs=1e-6)


def test_nested_models_fold_and_layers_that_cannot_run_are_listed(blank, tmp_path):
    inner = [entry("Activation", name, activation="relu") for name in ("first", "second")]
    nested = {"name": "body", "layers": sequential((8, 8, 3), *inner)["config"]}
    model = write_model(
        tmp_path / "m.h5",
        (8, 8, 3),
        {"class_name": "Sequential", "config": nested},
        entry("Lambda", "code"),
        entry("Flatten", "flat"),
    )
    with serving(model, "--no-browser") as printed:
        page = blank.open(printed).page
        expect(page.locator(".row .name")).to_have_text(["body", "first", "second"])
        expect(page.locator(".page-head .warning")).to_contain_text("--replace 'code=")
        expect(page.locator(".skipped")).to_contain_text(["cannot run", "it depends on 'code'"])
        page.get_by_text("Fold all", exact=True).click()
        expect(page.locator(".row .name")).to_have_text(["body"])
        page.get_by_label("Find a layer").fill("flat")
        expect(page.locator(".page-head h2")).to_have_text("1 layer found")


def test_a_convolution_reads_its_padding_and_a_shortcut_does_not(blank, tmp_path):
    pads = helper.make_tensor("pads", TensorProto.INT64, [8], [0, 0, 1, 1] * 2)
    nodes = [
        node("Relu", "x", "start"),
        node("Constant", "", "pads", value=pads),
        node("Pad", "start pads", "padded"),
        node("Conv", "start point", "shortcut"),
        node("Conv", "padded window", "main"),
        node("Add", "main shortcut", "sum"),
    ]
    weights = {"point": np.ones((2, 3, 1, 1)), "window": np.ones((2, 3, 3, 3))}
    model = net.save_model(tmp_path / "m.onnx", nodes, weights, [1, 3, 8, 8])
    with serving(model, "--no-browser") as printed:
        for layer, source in [("main", "padded"), ("shortcut", "start")]:
            page = blank.open(f"{printed}#layer={layer}").page
            expect(page.locator(".sources .chip")).to_have_text([source])


def test_blocks_keep_the_names_that_tell_them_apart(blank, tmp_path):
    names = [
        f"/features/features.{block}/conv/conv.{step}/Relu_output_0"
        for block in (1, 2)
        for step in (0, 1)
    ]
    nodes = [node("Relu", *pair) for pair in zip(["x", *names], names, strict=False)]
    model = net.save_model(tmp_path / "m.onnx", nodes, {}, [1, 3, 8, 8])
    with serving(model, "--no-browser") as printed:
        page = blank.open(printed).page
        expect(page.locator(".row .name")).to_have_text(
            ["features.1", "conv.0", "conv.1", "features.2", "conv.0", "conv.1"]
        )


def test_modules_of_a_pt2_file_keep_their_dots(blank):
    with serving(Path(__file__).with_name("pt2") / "segmenter.pt2", "--no-browser") as printed:
        page = blank.open(printed + "#search=.").page
        rows = page.locator(".row .name")
        names = [row.get_attribute("title") for row in rows.all()]
        assert rows.all_inner_texts() == names and any("." in name for name in names)
