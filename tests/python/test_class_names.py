"""Where classes get their names, and choosing a class by its name."""

import base64
import json
import re
import zlib

import cnnscope
import numpy as np
import pytest
from onnx_support import node, noise
from sheet_support import manifest_of
from support import ROOT, run_program
from viewer_support import save_model

CAT = ROOT / "examples" / "cat.jpg"
ASSUMED = "ImageNet's are assumed"


def classifier(folder, classes, best=0, ending="Softmax", name="y", metadata=None):
    bias = np.zeros(classes)
    bias[best] = 9
    nodes = [
        node("Conv", "x k", "conv"),
        node("GlobalAveragePool", "conv", "pool"),
        node("Flatten", "pool", "flat"),
        node("Gemm", "flat w b", "dense"),
        node(ending, "dense", name),
    ]
    weights = {"k": noise((2, 3, 3, 3)), "w": noise((2, classes)) / 1e4, "b": bias}
    return save_model(folder / "model.onnx", nodes, weights, [1, 3, 8, 8], metadata)


def predictions(model, *options):
    done = run_program("maps", model, CAT, "-o", model.with_name("maps"), *options)
    return manifest_of(model.with_name("maps"))["predictions"], done.stderr


def viewed(model, **options):
    """What a report tells its page about the run."""
    page = cnnscope.load(model).view(CAT, **options).html
    packet = zlib.decompress(base64.b64decode(re.search(r'"run":\s*"([^"]+)"', page)[1]))
    return json.loads(packet[4:][: int.from_bytes(packet[:4], "little")])


@pytest.mark.parametrize(("classes", "tabby"), [(1000, 281), (1001, 282)])
def test_imagenets_names_are_assumed_on_every_front(classes, tabby, tmp_path):
    model = classifier(tmp_path, classes, tabby, "Identity")
    top, said = predictions(model)
    assert (top[0]["label"], top[0]["label_assumed"]) == ("tabby", True)
    assert ASSUMED in said
    assert "are assumed" in (tmp_path / "maps/index.html").read_text()

    said = run_program("explain", model, CAT, "--class", "Tabby", "-o", tmp_path / "y.png").stderr
    assert f"class {tabby} (tabby)" in said and ASSUMED in said

    why = cnnscope.load(model).explain(CAT, class_index="tiger_cat")
    assert why.class_index == tabby + 1
    assert ASSUMED in " ".join(why.notes)

    run = viewed(model)
    assert run["predictions"][0]["name"] == "tabby"
    assert any(ASSUMED in note["text"] for note in run["notes"])


@pytest.mark.parametrize("classes", [80, 91, 999])
def test_other_classifiers_have_no_names(classes, tmp_path):
    top, said = predictions(classifier(tmp_path, classes))
    assert top[0]["label"] is None and ASSUMED not in said


def test_stated_names_come_first(tmp_path):
    names = json.dumps([f"bird {i}" for i in range(1000)])
    top, said = predictions(classifier(tmp_path, 1000, 7, metadata={"label_names": names}))
    assert (top[0]["label"], top[0]["label_assumed"]) == ("bird 7", False)
    assert ASSUMED not in said


def test_given_names_that_do_not_fit_are_not_replaced(tmp_path):
    with pytest.raises(cnnscope.Error, match=r"`labels`: holds 2 class names"):
        cnnscope.load(classifier(tmp_path, 1000)).explain(CAT, labels=["a", "b"])


@pytest.mark.parametrize(("ending", "name"), [("Relu", "y"), ("Identity", "embedding")])
def test_assumed_names_do_not_make_a_classifier(ending, name, tmp_path):
    model = classifier(tmp_path, 1000, 281, ending, name)
    top, said = predictions(model)
    assert top == [] and ASSUMED not in said
    assert "tabby" not in cnnscope.load(model).explain(CAT).target


NAMES = ["tabby, tabby cat", "tiger cat", "Crane", "crane, hoist"]


