"""The maps command: its files, its predictions, and what it does to a folder."""

import json
import resource
import shutil
import signal
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
from keras_support import entry
from PIL import Image
from sheet_support import (
    assert_levels,
    files_in,
    identity_model,
    manifest_of,
    side_by_side,
    standardised,
    write_model,
)
from support import ROOT, run_program

CAT = ROOT / "examples" / "cat.jpg"
LOGITS = np.array([0.5, 3, -1], np.float32)


def classifier(path, activation="softmax", logits=LOGITS, before=()):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 4)).astype(np.float32)
    kernel[..., 2] = 0
    return write_model(
        path,
        (20, 24, 3),
        entry("Conv2D", "conv", filters=4, kernel_size=[3, 3], use_bias=False),
        *before,
        entry("MaxPooling2D", "pool", pool_size=[2, 2]),
        entry("GlobalAveragePooling2D", "mean"),
        entry("Dense", "scores", units=len(logits), activation=activation),
        weights={
            "conv": {"kernel": kernel},
            "scores": {"kernel": np.zeros((4, len(logits)), np.float32), "bias": logits},
        },
    )


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.h5")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "made" / "maps"


def test_a_sheet_for_every_layer(model, out):
    done = run_program("maps", model, CAT, "-o", out)
    manifest = manifest_of(out)
    files = [layer["file"] for layer in manifest["layers"]]
    assert [layer["name"] for layer in manifest["layers"]] == ["conv", "pool", "mean", "scores"]
    assert sorted(files_in(out)) == [*files, "index.html", "manifest.json"]
    assert manifest["preprocess"] == "unit"
    assert "preprocessing" in done.stderr
    first = manifest["layers"][0]
    assert (first["shape"], first["dead"], first["dead_channels"]) == ([1, 18, 22, 4], 1, [2])


def test_bare_strips_are_the_formula_on_a_trained_model(shared, tmp_path, out):
    job = shared / "models" / "tfk_resnet8_cifar.h5", CAT
    done = run_program("maps", *job, "-o", out, "--bare", "--layout", "strip")
    run_program("dump", *job, "-o", tmp_path / "values.npz")
    values = {k: v[0] for k, v in np.load(tmp_path / "values.npz").items() if v.ndim == 4}
    assert done.stdout == ""
    assert {layer["name"] for layer in manifest_of(out)["layers"]} == set(values)
    for layer in manifest_of(out)["layers"]:
        with np.errstate(invalid="ignore"):
            want = np.nan_to_num(standardised(values[layer["name"]]), nan=128)
        assert_levels(Image.open(out / layer["file"]), side_by_side(want))


@pytest.mark.parametrize(
    ("activation", "logits", "want"),
    [
        ("softmax", LOGITS, np.exp(LOGITS) / np.exp(LOGITS).sum()),
        ("linear", LOGITS, np.exp(LOGITS) / np.exp(LOGITS).sum()),
        ("sigmoid", LOGITS, 1 / (1 + np.exp(-LOGITS))),
        ("sigmoid", LOGITS[:1], 1 / (1 + np.exp([0.5, -0.5]))),
        ("linear", LOGITS[:1], []),
        ("tanh", LOGITS, []),
    ],
)
def test_predictions(tmp_path, out, activation, logits, want):
    done = run_program("maps", classifier(tmp_path / "m.h5", activation, logits), CAT, "-o", out)
    predictions = manifest_of(out)["predictions"]
    assert [each["class"] for each in predictions] == list(np.argsort(want)[::-1])
    assert [each["probability"] for each in predictions] == pytest.approx(sorted(want)[::-1], 1e-5)
    assert all(f"{100 * chance:.1f}%" in done.stdout for chance in want)


@pytest.mark.parametrize(
    ("activation", "loss", "predicts"),
    [
        ("linear", "mse", False),
        ("sigmoid", {"scores": "mean_absolute_error"}, False),
        ("linear", [{"class_name": "Huber", "config": {"delta": 1}}], False),
        ("linear", {"class_name": "function", "config": "mean_squared_error"}, False),
        ("softmax", "mse", True),
        ("linear", {"class_name": "CategoricalCrossentropy", "config": {"from_logits": 1}}, True),
        ("linear", "my_own_loss", True),
    ],
)
def test_a_regressor_is_known_by_its_loss(tmp_path, out, activation, loss, predicts):
    model = classifier(tmp_path / "m.h5", activation)
    with h5py.File(model, "a") as file:
        file.attrs["training_config"] = json.dumps({"loss": loss})
    assert bool(run_program("maps", model, CAT, "-o", out).stdout) == predicts
    notes = run_program("explain", model, CAT, "-o", tmp_path / "cam.png")
    assert ("target: class" in notes.stdout + notes.stderr) == predicts
    (tmp_path / "names").write_text("a\nb\nc")
    assert run_program("maps", model, CAT, "-o", out, "--labels", tmp_path / "names").stdout


