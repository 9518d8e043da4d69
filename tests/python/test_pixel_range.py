"""The pixel range and the channel order that are read from a model's weights."""

import json

import cnnscope
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from skimage import data
from support import ROOT, assert_close, run_program

PHOTO = ROOT / "examples/cat.jpg"
RANGES = {
    "unit": (0, 255),
    "raw": (0, 1),
    "signed": (127.5, 127.5),
    "torch": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}


def training_patches(name):
    """3x3 patches as (patch, colour, row, column), of photographs that are not in the probe."""
    photographs = [data.stereo_motorcycle()[0], data.immunohistochemistry(), data.retina()]
    # These are smooth, and only at this size have edges as strong as those of usual photographs.
    small = np.stack([Image.fromarray(p).resize((20, 20)) for p in photographs]).astype(np.float32)
    small = np.concatenate([small, small[..., ::-1]])
    mean, std = RANGES[name]
    windows = np.lib.stride_tricks.sliding_window_view((small - mean) / std, (3, 3), axis=(1, 2))
    return windows.reshape(-1, 3, 3, 3)


def filters(seed=0, colours=(1, 1, 1)):
    """As in trained networks, most respond to edges and the others to brightness and colour."""
    kernel = np.random.default_rng(seed).normal(size=(32, 3, 3, 3))
    kernel[:24] -= kernel[:24].mean(axis=(2, 3), keepdims=True)
    return kernel * np.reshape(colours, (3, 1, 1))


def folded(name, seed=0, colours=(1, 1, 1)):
    """A convolution with the BatchNormalization of its training data folded in."""
    kernel = filters(seed, colours)
    responses = np.tensordot(training_patches(name), kernel, [(1, 2, 3), (1, 2, 3)])
    shifts = np.random.default_rng(seed).permutation(np.linspace(-2.5, 2.5, 32))
    return {
        "w": kernel / responses.std(0)[:, None, None, None],
        "b": shifts - responses.mean(0) / responses.std(0),
    }


def saved(folder, weights, nodes=None, size=(40, 48), producer="", **metadata):
    graph = helper.make_graph(
        nodes or [helper.make_node("Conv", ["x", "w", "b"], ["y"])],
        "model",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, *size])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(w if w.dtype == np.int64 else w.astype(np.float32), name)
            for name, w in weights.items()
        ],
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, producer_name=producer, opset_imports=opsets)
    helper.set_model_props(model, metadata)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def chosen(path, **options):
    return cnnscope.load(path).run(PHOTO, **options).preprocessing


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", RANGES)
def test_a_folded_normalization_gives_the_range_away(tmp_path, name, seed):
    found = chosen(saved(tmp_path, folded(name, seed)))
    assert (found.name, found.guessed, found.bgr) == (name, True, False)


@pytest.mark.parametrize(("name", "unlikeness"), [*((name, 0) for name in RANGES), ("raw", 2)])
def test_a_normalization_after_an_activation_gives_the_range_away(tmp_path, name, unlikeness):
    kernel = filters()
    seen = np.tensordot(training_patches(name), kernel, [(1, 2, 3), (1, 2, 3)]).clip(0)
    # Other pictures excite other channels.
    seen *= np.exp(np.linspace(-unlikeness, unlikeness, 32))
    weights = {"w": kernel, "g": np.ones(32), "b": np.zeros(32), "m": seen.mean(0)}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"]),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("BatchNormalization", ["r", "g", "b", "m", "v"], ["y"]),
    ]
    found = chosen(saved(tmp_path, weights | {"v": seen.var(0)}, nodes))
    assert (found.name, found.guessed) == (name, True)
    assert "BatchNormalization" in found.reason


def test_pytorchs_convention_goes_before_small_biases_but_not_before_the_scale(tmp_path):
    plain = {"w": filters(), "b": np.zeros(32)}
    imagenet = {"size": (224, 224), "producer": "pytorch"}
    assert chosen(saved(tmp_path, plain, **imagenet)).name == "torch"
    assert chosen(saved(tmp_path, folded("raw"), **imagenet)).name == "raw"
    assert chosen(saved(tmp_path, plain, producer="pytorch")).name == "unit"
    assert chosen(saved(tmp_path, plain, size=(224, 224))).name == "unit"


