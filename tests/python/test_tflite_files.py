"""Whole TensorFlow Lite files: their inputs, metadata, gradients and damage, and published ones."""

import contextlib
import json
import re

import cnnscope
import flatbuffers
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from PIL import Image
from support import ROOT, assert_close, run_program
from tflite_support import Sketch, assert_matches, converted, noise, schema

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CAT = ROOT / "examples/cat.jpg"
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


def table(builder, **fields):
    """Each field is named by its number, as in _2, and is a byte if it is a bytes object."""
    builder.StartObject(8)
    for name, value in fields.items():
        if isinstance(value, bytes):
            builder.PrependUint8Slot(int(name[1:]), value[0], 0)
        else:
            builder.PrependUOffsetTRelativeSlot(int(name[1:]), value, 0)
    return builder.EndObject()


def classifier(*kind, mean=None, std=None, label_files=(), **steps):
    """The mean of each colour, with the metadata that TensorFlow Lite Support would write."""
    sketch, b = Sketch(), flatbuffers.Builder()
    x = sketch.add("DEQUANTIZE", [sketch.input((1, 8, 8, 3), *kind, **steps)])
    means = sketch.add("MEAN", [*x, sketch.constant(np.int32([1, 2]))])
    sketch.add("SOFTMAX", means, 1, "Softmax", beta=1)

    def listed(*tables):
        b.StartVector(4, len(tables), 4)
        for each in reversed(tables):
            b.PrependUOffsetTRelative(each)
        return b.EndVector()

    ranges = [b.CreateNumpyVector(np.float32(values)) for values in (mean, std) if values]
    units = [table(b, _0=b"\1", _1=table(b, _0=ranges[0], _1=ranges[1]))] if ranges else []
    files = [
        table(b, _0=b.CreateString(name), _2=b"\2", _3=b.CreateString(locale))
        for name, locale in label_files
    ]
    facts = table(b, _2=listed(table(b, _4=listed(*units))), _3=listed(table(b, _6=listed(*files))))
    b.Finish(table(b, _3=listed(facts)), b"M001")
    entry = schema.MetadataT()
    entry.name, entry.buffer = "TFLITE_METADATA", sketch.buffer(bytes(b.Output()))
    sketch.model.metadata = [entry]
    return sketch


def class_of_blue(folder):
    Image.new("RGB", (8, 8), "blue").save(folder / "blue.png")
    done = run_program("maps", folder / "model.tflite", folder / "blue.png", "-o", folder / "maps")
    return re.search(r"%\s+(.+) \(class 2\)", done.stdout)[1]


def test_the_stated_range(tmp_path):
    for mean, std in [([0], [1]), ([10, 20, 30], [50, 60, 70])]:
        got = classifier(mean=mean, std=std).load(tmp_path).run(PIXELS)
        assert_close(got["t1"][0], (PIXELS - np.float32(mean)) / std)
        assert "metadata says so" in got.notes[0]


@pytest.mark.parametrize(
    ("dtype", "scale", "zero", "stated"),
    [
        ("uint8", 1 / 128, 128, {"mean": [127.5], "std": [127.5]}),
        ("uint8", 1 / 128, 128, {"mean": [0], "std": [1]}),
        ("uint8", 1 / 255, 0, {}),
        ("int8", 1 / 127.5, -1, {}),
        ("int8", 0.0127, -95, {}),
    ],
)
def test_a_quantised_input_takes_the_bytes(dtype, scale, zero, stated, tmp_path):
    model = classifier(dtype, scale=scale, zero=zero, **stated).load(tmp_path)
    real = (PIXELS.astype("f") + np.iinfo(dtype).min - zero) * scale
    assert_close(model.run(PIXELS)["t1"][0], real, 1e-6)
    assert_close(model.run(real + scale / 3)["t1"][0], real, 1e-6)


def test_an_input_that_was_calibrated_on_another_range_gets_that(tmp_path):
    got = classifier("int8", scale=4.758 / 255, zero=-14).load(tmp_path).run(PIXELS)
    assert got.preprocessing.name == "torch"