@pytest.mark.parametrize(
    ("name", "index"), [("TABBY", 0), ("tabby cat", 0), (NAMES[0], 0), ("hoist", 3)]
)
def test_a_class_by_name(name, index, tmp_path):
    model = cnnscope.load(classifier(tmp_path, 4, 1))
    named = model.explain(CAT, "gradient", class_index=name, labels=NAMES)
    assert named.class_index == index
    assert np.array_equal(named.values, model.explain(CAT, "gradient", class_index=index).values)


@pytest.mark.parametrize(
    ("name", "labels", "advice"),
    [
        ("crane", NAMES, "several classes .* 2 .Crane., 3 .crane, hoist."),
        ("cat", NAMES, "have that word: 0 .tabby, tabby cat., 1 .tiger cat."),
        ("taby", NAMES, "Did you mean 'tabby'"),
        ("", NAMES, "The names are tabby"),
        ("tabby", None, "have no names"),
    ],
)
def test_a_name_that_picks_no_one_class(name, labels, advice, tmp_path):
    with pytest.raises(cnnscope.UsageError, match=advice):
        cnnscope.load(classifier(tmp_path, 4)).explain(CAT, class_index=name, labels=labels)


def test_labels_as_a_list(tmp_path):
    model = classifier(tmp_path, 4, 1)
    for labels in (NAMES, tuple(NAMES), np.array(NAMES)):
        assert viewed(model, labels=labels)["predictions"][0]["name"] == "tiger cat"
    with pytest.raises(cnnscope.UsageError, match="in the classes' order"):
        viewed(model, labels=dict(enumerate(NAMES)))


ANIMALS = ["ibex", "tree frog", "no"]
YOLO = "# Animals\npath: ../data  # root\nnc: 3\n{}\ndownload: |\n  names: [a, b, c]\n"


@pytest.mark.parametrize(
    ("file", "text", "names"),
    [
        ("data.yaml", YOLO.format("names:\n  2: no\n  0: ibex # wild\n  1: 'tree frog'"), ANIMALS),
        ("data.yaml", YOLO.format("names: [ibex,\n  tree frog, no]"), ANIMALS),
        ("data.txt", YOLO.format("names:\n- ibex\n- tree frog\n- no"), ANIMALS),
        ("list.yml", "\ufeff---\r\n- ibex\r\n- tree frog\r\n- no\r\n", ANIMALS),
        ("ids.yaml", "no: 2\nibex: 0\ntree frog: 1", ANIMALS),
        ("labels.txt", "no 2\nibex 0\ntree frog 1", ANIMALS),
        ("labels.txt", "tree frog   2\nno   3\nibex   1", ANIMALS),
        ("labels.txt", "1 ibex\n2 tree frog\n3 no", ANIMALS),
        ("labels.txt", "0 Class 1\n1 Class 2\n2 Class 3", ["Class 1", "Class 2", "Class 3"]),
        ("labels.txt", "0: other\n1: other\n2: cat", ["other", "other", "cat"]),
        ("labels.txt", "1 star\n2 stars\n3 stars", None),
        ("labels.txt", "1 person\n2 people\n3 people", None),
        ("labels.txt", "class 2\nclass 0\nclass 1", None),
        ("labels.txt", "healthy\ngrade 1\ngrade 2", None),
    ],
)
def test_label_files(file, text, names, tmp_path):
    (tmp_path / file).write_text(text, newline="")
    top, _ = predictions(classifier(tmp_path, 3), "--labels", tmp_path / file)
    assert {p["class"]: p["label"] for p in top} == dict(enumerate(names or text.split("\n")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train: a\nval: b\nnc: 3", "not a list of class names"),
        ("train: a\nval: b\nnames: coco.names", "not a list of class names"),
        ("names:\n  0: a\n  1: b\n  3: c", "not a list of class names"),
        ("nc: 3\nnames: [a, b, c}\n", "line 2"),
        ("names: " + "[" * 10_000, "nested"),
    ],
    ids=["no names", "a file's name", "a gap", "damaged", "deep"],
)
def test_yaml_that_names_no_classes(text, cause, tmp_path):
    (labels := tmp_path / "data.yaml").write_text(text)
    command = ["maps", classifier(tmp_path, 3), CAT, "-o", tmp_path / "maps", "--labels", labels]
    said = run_program(*command, status=1).stderr
    assert str(labels) in said and cause in said
