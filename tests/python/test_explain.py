"""What explain, invert and filters choose, compute, refuse and write."""

import io
import json
import os
import signal

import cnnscope
import numpy as np
import onnx
import pytest
from onnx_support import graph_of, model_of, node, noise, saved
from PIL import Image
from scipy import ndimage
from support import ROOT, assert_close, run_program

CAT = ROOT / "examples/cat.jpg"
UNET = ROOT / "examples/outlines.keras"
METHODS = [
    "gradcam",
    "hirescam",
    "layercam",
    "gradient",
    "guided",
    "deconvnet",
    "field",
    "maximize",
]


def classifier(folder, extents=(12, 14), classes=5, ending="Softmax", **weights):
    """Channels first: convolution, ReLU, pooling and a dense layer. Returns its weights too."""
    axes = len(extents)
    pooled = [extent // 2 for extent in extents]
    stored = {
        "k": noise((6, 3, *[3] * axes), 1) / 3,
        "w": noise((6 * int(np.prod(pooled)), classes), 2) / 10,
    } | weights
    nodes = [
        node("Conv", "x k", "conv", pads=[1] * 2 * axes),
        node("Relu", "conv", "relu"),
        node("MaxPool", "relu", "pool", kernel_shape=[2] * axes, strides=[2] * axes),
        node("Flatten", "pool", "flat"),
        node("MatMul", "flat w", "logits"),
        node(ending, "logits"),
    ]
    return cnnscope.load(saved(model_of(nodes, ["n", 3, *extents], **stored), folder)), stored


def picture_of(result):
    return np.asarray(Image.open(io.BytesIO(result._repr_png_())).convert("RGB"))


@pytest.mark.parametrize("extents", [(20,), (12, 14), (4, 6, 8)])
def test_the_cams_follow_their_formulas_for_each_item(extents, tmp_path):
    model, weights = classifier(tmp_path, extents)
    x = noise((2, 3, *extents))
    layers = model.run(x)
    maps, top = layers["pool"], layers["logits"].argmax(1)
    g = weights["w"].T[top].reshape(maps.shape)
    spatial = tuple(range(2, maps.ndim))
    factors = {"gradcam": g.mean(spatial, keepdims=True), "hirescam": g, "layercam": g.clip(0)}
    for method, factor in factors.items():
        got = model.explain(x, method)
        assert (got.layer, got.class_index) == ("pool", top[0])
        assert_close(got.values, (maps * factor).sum(1).clip(0), 1e-5, method)


@pytest.mark.parametrize("extents", [(20,), (12, 14), (4, 6, 8)])
def test_every_method_draws_in_any_number_of_axes(extents, tmp_path):
    model, _ = classifier(tmp_path, extents)
    x = noise((1, 3, *extents))
    results = [
        model.explain(x, method, layer=layer, **({"steps": 3} if method == "maximize" else {}))
        for method in METHODS
        for layer in ("", "pool")
    ]
    results += [
        model.invert(x, ["conv", "pool"], steps=3),
        model.filters(),
        model.filters("logits"),
    ]
    for result in results:
        assert np.isfinite(result.values).all()
        assert picture_of(result).std() > 1, result


@pytest.mark.parametrize("sign", [1, -1])
def test_a_single_sigmoid_is_explained_for_its_predicted_side(sign, tmp_path):
    model, _ = classifier(
        tmp_path, classes=1, ending="Sigmoid", w=np.full((252, 1), sign, np.float32)
    )
    x = noise((1, 3, 12, 14))
    got = model.explain(x)
    assert got.class_index == (sign > 0)
    assert_close(got.values, model.run(x)["pool"].sum(1), 1e-5)
    other = model.explain(x, class_index=1 - got.class_index)
    assert other.all_zero
    assert "all zero" in other.notes[-1]
    assert not other.values.any()


def test_a_segmenter_is_explained_for_the_region_that_is_not_background(tmp_path):
    nodes = [node("Conv", "x k", "logits"), node("Softmax", "logits", "p", axis=1)]
    kernel = np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)
    x = np.zeros((1, 3, 8, 8), np.float32)
    x[0, 1], x[0, 2, 2:5, 3:6], x[0, 0, 6, 6] = 1, 2, 2
    for ending in (node("Transpose", "p", perm=[0, 2, 3, 1]), node("ArgMax", "p", axis=1)):
        model = cnnscope.load(saved(model_of([*nodes, ending], x.shape, k=kernel), tmp_path))
        got = model.explain(x, "gradient")
        assert got.class_index == 2
        assert_close(got.values, (x == 2) * np.reshape([0, 0, 1], (3, 1, 1)), 0)
        assert np.argwhere(model.explain(x, "gradient", at=(6, 6)).values).tolist() == [
            [0, 0, 6, 6]
        ]


