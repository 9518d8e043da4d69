"""Damaged files are refused, and files of the wrong kind are named for what they are."""

import gzip
import io
import json
import struct
import zipfile
from pathlib import Path

import cnnscope
import h5py
import numpy as np
import pytest
from keras_models import randomized
from keras_support import entry, framework, rewrite_archive, sequential, write_h5
from onnx import TensorProto
from onnx_support import model_of, node, saved
from PIL import Image
from support import ROOT, run_program, run_python

EXAMPLE = ROOT / "examples" / "outlines.keras"
CAT = ROOT / "examples" / "cat.jpg"
X = np.random.default_rng(0).normal(size=(1, 5, 5, 2)).astype(np.float32)


def copy_h5(source, target, rename=str, store=None, **options):
    """Writes the same model again, with other options for the file or for its data sets."""

    def copy(old, new):
        for key, value in old.attrs.items():
            if key == "layer_names":
                value = [rename(name) for name in value]
            new.attrs[key] = rename(value) if key == "model_config" else value
        for name, member in old.items():
            if isinstance(member, h5py.Group):
                copy(member, new.create_group(rename(name)))
            else:
                new.create_dataset(name, data=member[()], **(store or {}))

    with h5py.File(source) as old, h5py.File(target, "w", **options) as new:
        copy(old, new)
    return target


@pytest.fixture(scope="module")
def h5_files(tmp_path_factory):
    """One model as Keras saves it, and in HDF5's other structures."""
    folder = tmp_path_factory.mktemp("h5")
    keras = framework("keras")
    layers = [keras.layers.Conv2D(3, 3), keras.layers.BatchNormalization()]
    layers += [keras.layers.ReLU(name=f"unit{i}") for i in range(8)]
    model = randomized(keras.Sequential([keras.Input(X.shape[1:]), *layers]))
    model.save(plain := folder / "plain.h5")
    packed = {"compression": "gzip", "shuffle": True, "dtype": "f8"}
    files = [
        plain,
        copy_h5(plain, folder / "latest.h5", libver="latest"),
        copy_h5(plain, folder / "packed.h5", store=packed, userblock_size=512),
        # Such names make a group of the newer kind, whose members are of the older.
        copy_h5(plain, folder / "accents.h5", lambda name: name.replace("unit0", "unité")),
    ]
    with h5py.File(files[-1], "r+") as file:
        record = np.zeros(2, [("a", "i2"), ("b", "f4", (2, 3)), ("c", "c8")])
        file.attrs.update(flag=True, record=record, nothing=h5py.Empty("f"), link=file.ref)
        file["alias"], file["again"] = h5py.SoftLink("/model_weights"), file["model_weights"]
    return files, model(X).numpy()


def test_sound_h5_files_of_every_structure(h5_files):
    files, want = h5_files
    for path in files:
        np.testing.assert_allclose(cnnscope.load(path).run(X)["unit7"], want, atol=1e-5)


@pytest.mark.parametrize("trials", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_no_change_to_an_h5_file_does_harm(h5_files, trials, tmp_path):
    files, _ = h5_files
    script = Path(__file__).with_name("damage_trials.py")
    report = run_python(script, trials, tmp_path, files[0], *files).stdout
    print(report)
    assert "exit 1" in report and "refused in Python" in report


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    ("at", "value"), [(8, 2**40), (16, 9999), (24, 0), (24, 2**31), (24, 2**64 - 16)]
)
def test_a_damaged_heap_of_strings(libver, at, value, tmp_path):
    """The heap's size, and its first string's number and size."""
    plain = write_h5(tmp_path / "plain.h5", sequential((2,), entry("ReLU", "y")))
    data = bytearray(copy_h5(plain, tmp_path / "sound.h5", libver=libver).read_bytes())
    struct.pack_into("<Q", data, data.index(b"GCOL") + at, value)
    (tmp_path / "model.h5").write_bytes(data)
    assert "damaged" in run_program("summary", tmp_path / "model.h5", status=1).stderr


