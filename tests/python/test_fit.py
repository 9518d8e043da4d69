"""How a picture is brought to a model's size, and what the files beside a model state."""

import io
import json

import cnnscope
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx_support import model_of, node, noise, saved
from PIL import Image
from scan_support import save_pictures
from sheet_support import manifest_of
from support import ROOT, run_program

CAT = ROOT / "examples/cat.jpg"
MEAN, STD = [0.4, 0.5, 0.3], [0.2, 0.3, 0.25]
FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}


def copier(folder, size=(None, None), producer="", metadata=None):
    model = model_of([node("Identity", "x")], [1, 3, *size])
    model.producer_name = producer
    helper.set_model_props(model, metadata or {})
    folder.mkdir(exist_ok=True)
    return saved(model, folder)


def classifier(folder, size=(None, None)):
    """Class 0 is the mean brightness, so its Grad-CAM is the picture."""
    nodes = [
        node("Conv", "x k", "conv"),
        node("ReduceMean", "conv", "mean", axes=[2, 3], keepdims=0),
        node("MatMul", "mean w"),
    ]
    stored = {"k": np.ones((1, 3, 1, 1), np.float32), "w": np.float32([[1, 0, -1]])}
    return saved(model_of(nodes, [1, 3, *size], 13, **stored), folder)


def fed_pixels(path, picture, mean=0, std=1, **options):
    """What the model was fed, back on the scale of grey levels."""
    fed = cnnscope.load(path).run(picture, **options).inputs[0][0].transpose(1, 2, 0)
    return (fed * np.float32(std) + np.float32(mean)) * 255


def random_picture(height, width):
    return Image.fromarray(np.uint8(np.clip(128 + 100 * noise((height, width, 3)), 0, 255)))


def assert_levels(got, picture, within=1):
    assert got.shape == np.shape(picture)
    assert np.abs(got - np.asarray(picture)).max() <= within + 1e-2


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["lanczos", "bilinear", "bicubic"]),
    own=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    size=st.tuples(st.integers(1, 60), st.integers(1, 60)),
)
def test_resizing_is_pillows(name, own, size, tmp_path_factory):
    path, picture = copier(tmp_path_factory.mktemp("model")), random_picture(*own)
    got = fed_pixels(path, picture, size=size, resize=f"pillow-{name}", preprocess="unit")
    # Across and then down, as every Pillow up to 12 does it. Later ones may choose the order.
    narrowed = picture.resize((size[1], own[0]), FILTERS[name])
    assert_levels(got, narrowed.resize(size[::-1], FILTERS[name]), 2)


def test_a_pytorch_file_gets_pillows_resizing_and_others_tensorflows(tmp_path):
    for producer, method in [("pytorch", "pillow-bilinear"), ("tf2onnx", "bilinear")]:
        layers = cnnscope.load(copier(tmp_path, (8, 8), producer)).run(CAT)
        assert layers.preprocessing.resize == method
        assert f"stretched to 8x8 ({method})" in layers.notes[0]


def timm(**more):
    own = {"input_size": [3, 20, 20], "mean": MEAN, "std": STD, "interpolation": "bicubic"}
    return {"config.json": {"pretrained_cfg": own | {"crop_pct": 0.8} | more}}


def processor(kind, **more):
    own = {"image_processor_type": kind, "image_mean": MEAN, "image_std": STD}
    return {"preprocessor_config.json": own | more}


# For a picture 50 high and 79 wide: the width and height that it is scaled to, and what is cut out.
@pytest.mark.parametrize(
    ("files", "scaled", "box", "method"),
    [
        (timm(), (39, 25), (10, 2, 30, 22), "bicubic"),
        (timm(crop_mode="squash"), (25, 25), (2, 2, 22, 22), "bicubic"),
        (processor("ViTFeatureExtractor", size=20), (20, 20), None, "bilinear"),
        (
            processor("ConvNextImageProcessor", size=20, crop_pct=0.8),
            (39, 25),
            (9, 2, 29, 22),
            "bicubic",
        ),
        (
            processor("DeiTImageProcessor", size=24, crop_size=20),
            (24, 24),
            (2, 2, 22, 22),
            "bicubic",
        ),
        (
            processor(
                "BitImageProcessor",
                size={"shortest_edge": 24},
                crop_size={"height": 20, "width": 22},
            ),
            (37, 24),
            (7, 2, 29, 22),
            "bicubic",
        ),
        (
            processor("DetrImageProcessor", size={"shortest_edge": 20, "longest_edge": 99}),
            (31, 20),
            None,
            "bilinear",
        ),
        (processor("DetrFeatureExtractor", size=20, max_size=25), (25, 16), None, "bilinear"),
    ],
)
@pytest.mark.parametrize("below", ["", "onnx"])
def test_stated_inputs(files, scaled, box, method, below, tmp_path):
    for name, contents in files.items():
        (tmp_path / name).write_text(json.dumps(contents), encoding="utf-8-sig")
    picture = random_picture(50, 79)
    got = fed_pixels(copier(tmp_path / below), picture, MEAN, STD)
    assert_levels(got, picture.resize(scaled, FILTERS[method]).crop(box))


