"""Two small .pt2 files against PyTorch's values, and changed in the ways that real ones are."""

import json
import pickle
import re
import shlex
import zipfile
from pathlib import Path

import cnnscope
import numpy as np
import pytest
from pt2_support import check_against_hooks
from support import ROOT, assert_close, run_program

SEGMENTER, TRANSFORMER = (
    Path(__file__).with_name("pt2") / f"{n}.pt2" for n in ("segmenter", "transformer")
)
WANT = np.load(SEGMENTER.with_suffix(".npz"))
CAT = ROOT / "examples/cat.jpg"
PROGRAM, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"


def changed(folder, change, method=zipfile.ZIP_STORED):
    """The segmenter, after `change` has been given its entries, with the JSON ones parsed."""
    with zipfile.ZipFile(SEGMENTER) as source:
        entries = {name.partition("/")[2]: source.read(name) for name in source.namelist()}
    entries |= {name: json.loads(data) for name, data in entries.items() if name.endswith(".json")}
    change(entries)
    with zipfile.ZipFile(folder / "changed.pt2", "w", method) as copy:
        for name, data in entries.items():
            copy.writestr(f"any name/{name}", data if isinstance(data, bytes) else json.dumps(data))
    return folder / "changed.pt2"


def node(entries, operator):
    nodes = entries[PROGRAM]["graph_module"]["graph"]["nodes"]
    return next(node for node in nodes if f".{operator}." in node["target"])


def weight(entries, name):
    return entries[WEIGHTS]["config"][name]


@pytest.mark.parametrize("path", [SEGMENTER, TRANSFORMER])
def test_every_module_and_the_gradient_match_pytorch(path):
    _, unnamed = check_against_hooks(path)
    assert not unnamed
    want = np.load(path.with_suffix(".npz"))
    scores = "logits" if path == SEGMENTER else ""
    gradient = cnnscope.load(path).explain(
        want["input"][:1], "gradient", class_index=1, scores=scores
    )
    assert_close(gradient.values, want["gradient"][:1])


def test_names():
    model = cnnscope.load(SEGMENTER)
    assert model.inputs == {"image": (None, 3, None, None)}
    assert model.format.startswith("PyTorch 2.")
    layers = model.run(WANT["input"])
    assert layers.outputs == ["mask", "logits"]
    inside = [name for name in layers if name.startswith("block")]
    assert inside == [
        "block.conv",
        "block.relu",
        "block.norm",
        "block/add",
        "block.relu_1",
        "block",
    ]
    # The statistics of the one batch normalisation count too.
    assert model.summary(size=(8, 8)).params == 168 + 24 + 168 + 12 + 220 + 35


def test_a_converted_file_carries_its_preprocessing_and_classes():
    model = cnnscope.load(TRANSFORMER)
    assert model.inputs == {"input": (1, 3, 16, 16)}
    scaling = model.run(CAT).preprocessing
    assert not scaling.guessed
    np.testing.assert_allclose(scaling.mean, np.array([0.4, 0.5, 0.6]) * 255, rtol=1e-6)
    np.testing.assert_allclose(scaling.std, np.array([0.2, 0.3, 0.25]) * 255, rtol=1e-6)
    assert "class 1 (bee)" in model.explain(CAT, "gradient", class_index="bee").target


def test_sizes_that_the_export_rules_out_are_refused():
    model = cnnscope.load(SEGMENTER)
    for size, message in [
        ((9, 10), r"\[2\] % 2"),
        ((8, 11), "extent of 11"),
        ((8, 66), "extent of 66"),
    ]:
        with pytest.raises(cnnscope.Error, match=f"segmenter.pt2: .*{message}"):
            model.run(np.zeros((1, 3, *size), np.float32))
    picture = cnnscope.Picture(np.zeros((21, 15, 3), np.uint8))
    assert model.run(picture, preprocess="unit")["mask"].shape == (1, 4, 22, 16)