@pytest.mark.parametrize(("form", "rescales"), [("int8", True), ("16x8", True), ("int8", False)])
def test_the_range_after_calibration_on_dull_pictures(form, rescales, tmp_path):
    first = [keras.layers.Rescaling(1 / 127.5, -1)] if rescales else []
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), *first, keras.layers.Conv2D(4, 3, padding="same")]
    )
    (tmp_path / "dull.tflite").write_bytes(converted(model, [PIXELS[None] * np.float32(0.7)], form))
    chosen = cnnscope.load(tmp_path / "dull.tflite").run(PIXELS).preprocessing
    assert (chosen.name, chosen.guessed) == ("raw", not rescales)


def test_labels_in_the_appended_zip(tmp_path):
    sketch = classifier(mean=[0], std=[255], label_files=[("ids.txt", ""), ("names.txt", "en")])

    sketch.load(tmp_path, {"ids.txt": "/m/1\n/m/2\n/m/3", "names.txt": "poppy\r\n\r\nbluebell\r\n"})
    assert class_of_blue(tmp_path) == "bluebell"


@pytest.mark.parametrize(("name", "write"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_metadata(name, write, tmp_path):
    entries = {"author": "Ultralytics", "stride": 32, "task": "detect", "imgsz": [8, 8]}
    entries |= {"end2end": False, "names": {0: "red", 1: "green", 2: "robin's egg"}}
    sketch = classifier(label_files=[(name, "")])
    got = sketch.load(tmp_path, {name: write(entries)}).run(CAT)
    assert got.preprocessing.name == "unit" and "letterbox" in got.notes[0]
    assert class_of_blue(tmp_path) == "robin's egg"


def test_mediapipe_starts_from_an_empty_mask(tmp_path):
    sketch, fields = Sketch(), np.int32([2, 1, 1, 1, 1, 0]).tobytes()
    sketch.add("MaxPoolingWithArgmax2D", [sketch.input((1, 8, 8, 4))], 2, fields)
    right = np.dstack([PIXELS / 255, np.zeros((8, 8))])
    assert_close(sketch.load(tmp_path).run(cnnscope.Picture(PIXELS))["t1"][0], right)


def test_weights_after_the_flatbuffer(tmp_path):
    sketch, weights = Sketch(), noise(5)
    sketch.add("ADD", [sketch.input((1, 5)), sketch.constant(weights)])
    stored = sketch.model.buffers[-1]
    stored.data, stored.offset, stored.size = None, 1024, weights.nbytes
    (tmp_path / "large.tflite").write_bytes(bytes(sketch).ljust(1024, b"\0") + weights.tobytes())
    assert_close(cnnscope.load(tmp_path / "large.tflite").run(weights)["t2"][0], 2 * weights)
    with pytest.raises(cnnscope.Error, match=r"model\.tflite: .*cut short"):
        sketch.load(tmp_path)


def test_calls_of_subgraphs(tmp_path):
    inner, sketch = Sketch(), Sketch()
    sketch.model.operatorCodes = inner.model.operatorCodes
    inner.add("NEG", [inner.input((1, 5))])
    sketch.model.subgraphs.append(inner.graph)
    x = sketch.add("STABLEHLO_COMPOSITE", [sketch.input((1, 5))])
    call = sketch.graph.operators[0]
    call.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    call.builtinOptions2 = schema.StableHLOCompositeOptionsT()
    call.builtinOptions2.decompositionSubgraphIndex = 1
    sketch.add("IF", [sketch.constant(np.array(False)), *x], 1, "If", elseSubgraphIndex=1)
    first, second = sketch.load(tmp_path).run(noise(1, 5)).values()
    assert (first == -noise(1, 5)).all() and (second == noise(1, 5)).all()
    inner.graph.operators[0] = call
    with pytest.raises(cnnscope.Error, match="nested past the limit"):
        sketch.load(tmp_path).run(noise(1, 5))


def test_what_cannot_run_is_skipped_or_replaced(tmp_path):
    sketch, x = Sketch(), noise(1, 4, 4, 2)
    y = sketch.add("ABS", [sketch.input(x.shape)])
    sketch.add("edgetpu-custom-op", y, 1, b"\1")
    sketch.add("WHERE", y)
    sketch.add("ADD", [*y, sketch.constant(np.complex64([1]))])
    sketch.add("NEG", sketch.add("Mine", y, 1, b"\1"))
    got = sketch.load(tmp_path).run(x)
    assert list(got) == ["t1"]
    causes = ["given to its compiler", "(WHERE) is an operator", "complex", "replace=", "'t6'"]
    assert all(part in cause for part, cause in zip(causes, got.skipped.values(), strict=True))
    replaced = sketch.load(tmp_path, replace={"t6": "Rescaling(2)"}).run(x)
    assert_close(replaced["t7"], -2 * np.abs(x))


def test_an_option_that_is_not_known_is_not_ignored(tmp_path):
    sketch = Sketch()
    sketch.add("ABS", [sketch.input((1, 5))])
    sketch.add("SOFTMAX", [0], 1, "LocalResponseNormalization", bias=1.0)
    sketch.graph.operators[1].builtinOptionsType = schema.BuiltinOptions.SoftmaxOptions
    assert "too new" in sketch.load(tmp_path).run(noise(1, 5)).skipped["t2"]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """A folder with a Keras model and its conversions."""
    keras.utils.set_random_seed(1)
    layers, folder = keras.layers, tmp_path_factory.mktemp("converted")
    x = keras.Input((32, 32, 3))
    y = layers.ReLU(6, name="stem_relu")(layers.BatchNormalization()(layers.Conv2D(16, 3, 2)(x)))
    z = layers.DepthwiseConv2D(3, padding="same", activation="relu", name="depthwise")(y)
    y = layers.Add(name="sum")([y, layers.Conv2D(16, 1, name="project")(z)])
    y = layers.Conv2D(24, 3, activation="relu", name="last")(layers.MaxPooling2D(name="pool")(y))
    y = layers.Dense(5, name="logits")(layers.GlobalAveragePooling2D(name="mean")(y))
    model = keras.Model(x, layers.Softmax(name="softmax")(y), name="net")
    model.set_weights(
        [
            w if w.ndim > 1 else w + noise(len(w), seed=i) / 9
            for i, w in enumerate(model.get_weights())
        ]
    )
    model.save(folder / "net.h5")
    picture = cnnscope.load(folder / "net.h5").run(CAT, preprocess="signed").inputs
    for form in ("float", "dynamic", "int8"):
        contents = converted(model, picture, form, tf.uint8 if form == "int8" else None)
        (folder / f"{form}.tflite").write_bytes(contents)
    np.save(folder / "input.npy", picture[0])
    return folder


@pytest.mark.parametrize(("form", "least"), [("float", 0.9999), ("dynamic", 0.98), ("int8", 0.9)])
def test_gradients_pass_the_quantisers(network, form, least):
    x = np.load(network / "input.npy")
    for method in ("gradcam", "gradient", "guided"):
        a, b = (
            np.ravel(cnnscope.load(network / name).explain(x, method=method, class_index=2).values)
            for name in ("net.h5", f"{form}.tflite")
        )
        assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > least, method


@pytest.mark.parametrize("form", ["float", "dynamic", "int8"])
def test_diff_pairs_a_keras_model_with_its_conversion(network, form):
    files = [network / name for name in ("net.h5", f"{form}.tflite", "input.npy")]
    pairs = json.loads(run_program("diff", *files, "--json", status=None).stdout)["pairs"]

    names = [
        "stem_relu",
        "depthwise",
        "project",
        "sum",
        "pool",
        "last",
        "mean",
        "logits",
        "softmax",
    ]
    assert [pair["a"] for pair in pairs] == names
    assert all(f"/{pair['a']}/" in pair["b"] for pair in pairs[:-1])
    assert max(pair["error"] for pair in pairs) < (1e-5 if form == "float" else 0.05)


def test_diff_leaves_out_what_the_converter_folded(tmp_path):
    keras.utils.set_random_seed(0)
    layers, example = keras.layers, [np.abs(noise(1, 16, 16, 3)) * 80]
    norm = layers.BatchNormalization(beta_initializer="ones", gamma_initializer="normal")
    steps = [layers.Rescaling(1 / 255), layers.Conv2D(8, 3, name="conv")]
    steps += [layers.MaxPooling2D(name="pool"), norm, layers.ReLU(name="relu")]
    model = keras.Sequential([keras.Input((16, 16, 3)), *steps, layers.Conv2D(4, 3, name="last")])
    (tmp_path / "b.tflite").write_bytes(converted(model, example, "int8"))
    # An early fault keeps every later pair's error high.
    steps[1].bias.assign_add(np.full(8, 9, "f"))
    model.save(tmp_path / "a.h5")
    np.save(tmp_path / "x.npy", example[0])
    done = run_program("diff", "a.h5", "b.tflite", "x.npy", "--json", status=None, cwd=tmp_path)
    pairs = json.loads(done.stdout)["pairs"]
    assert [pair["a"] for pair in pairs] == ["conv", "pool", "relu", "last"]


def test_a_quantised_relu_of_its_own_guides_gradients(tmp_path):
    sketch, x = Sketch(), np.float32([[1, 2, -1]])
    given = sketch.input(x.shape, "int8", scale=0.1)
    y = sketch.add("RELU", [given], [sketch.tensor(dtype="int8", scale=0.05, zero=-128)])
    weights = sketch.constant(np.float32([[2, -3, 4]]))
    sketch.add("FULLY_CONNECTED", [*sketch.add("DEQUANTIZE", y), weights])
    guided = sketch.load(tmp_path).explain(x, method="guided", layer="t4", channel=0)
    assert_close(np.ravel(guided.values), [2, 0, 0])


def test_a_dynamic_range_leaves_receptive_fields_as_they_are(network):
    plain, dynamic = (
        json.loads(run_program("summary", network / f"{form}.tflite", "--json").stdout)["layers"]
        for form in ("float", "dynamic")
    )
    assert [layer["receptive_field"] for layer in dynamic] == [
        layer["receptive_field"] for layer in plain
    ]


def test_a_batch_gives_each_item_its_own_result(network):
    model, x = cnnscope.load(network / "dynamic.tflite"), np.load(network / "input.npy")
    both = model.run(np.concatenate([x, x / 9]))
    for name, alone in model.run(x / 9).items():
        assert_close(both[name][1:], alone, 1e-2, name)


def test_damaged_files_are_refused_or_run(network, tmp_path):
    contents = (network / "int8.tflite").read_bytes()
    path, random = tmp_path / "damaged.tflite", np.random.default_rng(0)
    for length in (8, 100, len(contents) // 2):
        path.write_bytes(contents[:length])
        with pytest.raises(cnnscope.Error, match=r"damaged\.tflite: .*cut short"):
            cnnscope.load(path)
    for _ in range(300):
        changed = np.frombuffer(contents, np.uint8).copy()
        changed[random.integers(0, len(changed), 3)] = random.integers(0, 256, 3)
        path.write_bytes(changed)
        with contextlib.suppress(cnnscope.Error):
            cnnscope.load(path).run(np.load(network / "input.npy"))


@pytest.mark.parametrize(
    "name",
    [
        "blazeface_full_sparse",
        "deeplabv3_dm05_uint8",
        "mobilenet_v1_025_float_metadata",
        "mobilenet_v1_025_uint8_metadata",
        "movenet_lightning_int8",
        "resnet8_float",
        "ssd_mobilenet_v1_uint8_postprocess",
        "yolox_nano_dynamic_range",
    ],
)
def test_published_files_match_the_interpreter(shared, name, tmp_path):
    path = shared / "zoo" / f"{name}.tflite"
    inputs = cnnscope.load(path).run(shared / "zoo/dog_bicycle_truck.jpg").inputs
    assert_matches(path.read_bytes(), inputs, tmp_path)


@pytest.mark.parametrize("name", ["hair_segmentation_unpooling", "person_detect_int8"])
def test_published_files_that_the_interpreter_refuses(shared, name):
    got = cnnscope.load(shared / "zoo" / f"{name}.tflite").run(CAT)
    assert not got.skipped and all(np.isfinite(values).all() for values in got.values())


def test_the_published_detector_finds_its_boxes(shared):
    files = [
        shared / "zoo/ssd_mobilenet_v1_uint8_postprocess.tflite",
        shared / "zoo/dog_bicycle_truck.jpg",
    ]
    boxes = json.loads(run_program("predict", *files, "--json").stdout)["boxes"][:4]
    # The dog scores alike as a cat.
    for labels, right in [("cat dog", [130, 214, 334, 537]), ("car", [464, 80, 692, 171])]:
        assert any(
            b["label"] in labels.split() and np.abs(np.subtract(b["box"], right)).max() < 10
            for b in boxes
        )


def test_grad_cam_on_the_published_uint8_classifier_is_that_on_its_float_twin(shared):
    a, b = (
        cnnscope.load(shared / f"zoo/mobilenet_v1_025_{form}_metadata.tflite")
        .explain(CAT, method="gradcam", class_index="tabby")
        .values.ravel()
        for form in ("float", "uint8")
    )
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.95