def test_several_inputs_and_outputs(tmp_path):
    nodes = [node("Mul", "a b", "box"), node("MatMul", "a w", "z"), node("Softmax", "z", "p")]
    a, b, w = noise((1, 4)), noise((1, 4), 1), noise((4, 3), 2)
    graph = graph_of(nodes, {"a": [1, 4], "b": [1, 4]}, ["box", "p"], w=w)
    model = cnnscope.load(
        saved(
            onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)]),
            tmp_path,
        )
    )
    assert_close(model.explain([a, b], "gradient").values[0], w[:, (a @ w).argmax()], 1e-6)
    got = model.explain([a, b], "gradient", input="b", class_index=2)
    assert_close(got.values, a * [0, 0, 1, 0], 1e-6)
    with pytest.raises(cnnscope.UsageError, match="does not depend on input 'b'"):
        model.explain([a, b], "gradient", input="b", scores="p")


def test_the_deconvnet_unpools_to_the_switch_and_stamps_the_filter(tmp_path):
    model, weights = classifier(tmp_path)
    x = noise((1, 3, 12, 14))
    layers = model.run(x)
    got = model.explain(x, "deconvnet", layer="pool", count=4)
    assert [u.channel for u in got.units] == np.argsort(-layers["pool"].max((0, 2, 3)))[:4].tolist()
    for unit, projection in zip(got.units, got.values, strict=True):
        y, x_at = np.unravel_index(layers["relu"][0, unit.channel].argmax(), (12, 14))
        assert unit.at == (y // 2, x_at // 2)
        want = np.zeros((1, 3, 14, 16), np.float32)
        want[0, :, y : y + 3, x_at : x_at + 3] = weights["k"][unit.channel]
        assert_close(projection, want[..., 1:-1, 1:-1], 1e-5)
        assert unit.field == model.receptive_field("pool", unit.at)


def test_smoothgrad_approaches_the_expected_gradient(tmp_path):
    from scipy.stats import norm

    nodes = [node("Relu", "x", "f"), node("ReduceSum", "f")]
    model = cnnscope.load(saved(model_of(nodes, [1, 21]), tmp_path))
    x = np.linspace(-1, 1, 21, dtype=np.float32)[None]
    got = model.explain(x, "gradient", smooth=4000, noise=0.2).values
    assert_close(got, norm.cdf(x / 0.4), 0.03)


def test_the_effective_field_lies_inside_the_theoretical_one():
    got = cnnscope.load(UNET).explain(CAT, "field", layer="middle", size=(96, 96))
    field = got.units[0].field
    for inner, outer in zip(got.effective_field, field, strict=True):
        assert outer.start < inner.start < inner.stop < outer.stop
    assert np.count_nonzero(got.values[0][field]) == np.count_nonzero(got.values) > 0


def test_maximize_excites_a_channel_more_than_a_photograph_and_is_not_noise():
    model = cnnscope.load(UNET)
    got = model.explain(CAT, "maximize", layer="down2", count=1, size=(32, 32))
    made, real = model.run(got.values)["down2"], model.run(CAT, size=(32, 32))["down2"]
    assert made[..., got.units[0].channel].mean() > 2 * real[..., got.units[0].channel].mean()
    grey = got.values[0].mean(-1)
    assert np.corrcoef(grey.ravel(), ndimage.uniform_filter(grey, 3).ravel())[0, 1] > 0.7


def test_a_linear_path_is_deconvolved(tmp_path):
    nodes = [
        node("Conv", "x k b", "conv", pads=[1] * 4),
        node("AveragePool", "x", "pool", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    stored = {"k": noise((8, 3, 3, 3), 1), "b": 50 * noise(8, 2)}
    path = saved(model_of(nodes, [1, 3, 16, 16], outputs=["conv", "pool"], **stored), tmp_path)
    x = noise((1, 3, 16, 16))
    got = cnnscope.load(path).invert(x, ["conv", "pool"])
    assert all(layer.deconvolved and layer.feature_error < 1e-5 for layer in got.layers)
    assert_close(got.values[0], x, 1e-4)
    blocks = x.reshape(1, 3, 8, 2, 8, 2).mean((3, 5)).repeat(2, 2).repeat(2, 3)
    assert_close(got.values[1], blocks, 1e-4)
    psnr = 10 * np.log10(np.ptp(x) ** 2 / np.mean((blocks - x) ** 2))
    assert got.layers[1].psnr == pytest.approx(psnr, abs=0.01)


def test_deeper_layers_keep_less_of_the_picture():
    model = cnnscope.load(UNET)
    got = model.invert(CAT, ["stem", "middle"], size=(32, 48))
    real = model.run(CAT, size=(32, 48))
    for layer, rebuilt in zip(got.layers, got.values, strict=True):
        assert not layer.deconvolved
        psnr = -10 * np.log10(np.mean((rebuilt - real.inputs[0]) ** 2))
        error = np.linalg.norm(model.run(rebuilt)[layer.layer] - real[layer.layer])
        assert layer.psnr == pytest.approx(psnr, abs=0.01)
        assert layer.feature_error == pytest.approx(error / np.linalg.norm(real[layer.layer]), 0.01)
        assert layer.feature_error < 0.1
    assert got.layers[0].psnr > max(35, got.layers[1].psnr)


def test_blue_first_changes_nothing_that_is_drawn(tmp_path):
    model, weights = classifier(tmp_path)
    (tmp_path / "bgr").mkdir()
    swapped, _ = classifier(tmp_path / "bgr", k=weights["k"][:, ::-1].copy())
    plain = picture_of(model.explain(CAT, "guided", preprocess="unit")).astype(int)
    blue_first = picture_of(swapped.explain(CAT, "guided", preprocess="unit", bgr=True))
    assert np.abs(blue_first - plain).max() <= 2


def test_filters_are_in_keras_order_whatever_the_file(tmp_path):
    model, weights = classifier(tmp_path)
    assert_close(model.filters().values, weights["k"].transpose(2, 3, 1, 0), 0)
    kernel = noise((4, 3, 2, 2))
    nodes = [node("ConvTranspose", "x k", group=2)]
    (tmp_path / "up").mkdir()
    got = cnnscope.load(saved(model_of(nodes, [1, 4, 5, 5], k=kernel), tmp_path / "up")).filters(
        "y"
    )
    assert_close(got.values[:, :, 1, 3 + 2], kernel[2 + 1, 2], 0)
    with pytest.raises(cnnscope.UsageError, match=r"'relu' .* has no kernel"):
        model.filters("relu")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"method": "gradcan"}, "Did you mean 'gradcam'"),
        ({"layer": "poll"}, "Did you mean 'pool'"),
        ({"layer": "flat"}, "no spatial axes"),
        ({"layer": "*l*"}, "Name one"),
        ({"class_index": 5}, "from 0 to 4"),
        ({"channel": 1}, "weighs all channels"),
        ({"at": (1, 1)}, "no positions"),
        ({"smooth": -1}, "0 or more"),
        ({"steps": 9}, "only maximize"),
        ({"noise": 0.5}, "SmoothGrad"),
        ({"method": "guided", "layer": "pool", "labels": "names.txt"}, "labels name classes"),
        ({"input": "z"}, "no input 'z'"),
        ({"method": "guided", "channel": 1}, "belong to a layer"),
        ({"method": "guided", "layer": "pool", "class_index": 1}, "not both"),
        ({"method": "guided", "layer": "pool", "channel": 6}, "from 0 to 5"),
        ({"method": "guided", "layer": "pool", "at": (6, 0)}, "not inside"),
        ({"method": "field", "channel": 6}, "channel"),
    ],
)
def test_a_wrong_request_is_refused(options, complaint, tmp_path):
    with pytest.raises(cnnscope.UsageError, match=complaint):
        classifier(tmp_path)[0].explain(CAT, **options)


