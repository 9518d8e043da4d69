"""What a model's outputs mean: boxes, masks, pictures, embeddings and plain values."""

import json
from pathlib import Path

import cnnscope
import numpy as np
import onnx
import pytest
import skimage.data
from onnx_support import noise, runtime_values, saved
from PIL import Image
from small_networks import Builder, detector, residual_classifier, segmenter, transformer
from support import ROOT, assert_close, run_program

CAT = ROOT / "examples/cat.jpg"
DECODED = [
    "yolov5",
    "yolov8",
    "yolov8_unit",
    "yolox",
    "ssd",
    "suppression",
    "end_to_end",
    "rt_detr",
]


def square_picture(family):
    """128 by 64 where the family letterboxes, and its square as x0, y0, x1, y1."""
    is_wide = family.startswith(("yolo", "end"))
    pixels = np.zeros((64 if is_wide else 128, 128, 3), np.uint8)
    pixels[32:64, 64:96] = 255
    return cnnscope.Picture(pixels), (64, 32, 96, 64)


def peak_of(heat):
    return np.unravel_index(heat.argmax(), heat.shape)[::-1]


def lies_in(point, box):
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


@pytest.mark.parametrize("family", DECODED)
def test_each_family_is_decoded_and_explained(family, tmp_path):
    model = cnnscope.load(saved(detector(family), tmp_path))
    picture, square = square_picture(family)
    options = {} if family.startswith(("yolo", "end")) else {"preprocess": "unit"}
    (box,) = model.predict(picture, **options).boxes
    assert (box.index, box.box) == (1, pytest.approx(square, abs=0.01))
    assert box.score == pytest.approx(1 / (1 + np.exp(-3)), abs=1e-3)
    why = model.explain(picture, **options)
    assert (why.method, why.values.shape, why.class_index) == ("hirescam", (1, 4, 4), 1)
    assert lies_in(peak_of(why.heat), square)
    assert "below the threshold" in model.explain(picture, class_index=2, **options).target
    with pytest.raises(cnnscope.UsageError, match="no box 1"):
        model.explain(picture, box=1, **options)


def test_a_dense_head_gives_its_scores_and_their_places(tmp_path):
    path = saved(detector("undecoded"), tmp_path)
    picture, _ = square_picture("undecoded")
    found = cnnscope.load(path).predict(picture, preprocess="unit")
    assert (found.task, found.boxes, found.classes) == ("boxes", [], [])
    assert [(each.index, each.box) for each in found.places] == [(1, (80, 48))]
    assert any("not decoded" in note for note in found.notes)


def test_queries_with_a_class_for_no_object(tmp_path):
    b = Builder()
    nothing = b.op("Mul", b.op("ReduceMean", "x", axes=[1], keepdims=0), 0.0)
    nothing = b.op("ReduceMean", nothing, axes=[1, 2])
    logits = np.tile(np.float32([0, 0, 6]), (1, 10, 1))
    logits[0, 7] = [1, 4, 0]
    boxes = np.tile(np.float32([0.5, 0.25, 0.2, 0.1]), (1, 10, 1))
    outputs = [
        b.op("Add", nothing, logits),
        b.op("Sigmoid", b.op("Add", nothing, np.log(boxes / (1 - boxes)))),
    ]
    model = cnnscope.load(saved(b.model([1, 3, 8, 8], *outputs), tmp_path))
    (box,) = model.predict(
        cnnscope.Picture(np.zeros((100, 200, 3), np.uint8)), labels=["a", "b"]
    ).boxes
    assert (box.label, box.box) == ("b", pytest.approx((80, 20, 120, 30), abs=0.01))
    assert box.score == pytest.approx(np.exp(4) / np.exp([1, 4, 0]).sum(), 1e-5)