@pytest.mark.parametrize(
    ("name", "predicts"), [("BBox", False), ("box_scores", True), ("features/out", True)]
)
def test_a_regressor_is_known_by_its_name(tmp_path, out, name, predicts):
    model = write_model(tmp_path / "m.h5", (1, 1, 3), entry("Flatten", name))
    assert bool(run_program("maps", model, CAT, "-o", out).stdout) == predicts
    notes = run_program("explain", model, CAT, "--method", "gradient", "-o", tmp_path / "why.png")
    assert ("target: class" in notes.stdout + notes.stderr) == predicts


def test_summary_and_manifest_describe_preprocessing_alike(model, out):
    run_program("maps", model, CAT, "-o", out, "--preprocess", "torch")
    summary = json.loads(run_program("summary", model, "--json", "--preprocess", "torch").stdout)
    assert summary["preprocess_details"] == manifest_of(out)["preprocess_details"]
    assert summary["preprocess_details"]["mean"] == pytest.approx([123.675, 116.28, 103.53])


NAMES = ["dog", "tabby, tabby cat", "potter's wheel"]
LABEL_FILES = [
    "\n".join(NAMES),
    "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n",
    "".join(f"{i} {name}\n" for i, name in enumerate(NAMES)),
    "".join(f"{i}: {name}\n" for i, name in enumerate(NAMES, 1)),
    "id,name\n" + "".join(f'{i},"{name}"\n' for i, name in enumerate(NAMES)),
    "".join(f"n0144076{i} {name}\n" for i, name in enumerate(NAMES)),
    "".join(f"{NAMES[i]},{i}\n" for i in (2, 0, 1)),
    "Classes;\n;\nname;id\n" + "".join(f"{name};{i}.0\n;\n" for i, name in enumerate(NAMES)),
    json.dumps(NAMES),
    json.dumps({i: [f"n{i}", name] for i, name in enumerate(NAMES)}),
    json.dumps({name: i for i, name in enumerate(NAMES)}, indent=2),
    json.dumps({"depth": 1.5, "id2label": dict(enumerate(NAMES)), "flag": None}),
    repr(dict(enumerate(NAMES))),
]


@pytest.mark.parametrize("text", LABEL_FILES)
def test_labels(tmp_path, model, out, text):
    (tmp_path / "labels").write_text(text, newline="")
    done = run_program("maps", model, CAT, "-o", out, "--labels", tmp_path / "labels")
    assert {p["class"]: p["label"] for p in manifest_of(out)["predictions"]} == dict(
        enumerate(NAMES)
    )
    assert NAMES[1] in done.stdout.splitlines()[1]


@pytest.mark.parametrize(
    "text",
    [
        "a\nb",
        '["a", "b',
        '{"0": "a", "2": "b", "3": "c"}',
        " ",
        "a\0",
        "id,name,seen\n0,a,x\n1,b,x\n2,c,x",
    ],
)
def test_labels_that_do_not_fit(tmp_path, model, out, text):
    (tmp_path / "labels").write_text(text)
    done = run_program("maps", model, CAT, "-o", out, "--labels", tmp_path / "labels", status=1)
    assert done.stderr.startswith(f"cnnscope: {tmp_path / 'labels'}: ")
    assert not out.parent.exists()


def test_names_stay_text(tmp_path, out):
    names = ["<script>alert(1)</script>", "../../x", "a/b", "a_b", '"é猫\x1b[2J', "n" * 900]
    run_program("maps", identity_model(tmp_path / "m.h5", (8, 8, 3), names), CAT, "-o", out)
    layers = manifest_of(out)["layers"]
    assert [layer["name"] for layer in layers] == names
    assert sorted(path.name for path in out.glob("*.png")) == [layer["file"] for layer in layers]
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((out / "index.html").read_text())
    assert "script" not in dict(tags)
    answer, *sheets = (each["src"] for tag, each in tags if tag == "img")
    assert answer.startswith("data:image/png") and sheets == [each["file"] for each in layers]