def test_ctrl_c_interrupts_long_calls(tmp_path):
    model, _ = classifier(tmp_path)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for call in (
            lambda: model.explain(CAT, "gradient", smooth=10**9),
            lambda: model.explain(CAT, "maximize", steps=10**6),
            lambda: model.explain(CAT, "rise", steps=10**6),
            lambda: model.explain(CAT, "integrated", steps=10**5),
            lambda: model.invert(CAT, "pool", steps=10**9),
        ):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                call()
    finally:
        signal.signal(signal.SIGALRM, previous)
    heard = []
    model.invert(CAT, "pool", steps=3, progress=lambda *step: heard.append(step))
    assert sorted(set(heard)) == [(1, 3), (2, 3), (3, 3)]


def test_the_commands_write_pictures_and_numbers(tmp_path):
    model, _ = classifier(tmp_path)
    names = tmp_path / "names.txt"
    names.write_text("ant\nbee\ncat\ndog\neel\n")
    asked = ["--class", 2, "--labels", names, "--preprocess", "unit"]
    done = run_program("explain", model.path, CAT, "-o", tmp_path / "a.png", *asked)
    assert "class 2 (cat)" in done.stderr
    assert "layer: 'pool'" in done.stderr
    assert Image.open(tmp_path / "a.png").width > 2 * Image.open(CAT).width
    unit = ["--layer", "relu", "--channel", "1", "--at", "3,4", "--threads", 1]
    run_program(
        "explain", model.path, CAT, "--method", "deconvnet", *unit, "-o", tmp_path / "a.npy"
    )
    want = model.explain(CAT, "deconvnet", layer="relu", channel=1, at=(3, 4)).values
    assert_close(np.load(tmp_path / "a.npy"), want, 1e-5)
    done = run_program("invert", model.path, CAT, "--layer", "conv,pool", "-o", tmp_path / "b.png")
    assert [line.split(": PSNR")[0] for line in done.stdout.splitlines()] == ["conv", "pool"]
    assert "600/600" in done.stderr
    assert (
        ".png" in run_program("explain", model.path, CAT, "-o", tmp_path / "a.jpg", status=2).stderr
    )
    assert (
        "one of the inputs"
        in run_program(
            "explain", model.path, tmp_path / "a.png", "-o", tmp_path / "a.png", status=2
        ).stderr
    )


