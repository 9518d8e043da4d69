"""What a scan reads and writes: folders, patches, projections, sheets, tables and the page."""

import csv
import io
import os
import shutil
from types import SimpleNamespace

import cnnscope
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scan_support import (
    CLASSES,
    HEIGHT,
    WIDTH,
    node,
    random_weights,
    run_scan,
    save_network,
    save_pictures,
)
from support import assert_close, run_program
from viewer_support import HOSTILE, save_model

UNIT = {"preprocess": "unit"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("scan")
    weights = random_weights()
    weights["b1"][3] = -50
    path, folder = save_network(root / "net.onnx", weights), save_pictures(root / "pictures")
    printed = run_scan(path, folder, root / "out", "--channels", "4").stdout
    scan = cnnscope.Scan.load(root / "out", cnnscope.load(path))
    return SimpleNamespace(path=path, folder=folder, out=root / "out", scan=scan, printed=printed)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_hits_are_explained(model, scan, layer, method="deconvnet", **options):
    """`explain` runs on the whole picture, and is itself checked against PyTorch."""
    for channel in range(3):
        for hit in scan.hits(layer, channel, method=method):
            assert hit.box == model.receptive_field(layer, hit.at)
            assert np.array_equal(hit.patch, np.asarray(Image.open(hit.picture))[hit.box])
            whole = model.explain(
                hit.picture, method, layer=layer, channel=channel, at=hit.at, **options
            ).values[0]
            whole = whole if whole.shape[-1] == 3 else whole.transpose(1, 2, 0)
            by_pixels = (whole / scan.preprocessing.std)[
                ..., :: -1 if scan.preprocessing.bgr else 1
            ]
            assert_close(hit.projection, by_pixels[hit.box], 1e-5)


@pytest.mark.parametrize("method", ["deconvnet", "guided"])
@pytest.mark.parametrize("layer", ["relu1", "relu2", "relu3"])
def test_patches_and_projections(data, layer, method):
    assert_hits_are_explained(cnnscope.load(data.path), data.scan, layer, method, **UNIT)


@pytest.mark.parametrize("seed", range(12))
def test_cropping_changes_no_projection(data, tmp_path, seed):
    random = np.random.default_rng(seed)
    nodes, weights, last = [], {}, "x"
    for i in range(3):
        size, strides = random.integers(1, 4, 2).tolist(), random.integers(1, 3, 2).tolist()
        pads = [int(random.integers(extent)) for extent in size * 2]
        window = {"kernel_shape": size, "strides": strides, "pads": pads}
        weights[f"k{i}"] = random.normal(size=(3, 3, *size))
        if i == 1 and seed % 3 == 0:
            nodes.append(node("MaxPool", [last], [f"w{i}"], **window, ceil_mode=seed % 2))
        elif i == 1 and seed % 3 == 1:
            nodes.append(node("AveragePool", [last], [f"w{i}"], **window))
        else:
            nodes.append(node("Conv", [last, f"k{i}"], [f"w{i}"], **window))
        nodes.append(node("LeakyRelu", [f"w{i}"], [last := f"a{i}"], alpha=0.2))
    model = cnnscope.load(save_model(tmp_path / "m.onnx", nodes, weights, [1, 3, HEIGHT, WIDTH]))
    scan = model.scan(data.folder, top=16, preprocess="caffe")
    assert_hits_are_explained(model, scan, last, "guided", preprocess="caffe")


def test_deep_patches_are_cut_to_the_effective_field(data, tmp_path):
    """The field is 61 pixels wide, but nearly all of the weight is in each kernel's centre."""
    nodes = []
    for i, source in enumerate(["x", "relu0", "relu1"]):
        nodes += [
            node("Conv", [source, "k"], [f"conv{i}"], pads=[10] * 4, dilations=[10, 10]),
            node("Relu", [f"conv{i}"], [f"relu{i}"]),
        ]
    kernel = np.full((3, 3, 3, 3), 0.001)
    kernel[..., 1, 1] = np.eye(3)
    path = save_model(tmp_path / "net.onnx", nodes, {"k": kernel}, [1, 3, HEIGHT, WIDTH])
    for hit in cnnscope.load(path).scan(data.folder, **UNIT).hits("relu2", 0):
        assert max(hit.patch.shape) <= 11 and hit.projection.shape == hit.patch.shape
        assert all(side.start <= at < side.stop for side, at in zip(hit.box, hit.at, strict=True))
        assert np.array_equal(hit.patch, np.asarray(Image.open(hit.picture))[hit.box])


def test_a_live_keras_model_resumes_and_projects(data, tmp_path):
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    network = keras.Sequential(
        [
            keras.Input((HEIGHT, WIDTH, 3)),
            layers.ZeroPadding2D(((1, 2), (2, 0))),
            layers.Conv2D(4, 3, strides=2, activation="relu", name="first"),
            layers.Dropout(0.5),
            layers.Conv2D(5, 3, strides=2, padding="same"),
            layers.BatchNormalization(name="norm", moving_mean_initializer="ones"),
            layers.Activation("swish", name="second"),
            layers.Flatten(),
            layers.Dense(1, activation="sigmoid"),
        ]
    )
    model = cnnscope.load(network)
    scan = model.scan(data.folder, tmp_path, **UNIT)
    assert list(scan) == ["first", "second"]
    assert list(scan.findings[-1].channels) == ["norm"]
    pixels = np.float32([Image.open(path) for path in scan.pictures]) / 255
    want = keras.Model(network.inputs[0], network.get_layer("second").output)(pixels).numpy()
    assert_close(scan["second"].top_values[:, 0], want.max(axis=(0, 1, 2)))
    assert_hits_are_explained(model, scan, "second", **UNIT)
    cnnscope.load(network).scan(data.folder, tmp_path, progress=pytest.fail, **UNIT)
    network.get_layer("norm").epsilon = 0.5
    with pytest.raises(cnnscope.Error, match="another model"):
        cnnscope.load(network).scan(data.folder, tmp_path, **UNIT)


def test_the_tables(data):
    rows = table(data.out / "channels.csv")
    assert len(rows) == 7 + 20 + 5
    layer, rows = data.scan["relu1"], rows[:7]
    for column in ("mean", "variance", "sparsity", "fires", "selectivity"):
        assert_close(np.float64([row[column] for row in rows]), getattr(layer, column), 1e-8)
    means = [[row[f"mean:{name}"] for name in CLASSES] for row in rows]
    assert_close(np.float64(means), layer.class_means, 1e-8)
    assert rows[0]["best_class"] == CLASSES[layer.class_means[0].argmax()]

    rows = [row for row in table(data.out / "top.csv") if row["layer"] == "relu2"]
    for row, hit in zip(rows[9:18], data.scan.hits("relu2", 1, method="none"), strict=True):
        assert (data.folder / row["picture"], np.float32(row["value"])) == (hit.picture, hit.value)
        assert row["position"] == "{} {}".format(*hit.at)
        assert (int(row["top"]), int(row["width"])) == (hit.box[0].start, hit.patch.shape[1])
    assert "relu1: 1 of 7 (3)" in data.printed


def test_a_sheet_holds_the_patches(data):
    sheet = np.asarray(Image.open(io.BytesIO(data.scan.sheet("relu1", 0).png())).convert("RGB"))
    for hit in data.scan.hits("relu1", 0):
        for row in np.uint8(hit.patch):
            assert row.repeat(16, axis=0).tobytes() in sheet.tobytes()
    with pytest.raises(cnnscope.UsageError, match="no channel 7"):
        data.scan.sheet("relu1", 7)


def test_only_our_own_files_are_replaced(data, tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "top_001_mine.png")
    run_scan(data.path, data.folder, tmp_path)
    data.scan.sheet("relu1", 0).save(tmp_path / "top_001_favourite.png")
    run_scan(data.path, data.folder, tmp_path, "--sheets", "relu2", "--method", "none")
    sheets = sorted(path.name for path in tmp_path.glob("*.png"))
    assert sheets == ["top_001_favourite.png", "top_001_mine.png", "top_001_relu2.png"]
    cnnscope.load(data.path).view(data.folder / "cats/00.png").save(tmp_path / "index.html")
    assert "index.html" in run_scan(data.path, data.folder, tmp_path, status=2).stderr
    for name in ("index.html", "channels.csv", "top.csv", "checkpoint.scan", "top_000_relu1.png"):
        out = tmp_path / name.replace(".", "_")
        out.mkdir()
        (out / name).write_text("mine")
        assert name in run_scan(data.path, data.folder, out, "--restart", status=2).stderr
        assert (out / name).read_text() == "mine"


def test_an_untidy_folder(data, tmp_path):
    folder = shutil.copytree(data.folder, tmp_path / "untidy")
    (folder / "cats/cut.png").write_bytes((folder / "cats/00.png").read_bytes()[:200])
    (folder / "cats/empty.jpg").touch()
    (folder / "cats/notes.txt").write_text("not a picture")
    (folder / "cats/loop").symlink_to(tmp_path)
    (folder / "again").symlink_to(folder / "horses")
    (folder / "linked").symlink_to(data.folder / "horses")
    (folder / "cats/deep").mkdir()
    for name in ("cats/.hidden.png", "cats/deep/x.png", "loose.png", os.fsdecode(b"cats/\xff.png")):
        shutil.copy(folder / "cats/01.png", folder / name)
    run_program("maps", data.path, folder / "horses/00.png", "-o", folder / "horses")
    for _ in range(2):
        said = run_scan(data.path, folder, folder / "out", "--restart", status=3).stderr
        assert "cats/cut.png: this PNG" in said and "cats/empty.jpg: the file is empty" in said
        scan = cnnscope.Scan.load(folder / "out")
        assert (scan.scanned, scan.classes) == (31 + 10 + 3, [*CLASSES, "linked"])
    assert all(path.exists() for path in scan.pictures)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--top", "0"], "from 1 to 100"),
        (["--layers", "rellu1"], "Did you mean 'relu1'"),
        (["--sheets", "conv1"], "no scanned layer"),
        (["--channels", "many"], "a number, or all"),
        (["--method", "cam"], "no method 'cam'"),
        (["--part", "4/3"], "no part 4 of 3"),
        (["--resize", "sharp"], "sharp"),
    ],
)
def test_wrong_usage_writes_nothing(data, tmp_path, options, complaint):
    assert complaint in run_scan(data.path, data.folder, tmp_path / "o", *options, status=2).stderr
    assert not (tmp_path / "o").exists()