@pytest.mark.parametrize(
    "guard",
    [
        "2 <= H <= 8 < W",
        "not H > 8 and (W == 3 or -W // 4 == -3)",
        "max(1, H - 20, 0) * 2**3 % 5 == 3",
        "math.trunc(0.75*torch.sym_float(W)) != 8",
    ],
)
def test_guards_are_read_as_python_reads_them(guard, tmp_path):
    text = guard.replace("H", "L['image'].size()[2]").replace("W", "L['image'].size()[3]")

    def loaded(condition):
        return cnnscope.load(
            changed(tmp_path, lambda e: e[PROGRAM].update(guards_code=[condition]))
        )

    assert loaded(text).run(WANT["input"]).outputs
    with pytest.raises(cnnscope.Error, match="only for sizes where"):
        loaded(f"not ({text})").run(WANT["input"])
    with pytest.raises(cnnscope.Error, match="not understood, so axis 2 must be 12"):
        loaded(f"unheard_of({text})").run(WANT["input"])


@pytest.mark.parametrize(
    ("change", "layer", "cause"),
    [
        (
            lambda e: node(e, "conv_transpose2d").update(target="torch.ops.mine.up.default"),
            "up",
            "custom operator, from 'mine'",
        ),
        (
            lambda e: node(e, "conv_transpose2d")["inputs"].append(
                {"name": "new", "arg": {"as_int": 1}}
            ),
            "up",
            "argument 'new'",
        ),
        (
            lambda e: weight(e, "up.weight").update(use_pickle=True),
            "up",
            "'up.weight', which is pickled",
        ),
    ],
)
def test_what_is_not_understood_skips_only_its_dependants(change, layer, cause, tmp_path):
    layers = cnnscope.load(changed(tmp_path, change)).run(WANT["input"])
    assert cause in layers.skipped[layer]
    assert "mask" in layers.skipped
    assert_close(layers["logits"], WANT["output 1"])


def test_an_unknown_write_through_a_view_blocks_its_base(tmp_path):
    path = changed(
        tmp_path, lambda e: node(e, "tanh_").update(target="torch.ops.aten.lgamma_.default")
    )
    layers = cnnscope.load(path).run(WANT["input"])
    assert "lgamma" in layers.skipped["lgamma"]
    assert {"mask", "logits"} <= set(layers.skipped)
    assert_close(layers["up"], WANT["module up"])


def test_a_stand_in_replaces_a_custom_operator(tmp_path):
    path = changed(
        tmp_path, lambda e: node(e, "hardswish_").update(target="torch.ops.mine.act.default")
    )
    layers = cnnscope.load(path, replace={"stem.2": "Activation('hard_swish')"}).run(WANT["input"])
    assert_close(layers["mask"], WANT["output 0"])


def test_weights_that_are_compressed_halved_or_strided(tmp_path):
    def store_oddly(entries):
        entry = weight(entries, "fc.weight")
        name = f"data/weights/{entry['path_name']}"
        wide = np.full((5, 13), np.nan, np.float16)
        wide[:, 1::2] = np.frombuffer(entries[name], np.float32).reshape(5, 6)
        entries[name] = wide.tobytes()
        entry["tensor_meta"] |= {
            "dtype": 6,
            "strides": [{"as_int": 13}, {"as_int": 2}],
            "storage_offset": {"as_int": 1},
        }

    layers = cnnscope.load(changed(tmp_path, store_oddly, zipfile.ZIP_DEFLATED)).run(WANT["input"])
    assert_close(layers["logits"], WANT["output 1"], 2**-9)