def test_maps_draws_filters_and_later_clears_them_away(tmp_path):
    model, _ = classifier(tmp_path)
    folder = tmp_path / "maps"
    run_program("maps", model.path, CAT, "-o", folder, "--filters")
    layers = json.loads((folder / "manifest.json").read_text())["layers"]
    drawn = {layer["name"]: layer["filters"] for layer in layers if "filters" in layer}
    assert list(drawn) == ["conv", "logits"]
    assert (folder / drawn["conv"]).read_bytes() == model.filters("conv").png()
    run_program("maps", model.path, CAT, "-o", folder)
    assert not set(drawn.values()) & set(os.listdir(folder))


def test_the_last_layer_that_runs_stands_in_for_a_missing_output(tmp_path):
    nodes = [
        node("Conv", "x k", "conv"),
        node("Relu", "conv", "relu"),
        node("Odd", "relu", domain="custom"),
    ]
    path = saved(model_of(nodes, [1, 3, 8, 8], k=noise((4, 3, 3, 3))), tmp_path)
    done = run_program(
        "explain", path, CAT, "--method", "guided", "-o", tmp_path / "a.png", status=3
    )
    assert "from 'relu'" in done.stderr
    assert (
        "Odd"
        in run_program(
            "invert", path, CAT, "--layer", "y", "-o", tmp_path / "b.png", status=1
        ).stderr
    )


def test_every_published_model_is_explained_with_no_options(shared):
    for path in sorted((shared / "models").iterdir()):
        if path.name.endswith(("_weights.h5", ".data")) or "3d" in path.name:
            continue
        model = cnnscope.load(path)
        (shape,) = model.inputs.values()
        x = CAT if len(shape) == 4 else noise([extent or 1 for extent in shape])
        for method in ("gradcam", "gradient"):
            got = model.explain(x, method, **({"size": (64, 64)} if None in shape[1:] else {}))
            assert np.isfinite(got.values).all(), path.name
            # A cat leaves every hidden unit of the Keras 1 digit classifier off.
            assert method == "gradcam" or got.all_zero == ("theano" in path.name), path.name