def test_the_pictures_size_is_filled_in(tmp_path):
    model = detector("rt_detr")
    graph = model.graph
    graph.input.append(
        onnx.helper.make_tensor_value_info("orig_target_sizes", onnx.TensorProto.FLOAT, [1, 2])
    )
    b = Builder()
    b.stored = dict.fromkeys(range(1000))
    both = b.op("Concat", "orig_target_sizes", "orig_target_sizes", axis=1, name="both")
    b.op("Mul", b.op("Div", graph.output[1].name, 64.0, name="unit"), both, name="scaled")
    graph.node.extend(b.nodes)
    graph.initializer.append(onnx.numpy_helper.from_array(np.float32(64), "k1000"))
    graph.output[1].name = "scaled"
    pixels = np.zeros((64, 256, 3), np.uint8)
    pixels[16:32, 128:192] = 255
    loaded = cnnscope.load(saved(model, tmp_path))
    assert loaded.run(cnnscope.Picture(pixels)).inputs[1].tolist() == [[256, 64]]
    assert loaded.predict(cnnscope.Picture(pixels), preprocess="unit").boxes[0].box == (
        128,
        16,
        192,
        32,
    )


def test_a_mask_and_its_regions(tmp_path):
    model, x = segmenter(), noise((1, 3, 16, 24))
    loaded = cnnscope.load(saved(model, tmp_path))
    want = runtime_values(model, x, ["logits"])["logits"][0].argmax(0)
    found = loaded.predict(x)
    assert found.task == "mask" and (found.mask == want).all()
    assert {each.index: each.probability for each in found.areas} == pytest.approx(
        dict(enumerate(np.bincount(want.ravel()) / want.size))
    )
    for chosen in ({"region": (16, 2, 20, 6)}, {"at": (4, 18)}):
        why = loaded.explain(x, **chosen)
        assert why.method == "hirescam" and why.box and why.png()
        assert (
            why.values[0, :5, 6:].any()
            and not why.values[0, 5:].any()
            and not why.values[0, :, :6].any()
        )


def test_a_mask_leaves_out_the_letterbox(tmp_path):
    loaded = cnnscope.load(saved(segmenter(), tmp_path))
    pixels = np.random.default_rng(0).integers(0, 255, (8, 24, 3), np.uint8)
    found = loaded.predict(cnnscope.Picture(pixels), fit="letterbox")
    assert found.mask.shape == (8, 24)
    assert found.areas[0].probability == pytest.approx((found.mask == found.areas[0].index).mean())
    assert (loaded.predict(cnnscope.Picture(pixels), fit="crop").mask[:, :6] == -1).all()


def test_a_denoiser_is_no_segmenter(tmp_path):
    def task_with(gain):
        b = Builder()
        blur = np.full((1, 1, 3, 3), gain / 9, "f")
        x = b.op("Pad", "x", [0, 0, 1, 1] * 2, mode="edge")
        b.op("Sigmoid", b.op("Conv", x, blur, np.float32([-gain / 2])))
        model = cnnscope.load(saved(b.model([1, 1, 48, 48]), tmp_path))
        return model.predict(CAT, preprocess="unit").task

    assert (task_with(4), task_with(400)) == ("picture", "mask")


def test_an_embedding_has_no_classes_and_is_explained_by_likeness(tmp_path):
    model = transformer(classes=0)
    loaded, x, other = (
        cnnscope.load(saved(model, tmp_path)),
        noise((1, 3, 12, 20)),
        noise((1, 3, 12, 20), 1),
    )
    found = loaded.predict(x)
    assert (found.task, found.classes) == ("embedding", [])
    assert_close(found.values["tokens"], runtime_values(model, x)["tokens"][0])

    def cosine(x):
        a, b = (np.float64(runtime_values(model, each)["tokens"][0, 0]) for each in (x, other))
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    why, step = loaded.explain(x, "gradient", like=other), noise(x.shape, 2) / 300
    assert why.confidence == pytest.approx(cosine(x), abs=1e-5)
    assert 2 * np.vdot(why.values, step) == pytest.approx(cosine(x + step) - cosine(x - step), 0.02)
    assert loaded.explain(x, like=other).layer == "norm1"
    # A mask hides a part of the explained input alone.
    hidden = x.copy()
    hidden[..., :8, :12] = 0
    masked = loaded.explain(x, "gradient", like=other, mask=[(0, 0, 12, 8)])
    assert masked.confidence == pytest.approx(cosine(hidden), abs=1e-5)