def test_the_choice_does_not_depend_on_the_size_or_the_threads(tmp_path):
    path = saved(tmp_path, folded("signed"), size=("height", "width"))
    for size, threads in [((3, 3), 1), ((300, 200), 3)]:
        assert chosen(path, size=size, threads=threads).name == "signed"


def test_a_first_layer_that_takes_one_size_only_is_probed_at_that_size(tmp_path):
    nodes = [
        helper.make_node("Reshape", ["x", "shape"], ["r"]),
        helper.make_node("Conv", ["r", "w", "b"], ["y"]),
    ]
    weights = folded("raw") | {"shape": np.array([1, 3, 40, 48])}
    assert chosen(saved(tmp_path, weights, nodes)).name == "raw"


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 1e38])
def test_weights_that_show_nothing_leave_unit(tmp_path, value):
    found = chosen(saved(tmp_path, {"w": np.full((32, 3, 3, 3), value), "b": np.ones(32)}))
    assert (found.name, found.guessed, found.bgr) == ("unit", True, False)


def test_a_layer_that_cannot_run_does_not_hide_the_one_before(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["c"]),
        helper.make_node("Unheard", ["c"], ["y"]),
    ]
    assert chosen(saved(tmp_path, folded("raw"), nodes), layers="c").name == "raw"


def test_filters_that_favour_the_last_colour_get_bgr_with_the_means_in_that_order(tmp_path):
    model = cnnscope.load(saved(tmp_path, folded("torch", colours=(0.7, 1, 1))))
    run = model.run(PHOTO)
    assert (run.preprocessing.name, run.preprocessing.bgr) == ("torch", True)
    assert "BGR is only a guess" in repr(run.preprocessing)
    assert "BGR" not in repr(model.run(PHOTO, rgb=True).preprocessing)
    assert_close(run.inputs[0], model.run(PHOTO, preprocess="torch").inputs[0][:, ::-1], 1e-6)


def test_a_guessed_order_leaves_a_proven_range_certain(tmp_path):
    nodes = [
        helper.make_node("Div", ["x", "white"], ["d"]),
        helper.make_node("Conv", ["d", "w"], ["y"]),
    ]
    weights = {"w": filters(colours=(0.7, 1, 1)), "white": np.array(255.0)}
    found = chosen(saved(tmp_path, weights, nodes))
    assert (found.name, found.guessed, found.bgr, found.order_guessed) == ("raw", False, True, True)


def test_weak_or_overruled_evidence_does_not_give_bgr(tmp_path):
    assert not chosen(saved(tmp_path, folded("unit", colours=(0.93, 1, 1)))).bgr
    blue = folded("unit", colours=(0.7, 1, 1))
    assert not chosen(saved(tmp_path, {name: w[:4] for name, w in blue.items()})).bgr
    assert not chosen(saved(tmp_path, blue, **{"Image.BitmapPixelFormat": "Rgb8"})).bgr
    nodes = [
        helper.make_node("Gather", ["x", "order"], ["swapped"], axis=1),
        helper.make_node("Conv", ["swapped", "w", "b"], ["y"]),
    ]
    assert not chosen(saved(tmp_path, blue | {"order": np.array([2, 1, 0])}, nodes)).bgr


# From each model's authors' code. FSA-Net takes BGR too, which its depthwise start does not show.
@pytest.mark.parametrize(
    ("name", "trained_on", "bgr"),
    [
        ("models/fastestdet.onnx", "unit", True),
        ("models/ultraface_rfb320.onnx", "signed", False),
        ("models/yunet_dynamic.onnx", "raw", True),
        ("zoo/deimv2_atto_detr.onnx", "unit", False),
        ("zoo/fsanet_pose.onnx", "signed", None),
        ("zoo/k2_steering_lambda.h5", "raw", False),
        ("zoo/sci_low_light.onnx", "unit", False),
        ("zoo/yolo26n_int8.onnx", "unit", False),
        ("zoo/yolov5n_fp16.onnx", "unit", False),
        ("zoo/yolov8n_int8.onnx", "unit", False),
        ("zoo/yolox_nano.onnx", "raw", True),
    ],
)
def test_published_models_get_what_they_were_trained_on(shared, name, trained_on, bgr):
    summary = json.loads(run_program("summary", shared / name, "--json", status=None).stdout)
    assert summary["preprocess"] == trained_on
    assert bgr is None or summary["preprocess_details"]["bgr"] == bgr