def test_keys_that_are_left_out_take_their_class_defaults(tmp_path):
    config = {"image_processor_type": "MobileViTImageProcessor", "size": 10, "crop_size": 8}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    chosen = cnnscope.load(copier(tmp_path)).run(CAT).preprocessing
    assert (chosen.name, chosen.bgr, chosen.fit, chosen.guessed) == ("unit", True, "crop", False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps(timm()["config.json"]), "describes another input"),
        ('{"pretrained_cfg": {"input_size": [3, 8', "cannot be read"),
        (json.dumps(timm(std=[0, 0, 0])["config.json"]), "cannot be read"),
        (json.dumps(timm(crop_pct=0)["config.json"]), "cannot be read"),
        ('{"pretrained_cfg": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_a_file_that_is_not_used_is_named(text, words, tmp_path):
    (tmp_path / "config.json").write_text(text)
    done = run_program("dump", copier(tmp_path, (8, 8)), CAT, "-o", tmp_path / "a.npz")
    assert "config.json is not used" in done.stderr
    assert words in done.stderr
    assert "stretched to 8x8" in done.stderr


def test_ultralytics_letterbox(tmp_path):
    metadata = {"stride": "32", "names": "{0: 'cat'}", "imgsz": "[32, 32]", "task": "detect"}
    picture = Image.new("RGB", (64, 30), (10, 200, 30))
    want = np.full((32, 32, 3), 114)
    want[8:23] = 10, 200, 30
    assert_levels(fed_pixels(copier(tmp_path, metadata=metadata), picture), want, 0)


def test_options_override_what_is_stated(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(timm()["config.json"]))
    path, picture = copier(tmp_path), random_picture(50, 79)
    released = {"preprocess": "unit", "fit": "stretch", "resize": "bilinear", "size": (50, 79)}
    assert_levels(fed_pixels(path, picture, **released), picture, 0)
    got = fed_pixels(path, picture, MEAN, STD, crop_fraction=0.4)
    assert_levels(got, picture.crop((30, 15, 50, 35)), 0)
    for wrong in [{"fit": "squeeze"}, {"crop_fraction": 2}, {"rgb": True, "bgr": True}]:
        with pytest.raises(cnnscope.UsageError):
            fed_pixels(path, picture, **wrong)


@pytest.mark.parametrize(
    "config",
    [
        {"id2label": {"0": "tabby", "1": "b", "2": "c"}},
        {
            "pretrained_cfg": {},
            "label_names": ["n1", "n2", "n3"],
            "label_descriptions": {"n1": "tabby"},
        },
    ],
)
def test_class_names_beside_the_model(config, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    done = run_program(
        "maps", classifier(tmp_path), CAT, "-o", tmp_path / "out", "--preprocess", "unit"
    )
    assert "tabby (class 0)" in done.stdout
    assert manifest_of(tmp_path / "out")["preprocess_details"]["fit"] == "stretch"


def test_a_classifier_with_an_open_size_gets_the_usual_one(tmp_path):
    model = cnnscope.load(classifier(tmp_path))
    assert model.run(CAT).inputs[0].shape == (1, 3, 224, 224)
    assert model.run([CAT, CAT]).inputs[0].shape == (2, 3, 224, 224)
    assert model.run(random_picture(32, 40)).inputs[0].shape == (1, 3, 32, 40)
    assert (
        cnnscope.load(copier(tmp_path)).run(CAT).inputs[0].shape[2:] == Image.open(CAT).size[::-1]
    )


def test_inception_gets_its_own_usual_size_in_every_command(tmp_path):
    nodes = [
        node("Conv", "x k", "mixed0"),
        node("ReduceMean", "mixed0", "mixed1", axes=[2, 3], keepdims=0),
        node("Softmax", "mixed1"),
    ]
    model = cnnscope.load(
        saved(model_of(nodes, [1, 3, None, None], 13, k=noise((4, 3, 1, 1))), tmp_path)
    )
    assert model.run(CAT).inputs[0].shape[2:] == model.scan([CAT]).size == (299, 299)
    assert model.summary().layers["mixed0"]["shape"][2:] == [299, 299]


@pytest.mark.parametrize("fit", [{"fit": "stretch"}, {"fit": "letterbox"}, {"crop_fraction": 0.8}])
def test_heat_goes_back_through_the_fit(fit, tmp_path):
    pixels = np.zeros((80, 160, 3), np.uint8)
    pixels[16:24, 96:104] = 255
    model = cnnscope.load(classifier(tmp_path, (40, 40)))
    explanation = model.explain(cnnscope.Picture(pixels), preprocess="unit", **fit)
    assert explanation.heat.shape == pixels.shape[:2]
    warm = np.argwhere(explanation.heat > 0.3)
    assert np.abs(warm.mean(0) - [19.5, 99.5]).max() < 1


def test_a_guess_shows_in_pythons_explanation_and_its_figure(tmp_path):
    model = cnnscope.load(classifier(tmp_path, (8, 8)))
    guessed, told = (model.explain(CAT, preprocess=p, task="classes") for p in ("auto", "unit"))
    assert "guess" in repr(guessed)
    assert "guess" not in repr(told)
    headings = [np.asarray(Image.open(io.BytesIO(each.png())))[:90] for each in (guessed, told)]
    assert (headings[0] < 200).sum() > (headings[1] < 200).sum()


def test_a_scan_resumes_under_the_preprocessing_that_it_recorded(tmp_path):
    path, pictures = classifier(tmp_path), save_pictures(tmp_path / "pictures", each=2)
    options = ["--preprocess", "signed", "--crop-fraction", "0.9", "--size", "12x12"]
    run_program("scan", path, pictures, "-o", tmp_path / "whole", *options)
    run_program("scan", path, pictures, "-o", tmp_path / "resumed", "--part", "1/2", *options)
    (tmp_path / "config.json").write_text(json.dumps(timm()["config.json"]))
    assert (
        "resuming: 3 of 7" in run_program("scan", path, pictures, "-o", tmp_path / "resumed").stderr
    )
    whole, resumed = ((tmp_path / name / "top.csv").read_text() for name in ("whole", "resumed"))
    assert whole == resumed