def test_nothing_to_scan(data, tmp_path):
    assert "holds no pictures" in run_scan(data.path, tmp_path, tmp_path / "o", status=1).stderr
    (tmp_path / "a.png").write_text("text")
    assert "can be read" in run_scan(data.path, tmp_path, tmp_path / "o", status=1).stderr


@pytest.fixture
def page(blank):
    return blank.page


def test_the_page(data, page):
    page.goto((data.out / "index.html").as_uri())
    page.get_by_text("dead channel").click()
    page.locator(".finding").get_by_role("button", name="relu1").first.click()
    expect(page.locator(".channel")).to_have_count(7)
    expect(page.locator(".channel.paired")).to_have_count(4)
    expect(page.locator(".channel").first).to_contain_text("3dead")
    page.get_by_label("Sort by").select_option("peak")
    weakest = int(np.argsort(data.scan["relu1"].highest)[1])
    expect(page.locator(".channel").nth(5)).to_have_attribute("aria-label", f"Channel {weakest}")

    # One channel's patches come from its sheet, and the other's from the pictures themselves.
    for channel in (int(data.scan["relu1"].highest.argmax()), weakest):
        page.get_by_label(f"Channel {channel}").click()
        hits = data.scan.hits("relu1", channel)
        names = [str(hit.picture.relative_to(data.folder)) for hit in hits]
        expect(page.locator("dialog figcaption a")).to_have_text(names)
        page.wait_for_function(
            "() => [...document.querySelectorAll('.hit img')].every(i => i.complete)"
        )
        rank = next(i for i, hit in enumerate(hits) if hit.patch.shape == (3, 3, 3))
        shot = page.locator(".hit").nth(rank).locator(".tile").nth(1).screenshot()
        seen = Image.open(io.BytesIO(shot)).convert("RGB").resize((3, 3), Image.NEAREST)
        assert_close(np.float32(seen), hits[rank].patch, 0.01)
        page.keyboard.press("Escape")


def test_names_stay_text(data, page, tmp_path):
    nodes = [node("Relu", ["x"], [HOSTILE]), node("Relu", [HOSTILE], ["=1+1,\x1b[31m"])]
    path = save_model(tmp_path / "m.onnx", nodes, {}, [1, 3, HEIGHT, WIDTH])
    folder = tmp_path / "a#b?"
    for name in ('@sum("x")', "<img src=x onerror=window.broken=1>"):
        shutil.copytree(data.folder / "cats", folder / name)
    done = run_scan(path, folder, tmp_path / "out", "--channels", "1")
    assert "\x1b" not in done.stdout + done.stderr
    assert len(list((tmp_path / "out").glob("top_*.png"))) == 2
    rows = table(tmp_path / "out/top.csv")
    assert {row["layer"] for row in rows} == {HOSTILE, "'=1+1,\\x1b[31m"}
    assert '\'@sum("x")' in {row["class"] for row in rows}
    page.goto((tmp_path / "out/index.html").as_uri())
    expect(page.locator("h2")).to_have_text(HOSTILE)
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("window.broken") is None