def test_the_first_layer_that_overflows_is_named(tmp_path, out):
    growth = [entry("Rescaling", name, scale=1e30) for name in ("large", "too_large")]
    done = run_program("maps", classifier(tmp_path / "m.h5", before=growth), CAT, "-o", out)
    assert manifest_of(out)["first_non_finite"] == "too_large"
    assert "'too_large'" in done.stderr
    assert done.stdout == ""


def test_layers_before_an_unknown_one_are_drawn(tmp_path, out):
    model = classifier(tmp_path / "m.h5", before=[entry("Mystery", "odd")])
    assert "'odd'" in run_program("maps", model, CAT, "-o", out, status=3).stderr
    manifest = manifest_of(out)
    assert [layer["name"] for layer in manifest["layers"]] == ["conv"]
    assert [layer["name"] for layer in manifest["skipped"]] == ["odd", "pool", "mean", "scores"]


def test_thinner_layers_show_their_nearest_slice(tmp_path, out):
    layers = entry("Dropout", "full", rate=0.5), entry("MaxPooling3D", "half", pool_size=[2, 2, 2])
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(8, 6, 6, 2)))
    job = "maps", write_model(tmp_path / "m.h5", (8, 6, 6, 2), *layers), tmp_path / "x.npy"
    run_program(*job, "-o", out, "--slice", 8, status=2)
    assert not out.parent.exists()
    run_program(*job, "-o", out, "--slice", 6)
    assert [layer["slice"] for layer in manifest_of(out)["layers"]] == [6, 3]


def test_a_rerun_removes_only_its_own_sheets(model, out):
    run_program("maps", model, CAT, "-o", out)
    shutil.copy(out / "000_conv.png", out / "009_copy.png")
    Image.open(out / "002_mean.png").convert("RGB").save(out / "002_mean.png")
    (out / "notes.txt").write_text("mine")
    run_program("maps", model, out / "001_pool.png", "-o", out, "--layers", "conv")
    kept = {"001_pool.png", "002_mean.png", "009_copy.png", "notes.txt"}
    assert set(files_in(out)) == {"000_conv.png", "index.html", "manifest.json", *kept}
    before = files_in(out)
    assert "inputs" in run_program("maps", model, out / "000_conv.png", "-o", out, status=2).stderr
    assert files_in(out) == before


@pytest.mark.parametrize("name", ["index.html", "manifest.json", "001_pool.png"])
def test_another_file_is_never_replaced(model, out, name):
    out.mkdir(parents=True)
    (out / name).write_text("mine")
    assert name in run_program("maps", model, CAT, "-o", out, status=2).stderr
    assert files_in(out) == {name: b"mine"}


def test_a_failed_write_leaves_the_folder_as_it_was(model, out):
    def small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    run_program("maps", model, CAT, "-o", out, status=1, preexec_fn=small_files_only)
    assert not out.parent.exists()
    run_program("maps", model, CAT, "-o", out, "--bare")
    before = files_in(out)
    run_program("maps", model, CAT, "-o", out, status=1, preexec_fn=small_files_only)
    assert files_in(out) == before


@pytest.fixture
def album(tmp_path):
    folder = tmp_path / "album"
    (folder / "more").mkdir(parents=True)
    for name in ["a.png", "a.jpg", "b.gif", "猫.bmp", "more/a.png", ".hidden.png"]:
        Image.open(CAT).resize((30, 30)).save(folder / name)
    (folder / "notes.txt").write_text("BMW")
    return folder


def subfolders(folder):
    return {path.parent.name for path in folder.glob("*/manifest.json")}


def test_a_folder_gives_a_folder_for_each_picture(model, album):
    for _ in range(2):  # The second run finds the first one's sheets among the pictures.
        done = run_program("maps", model, album, "-o", album / "maps")
        assert subfolders(album / "maps") == {"a", "a.png", "b", "猫", "more_a"}
    assert "5/5" in done.stderr
    assert len(done.stdout.splitlines()) == 5


def test_a_damaged_picture_does_not_stop_the_rest(model, album, out):
    (album / "bad.jpg").write_bytes(CAT.read_bytes()[:2000])
    assert "bad.jpg" in run_program("maps", model, album, "-o", out, status=3).stderr
    assert len(subfolders(out)) == len(list(out.iterdir())) - 2 == 5


def test_picking(model, album, out):
    def picked(seed):
        run_program("maps", model, album, "-o", out, "--bare", "--pick", 2, "--seed", seed)
        return frozenset(subfolders(out))

    choices = [picked(seed) for seed in (0, 1, 2, 3, 0)]
    assert {len(choice) for choice in choices} == {2}
    assert choices[0] == choices[-1]
    assert len(set(choices)) > 1