def test_a_model_exported_in_training_mode_says_so(tmp_path):
    def train(entries):
        setting = next(x for x in node(entries, "batch_norm")["inputs"] if x["name"] == "training")
        setting["arg"] = {"as_bool": True}

    with pytest.warns(UserWarning, match=r"'stem.1' .* after eval\(\)"):
        cnnscope.load(changed(tmp_path, train)).run(WANT["input"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e[PROGRAM]["schema_version"].update(major=9), "schema 9"),
        (lambda e: e.pop(PROGRAM), "lacks 'models/model.json'"),
        (lambda e: e.update({"data/weights/model.pt": b""}), "before 2.9"),
        (
            lambda e: e.update({"data/weights/weight_0": b"1234"}),
            "reaches outside its 4 stored bytes",
        ),
        (lambda e: e[PROGRAM]["graph_module"]["graph"]["nodes"].reverse(), "before it is made"),
    ],
)
def test_files_that_cannot_be_used(change, message, tmp_path):
    with pytest.raises(cnnscope.Error, match=f"changed.pt2: .*{message}"):
        cnnscope.load(changed(tmp_path, change))


def test_a_cut_file_and_a_changed_weight_are_noticed(tmp_path):
    whole = SEGMENTER.read_bytes()
    with zipfile.ZipFile(SEGMENTER) as archive:
        stored = archive.read(
            next(name for name in archive.namelist() if name.endswith("weight_0"))
        )
    for contents in (whole[:-100], whole.replace(stored, bytes(len(stored)))):
        (tmp_path / "bad.pt2").write_bytes(contents)
        with pytest.raises(cnnscope.Error, match=r"bad\.pt2: .*damaged or cut short"):
            cnnscope.load(tmp_path / "bad.pt2")


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_other_pytorch_files_are_named_with_the_line_that_converts_them(tmp_path):
    header = b'{"w":{"dtype":"F32","shape":[0],"data_offsets":[0,0]}}'
    (tmp_path / "my net").mkdir()
    (tmp_path / "my net/config.json").write_text('{"architecture": "resnet18"}')
    for name in ("my net/model.safetensors", "alone.safetensors"):
        (tmp_path / name).write_bytes(len(header).to_bytes(8, "little") + header)
    trap = pickle.dumps(Trap(), 2)
    (tmp_path / "old.pth").write_bytes(b"\x80\x02\x8a\x0a" + trap)
    for name, entries in {
        "resnet18-f37072fd.pth": {"data.pkl": trap},
        "whole.pt": {"data.pkl": trap + b"_forward_hooks"},
        "script.pt": {"data.pkl": trap, "constants.pkl": trap},
        "yolo.pt": {"data.pkl": b"cultralytics.nn.tasks\nDetectionModel\n_forward_hooks"},
    }.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for entry, data in entries.items():
                archive.writestr(f"archive/{entry}", data)
    convert = "python -m cnnscope convert"
    for name, (kind, line) in {
        "my net": ("timm or transformers", f"{convert} 'my net' -o 'my net.pt2'"),
        "my net/model.safetensors": ("part of a timm", f"{convert} 'my net' -o 'my net.pt2'"),
        "alone.safetensors": ("safetensors", f"{convert} alone.safetensors -a NAME -o alone.pt2"),
        "old.pth": ("PyTorch checkpoint", f"{convert} old.pth -a NAME -o old.pt2"),
        "resnet18-f37072fd.pth": ("PyTorch checkpoint", "-a resnet18 -o resnet18-f37072fd.pt2"),
        "whole.pt": ("runs its code", '" whole.pt whole.pt2'),
        "script.pt": ("TorchScript", '" script.pt script.onnx'),
        "yolo.pt": ("Ultralytics", "yolo export format=onnx model=yolo.pt"),
    }.items():
        said = run_program("summary", name, status=1, cwd=tmp_path).stderr
        assert re.search(f"{name}: .*{kind}.*{re.escape(line)}\n$", said), said
        assert shlex.split(said.rpartition(": ")[2])[0] in ("python", "yolo")
    assert not (tmp_path / "unpickled").exists()


def test_convert_refuses_what_it_cannot_do(tmp_path):
    with pytest.raises(cnnscope.UsageError, match=r"must end in \.pt2"):
        cnnscope.convert("hf:any", tmp_path / "model.onnx")
    with pytest.raises(cnnscope.UsageError, match="needs no converting"):
        cnnscope.convert(SEGMENTER, tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())