def test_a_short_vector_is_plain_values_first(tmp_path):
    b = Builder()
    b.dense(b.op("Flatten", b.op("GlobalAveragePool", b.conv("x", 3, 4))), 4, 3, name="output")
    path = saved(b.model([1, 3, 8, 8]), tmp_path)
    first, second, *_ = run_program("predict", path, CAT).stdout.splitlines()
    assert first.startswith("values of 'output'") and "only a guess" in second
    model = cnnscope.load(path)
    assert model.predict(CAT).task == "values" and model.predict(CAT, task="values").classes == []
    assert (
        model.predict(CAT, task="classes").task
        == model.predict(CAT, labels=["a", "b", "c"]).task
        == "classes"
    )
    with pytest.raises(cnnscope.UsageError, match="no output can be read as mask"):
        model.predict(CAT, task="mask")


def test_a_folder_gives_a_line_for_each_picture(tmp_path):
    path, folder = saved(residual_classifier(), tmp_path), tmp_path / "pictures"
    folder.mkdir()
    for i in range(7):
        Image.open(CAT).rotate(40 * i).save(folder / f"{i}.png")
    (folder / "3.png").write_bytes((folder / "3.png").read_bytes()[:99])
    done = run_program("predict", path, folder, "--json", "-o", tmp_path / "all.png", status=3)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [Path(line["input"]).name for line in lines] == [f"{i}.png" for i in range(7)]
    assert "error" in lines[3] and Image.open(tmp_path / "all.png").height > 600
    alone = cnnscope.load(path).predict(folder / "5.png").classes[0]
    assert (lines[5]["classes"][0]["class"], lines[5]["classes"][0]["probability"]) == (
        alone.index,
        alone.probability,
    )
    run_program("predict", path, folder, "-o", folder / "5.png", status=2)


def overlap(a, b):
    size = np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None).prod()
    return size / (np.subtract(a[2:], a[:2]).prod() + np.subtract(b[2:], b[:2]).prod() - size)


@pytest.mark.parametrize(
    ("name", "animal", "vehicle"),
    [
        ("yolov5n_fp16.onnx", ("dog", 132, 215, 313, 547), ("car", 468, 79, 690, 169)),
        ("yolov8n_int8.onnx", ("dog", 132, 219, 308, 539), ("car", 468, 74, 693, 171)),
        ("yolo26n_int8.onnx", ("dog", 134, 219, 309, 546), ("truck", 463, 72, 686, 169)),
        ("yolox_nano.onnx", ("dog", 133, 207, 325, 542), ("car", 467, 78, 692, 172)),
        ("deimv2_atto_detr.onnx", ("dog", 129, 220, 332, 541), ("car", 465, 78, 692, 168)),
        (
            "ssd_mobilenet_v1_uint8_postprocess.tflite",
            ("cat", 130, 214, 334, 537),
            ("car", 464, 80, 692, 171),
        ),
    ],
)
def test_published_detectors(shared, name, animal, vehicle):
    """The boxes are those of ONNX Runtime and TensorFlow Lite."""
    model, picture = cnnscope.load(shared / "zoo" / name), shared / "zoo/dog_bicycle_truck.jpg"
    boxes = model.predict(picture).boxes
    labels = [box.label for box in boxes]
    assert "bicycle" in labels
    for label, *want in (animal, vehicle):
        assert overlap(boxes[labels.index(label)].box, want) >= 0.85
        assert lies_in(peak_of(model.explain(picture, box=labels.index(label)).heat), want)


@pytest.mark.parametrize("name", ["ultraface_rfb320.onnx", "yunet_dynamic.onnx"])
def test_published_face_detectors(shared, name):
    why = cnnscope.load(shared / "models" / name).explain(
        cnnscope.Picture(skimage.data.astronaut())
    )
    assert lies_in(peak_of(why.heat), (180, 65, 270, 175))