def test_damage_that_would_give_other_weights(tmp_path):
    arrays = {"kernel:0": np.eye(2, dtype="f"), "bias:0": np.ones(2, "f")}
    config = sequential((2,), entry("Dense", "y", units=2))
    path = write_h5(tmp_path / "model.h5", config, {"y": arrays}, keras_version="2.4.0")
    with h5py.File(path) as file:
        kernel, bias = (file["model_weights/y"][name].id.get_offset() for name in arrays)
    sound = path.read_bytes()
    float32 = bytes([23, 8, 0, 23, 127])
    for old, new in [
        (struct.pack("<QQ", bias, 8), struct.pack("<QQ", kernel + 4, 8)),
        (float32, float32[:-1] + bytes([126])),
    ]:
        assert old in sound
        path.write_bytes(sound.replace(old, new))
        with pytest.raises(cnnscope.Error, match="damaged"):
            cnnscope.load(path).run(np.eye(2, dtype="f"))


def with_zeros(path, part):
    data = path.read_bytes()
    assert any(part) and part in data
    path.write_bytes(data.replace(part, bytes(len(part))))


@pytest.mark.parametrize("padding", [0, 20 << 20])
def test_zeroed_weights_fail_the_archives_checksum(padding, tmp_path):
    def pad(files):
        files["model.weights.h5"] += np.random.default_rng(0).bytes(padding)

    path = rewrite_archive(EXAMPLE, tmp_path / "model.keras", pad)
    cnnscope.load(path)
    with h5py.File(io.BytesIO(zipfile.ZipFile(EXAMPLE).read("model.weights.h5"))) as weights:
        with_zeros(path, weights["layers/conv2d/vars/0"][()].tobytes())
    for options in [{"model": path}, {"model": EXAMPLE, "weights": path}]:
        with pytest.raises(cnnscope.Error, match=r"model\.keras: .*damaged"):
            cnnscope.load(options.pop("model"), **options)
    assert "damaged" in run_program("dump", path, CAT, "-o", tmp_path / "a.npz", status=1).stderr
    run_program("summary", path, status=0 if padding else 1)


def test_zeroed_values_fail_an_npz_files_checksum(tmp_path):
    for name in "ab":
        np.savez(tmp_path / f"{name}.npz", layer=X)
    with_zeros(tmp_path / "b.npz", X.tobytes()[:40])
    done = run_program("diff", tmp_path / "a.npz", tmp_path / "b.npz", status=1)
    assert "b.npz" in done.stderr and "damaged" in done.stderr


def test_every_change_to_a_png_is_refused(tmp_path):
    picture, exif = Image.fromarray(np.arange(16, dtype="u1").reshape(4, 4)), Image.Exif()
    exif[0x112] = 6
    picture.save(path := tmp_path / "a.png", compress_level=0, exif=exif, transparency=3)
    model, sound = cnnscope.load(EXAMPLE), path.read_bytes()
    model.run(path)
    for at in range(8, sound.index(b"IEND") - 4):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        with pytest.raises(cnnscope.Error, match=r"damaged|cut short"):
            model.run(path)
    for harmless in (sound[:-12], sound + b"what follows the end is not read"):
        path.write_bytes(harmless)
        model.run(path)


MISTAKEN = {
    "gzip": gzip.compress(b"anything"),
    "HTML": b"\xef\xbb\xbf\n\n<!-- sign in -->\n<!DOCTYPE html><HTML></HTML>",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
}


@pytest.mark.parametrize("kind", MISTAKEN)
def test_what_a_download_leaves_is_named(kind, tmp_path):
    def write(name):
        (tmp_path / name).write_bytes(MISTAKEN[kind])
        return tmp_path / name

    zipfile.ZipFile(EXAMPLE).extractall(tmp_path / "folder")
    write("folder/model.weights.h5")
    (tmp_path / "net.json").write_text(json.dumps(sequential((2,), entry("ReLU", "y"))))
    write("net.h5")
    graph = model_of([node("Mul", "x w")], [1, 1])
    weight = graph.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[99])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=write("weights").name)
    out = ["-o", tmp_path / "out.npz"]
    for arguments in [
        ["summary", write("model.h5")],
        ["summary", tmp_path / "folder"],
        ["summary", tmp_path / "net.json"],
        ["summary", saved(graph, tmp_path)],
        ["dump", EXAMPLE, write("a.jpg"), *out],
        ["dump", EXAMPLE, write("a.npy"), *out],
        ["diff", write("a.npz"), write("b.npz")],
        ["maps", EXAMPLE, CAT, "--labels", write("a.txt"), "-o", tmp_path / "maps"],
    ]:
        message = run_program(*arguments, status=1).stderr
        assert kind in message.replace(str(tmp_path), ""), arguments
