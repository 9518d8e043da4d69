"""A scan's accuracy, confusions, mistakes and CAMs, and scans with parts switched off."""

import csv
import pickle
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
    pictures_in,
    random_weights,
    reference_values,
    run_scan,
    save_network,
    save_pictures,
)
from support import assert_close
from viewer_support import HOSTILE, save_model

UNIT = {"preprocess": "unit"}


def save_colour_classifier(path, classes=3, chosen=(0, 1, 2), metadata=None):
    """Class chosen[c] wins where colour c is weakest, as save_pictures tints them."""
    dense = np.zeros((3, classes))
    dense[:, chosen] = 20 * (0.5 - np.eye(3) * 1.5)
    nodes = [
        node("Relu", ["x"], ["relu"]),
        node("GlobalAveragePool", ["relu"], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("MatMul", ["flat", "dense"], ["logits"]),
        node("Softmax", ["logits"], ["y"]),
    ]
    return save_model(path, nodes, {"dense": dense}, [1, 3, HEIGHT, WIDTH], metadata)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("answers")
    path, folder = save_colour_classifier(root / "net.onnx"), save_pictures(root / "pictures")
    pictures, model = pictures_in(folder), cnnscope.load(path)
    chances = reference_values(path, pictures)["y"]
    truth = np.array([CLASSES.index(picture.parent.name) for picture in pictures])
    printed = run_scan(path, folder, root / "out").stdout
    scan = cnnscope.Scan.load(root / "out", model)
    accuracy = np.mean(chances.argmax(axis=1) == truth)
    assert 0.6 < accuracy < 0.95
    return SimpleNamespace(**locals(), out=root / "out")


def test_the_answers_are_onnx_runtimes(data):
    answers, chances = data.chances.argmax(axis=1), data.chances.max(axis=1)
    with (data.out / "predictions.csv").open(newline="") as file:
        heading, *rows = csv.reader(file)
    assert heading[:4] == ["picture", "true_class", "predicted_class", "probability"]
    assert [row[:3] for row in rows] == [
        [str(picture.relative_to(data.folder)), picture.parent.name, CLASSES[answer]]
        for picture, answer in zip(data.pictures, answers, strict=True)
    ]
    assert_close(np.float64([row[3] for row in rows]), chances, 1e-5)
    confusion = np.zeros((3, 3), int)
    np.add.at(confusion, (data.truth, answers), 1)
    assert (data.scan.confusion_classes, data.scan.confusion.tolist()) == (
        CLASSES,
        confusion.tolist(),
    )
    assert data.scan.accuracy == pytest.approx(data.accuracy)
    worst = [data.pictures[i] for i in np.argsort(-chances) if answers[i] != data.truth[i]]
    assert [mistake.picture for mistake in data.scan.mistakes] == worst
    assert f"accuracy: {data.accuracy:.1%}" in data.printed and "alphabetical" in data.printed
    assert ["cats", *(str(n or "·") for n in confusion[0])] in map(
        str.split, data.printed.split("\n")
    )
    assert str(worst[0].relative_to(data.folder)) in data.printed


def test_a_class_cam_is_the_mean_of_its_pictures(data):
    cams = data.scan.class_cams()
    for number, name in enumerate(CLASSES):
        own = [picture for picture in data.pictures if picture.parent.name == name]
        heat = [data.model.explain(picture, class_index=number, **UNIT).heat for picture in own]
        assert_close(cams[name], np.mean(heat, axis=0), 1e-5)
    assert data.scan.mistakes_sheet().png() == (data.out / "mistakes.png").read_bytes()


@pytest.mark.parametrize(
    ("folders", "classes", "chosen", "labels", "matching"),
    [
        (
            ["Tabby_Cats", "ponies", "man"],
            3,
            (2, 0, 1),
            ["pony", "human, man", "tabby cat"],
            "by name",
        ),
        (["goldfish", "Chainsaw", "tench"], 1000, (1, 491, 0), None, "by ImageNet's names"),
        (["n01443537", "n15075141-tissue", "n01440764"], 1000, (1, 999, 0), None, "WordNet"),
        (["n01443537", "n15075141", "n01440764"], 1001, (2, 1000, 1), None, "WordNet"),
        (["7", "02", "11"], 12, (7, 2, 11), None, "as class numbers"),
        (["1", "2", "3"], 3, (0, 1, 2), None, "from 1"),
        (["Zebra", "ant", "bee"], 3, (0, 1, 2), ["LABEL_0", "LABEL_1", "LABEL_2"], "alphabetical"),
        (["ant", "bee", "plane"], 3, (0, 1, 2), ["ant", "bee", "aircraft"], "alphabetical"),
        (["ant", "bee", "plane"], 3, (1, 2, 0), ["aircraft", "ant", "bee"], None),
        (["ant", "bee", "cat"], 3, (0, 1, 2), ["Katze", "Biene", "Ameise"], None),
        (["ant", "bee", "cat"], 4, (0, 1, 2), None, None),
        (["goldfish", "dog", "cat"], 1000, (1, 2, 3), None, None),
        (["1", "2", "3"], 1000, (7, 8, 9), None, None),
    ],
)
def test_folders_are_matched_to_classes(data, tmp_path, folders, classes, chosen, labels, matching):
    model = cnnscope.load(save_colour_classifier(tmp_path / "m.onnx", classes, chosen))
    scan = model.scan(
        data.pictures, classes=[folders[k] for k in data.truth], labels=labels, **UNIT
    )
    assert len(scan.predictions) == 31
    if matching is None:
        assert (scan.accuracy, scan.matching, scan.mistakes) == (None, None, [])
        assert any(note.startswith("no accuracy") for note in scan.notes)
    else:
        assert matching in scan.matching and scan.accuracy == pytest.approx(data.accuracy)


@pytest.mark.parametrize("order", [list(range(11)), sorted(range(11), key=str)])
def test_the_answers_tell_how_numbers_were_sorted(data, tmp_path, order):
    folders = [2, 10, 9]
    chosen = [order.index(folder) for folder in folders]
    model = cnnscope.load(save_colour_classifier(tmp_path / "m.onnx", 11, chosen))
    names = [0, 1, 3, 4, 5, 6, 7, 8, *(folders[k] for k in data.truth[8:])]
    right = data.chances.argmax(axis=1)[8:] == data.truth[8:]
    assert model.scan(data.pictures, classes=names, **UNIT).accuracy == pytest.approx(
        right.sum() / 31
    )


def test_an_order_that_is_probably_wrong_is_named(data, tmp_path):
    path = save_colour_classifier(tmp_path / "m.onnx", chosen=(1, 2, 0))
    assert "below chance" in run_scan(path, data.folder, tmp_path / "out").stderr
    (tmp_path / "names.txt").write_text("human\ncat\nhorse\n")
    for labels in (["--labels", tmp_path / "names.txt"], []):
        done = run_scan(path, data.folder, tmp_path / "out", *labels)
        assert f"accuracy: {data.accuracy:.1%}" in done.stdout and "resuming: 31" in done.stderr
    (tmp_path / "names.txt").write_text("human\ncat\n")
    labels = ["--labels", tmp_path / "names.txt"]
    assert "2 class names" in run_scan(path, data.folder, tmp_path / "o", *labels, status=1).stderr


def test_one_score_stands_for_two_classes(data, tmp_path):
    nodes = [
        node("Relu", ["x"], ["relu"]),
        node("ReduceMean", ["relu"], ["flat"], axes=[2, 3], keepdims=0),
        node("MatMul", ["flat", "dense"], ["logit"]),
        node("Sigmoid", ["logit"], ["y"]),
    ]
    path = save_model(
        tmp_path / "m.onnx", nodes, {"dense": [[9], [-9], [0]]}, [1, 3, HEIGHT, WIDTH]
    )
    scan = cnnscope.load(path).scan(data.folder, labels=["cat", "horse"], **UNIT)
    right = (reference_values(path, data.pictures[:20])["y"][:, 0] > 0.5) == data.truth[:20]
    assert scan.accuracy == pytest.approx(right.mean())
    assert scan.predictions[-1].correct is None and "'humans'" in scan.notes[-1]


def test_parts_and_resuming_change_no_answer(data, tmp_path):
    parts = [data.model.scan(data.pictures[i::3], **UNIT) for i in (2, 0, 1)]
    merged = cnnscope.Scan.merge(pickle.loads(pickle.dumps(parts)))
    assert (merged.predictions, merged.accuracy) == (data.scan.predictions, data.scan.accuracy)
    run_scan(data.path, data.folder, tmp_path / "2", "--part", "2/3")
    run_scan(data.path, data.folder, tmp_path / "1", "--part", "1/3")
    run_scan(data.path, data.folder, tmp_path / "1", "--merge", tmp_path / "2")
    for name in ("predictions.csv", "mistakes.png", "class_cams.png"):
        assert (tmp_path / "1" / name).read_bytes() == (data.out / name).read_bytes()


def test_other_weights_after_the_watched_layers_are_refused(data, tmp_path):
    import onnx

    path, apart = tmp_path / "net.onnx", {"location": "w", "size_threshold": 0}
    onnx.save(onnx.load(data.path), path, save_as_external_data=True, **apart)
    run_scan(path, data.folder, tmp_path / "out")
    (tmp_path / "w").write_bytes(bytes(36))
    assert "another model" in run_scan(path, data.folder, tmp_path / "out", status=1).stderr


def test_only_our_own_files_are_replaced(data, tmp_path):
    for name in ("predictions.csv", "mistakes.png"):
        out = tmp_path / name.replace(".", "_")
        out.mkdir()
        (out / name).write_text("picture,true_class,predicted_class,probability\n")
        assert name in run_scan(data.path, data.folder, out, status=2).stderr
    out = shutil.copytree(data.out, tmp_path / "again")
    run_scan(data.path, data.folder, out, "--restart", "--task", "values", "--channels", "0")
    left = ["channels.csv", "checkpoint.scan", "index.html", "top.csv"]
    assert sorted(file.name for file in out.iterdir()) == left


def test_zeroed_channels_and_masks(data, tmp_path):
    """The same as a scan of painted pictures, by a network whose channel is always zero."""
    weights = random_weights()
    model = cnnscope.load(save_network(tmp_path / "net.onnx", weights))
    weights["b1"][4] = -1000
    painted = shutil.copytree(data.folder, tmp_path / "painted")
    for picture in pictures_in(painted):
        with Image.open(picture) as pixels:
            pixels.paste((51, 51, 51), (3, 5, 20, 12))
            pixels.save(picture)
    scaling = {"preprocess": "unit", "mean": 0.2}
    changes = {"zero": {"relu1": [4]}, "mask": (3, 5, 20, 12)}
    scan = model.scan(data.folder, tmp_path / "out", **scaling, **changes)
    other = cnnscope.load(save_network(tmp_path / "other.onnx", weights))
    want = other.scan(painted, **scaling)
    assert list(scan) == list(want) == ["relu1", "relu2", "relu3"]
    for name in scan:
        assert_close(scan[name].top_values, want[name].top_values, 1e-5)
    opened = cnnscope.Scan.load(tmp_path / "out", model)
    hit, wanted = (each.hits("relu3", 1, method="guided")[0] for each in (opened, want))
    assert_close(hit.patch, wanted.patch, 1e-6)
    assert_close(hit.projection, wanted.projection, 1e-5)

    model.scan(data.folder, tmp_path / "out", progress=pytest.fail, **scaling, **changes)
    for fewer in ({}, {"mask": changes["mask"]}, {"zero": changes["zero"]}):
        with pytest.raises(cnnscope.Error, match="'relu1:4' at zero and 3,5,20,12 masked"):
            model.scan(data.folder, tmp_path / "out", **scaling, **fewer)
    with pytest.raises(cnnscope.UsageError, match="at zero"):
        cnnscope.Scan.merge([model.scan(painted, **scaling), scan])
    with pytest.raises(cnnscope.UsageError, match="`values`"):
        model.scan(data.folder, values={"relu1": 0})


def test_the_page_and_names_that_stay_text(data, blank, tmp_path):
    names = ["=cats", "@horses", HOSTILE.replace("/", "")]
    for old, new in zip(CLASSES, names, strict=True):
        shutil.copytree(data.folder / old, tmp_path / "in" / new)
    data.model.scan(tmp_path / "in", tmp_path / "out", labels=names, **UNIT)
    with (tmp_path / "out/predictions.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=cats" in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    page = blank.page
    page.goto((tmp_path / "out/index.html").as_uri())
    expect(page.locator("h2")).to_contain_text(f"Accuracy {data.accuracy:.1%}")
    expect(page.get_by_role("rowheader")).to_have_text(sorted(names))
    right = [str(data.scan.confusion[k, k]) for k in np.argsort(names)]
    expect(page.locator(".confusion .right")).to_have_text(right)
    page.wait_for_function("() => [...document.images].filter(i => i.naturalWidth).length == 2")
    page.locator("nav").get_by_role("button", name="relu").click()
    expect(page.locator(".channel")).to_have_count(3)
    assert page.evaluate("window.broken") is None
