"""Files that change under a loaded model, links out of a model's folder, and outputs in the way."""

import os
import shutil
import signal
import subprocess
import time
import zipfile

import cnnscope
import numpy as np
import onnx
import pytest
from keras_support import framework
from onnx_support import model_of, node
from PIL import Image
from support import PROGRAM, ROOT, run_program

EXAMPLE = ROOT / "examples" / "outlines.keras"
CAT = ROOT / "examples" / "cat.jpg"
X = np.ones((1, 4, 4, 3), np.float32)
MODELS = ["a.keras", "a.h5", "half.h5", "unzipped", "pair.json", "shards.json", "a.onnx", "b.onnx"]


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """For 1 and 2, a folder of models of every kind whose weights are all that number."""
    keras, root = framework("keras"), tmp_path_factory.mktemp("versions")

    def filled(value, dtype):
        layers = [
            keras.layers.Dense(n, use_bias=False, dtype=dtype, name=f"y{n}") for n in (3, 999)
        ]
        model = keras.Sequential([keras.Input(X.shape[1:]), *layers])
        model.set_weights([np.full_like(weight, value) for weight in model.get_weights()])
        return model

    for value in (1, 2):
        (folder := root / str(value)).mkdir()
        filled(value, "float16").save(folder / "half.h5")
        model = filled(value, "float32")
        model.save(folder / "a.keras")
        model.save(folder / "a.h5")
        zipfile.ZipFile(folder / "a.keras").extractall(folder / "unzipped")
        for name in ("pair", "shards"):
            (folder / f"{name}.json").write_text(model.to_json())
        model.save_weights(folder / "pair.weights.h5")
        model.save_weights(folder / "shards.weights.json", max_shard_size=12_000 / 1024**3)
        nodes = [node("MatMul", "x v", "y3"), node("MatMul", "y3 w", "y999"), node("Relu", "y999")]
        graph = model_of(nodes, X.shape, **dict(zip("vw", model.get_weights(), strict=True)))
        onnx.save(graph, folder / "a.onnx")
        onnx.save(graph, folder / "b.onnx", save_as_external_data=True, location="b.data")
    return root


def overwrite(path, newer):
    """As `cp -p` does with two files of one age."""
    before = path.stat()
    with path.open("r+b") as file:
        file.write(newer.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path, _):
    os.truncate(path, 0)


def replace(path, newer):
    os.replace(shutil.copy(newer, path.with_name("new")), path)


def change_all(change, folder, versions):
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        change(path, versions / "2" / path.relative_to(folder))


@pytest.fixture
def folder(versions, tmp_path):
    return shutil.copytree(versions / "1", tmp_path / "models")


@pytest.mark.parametrize("change", [overwrite, truncate, replace])
def test_a_loaded_model_keeps_its_weights(change, folder, versions):
    models = {name: cnnscope.load(folder / name) for name in MODELS}
    change_all(change, folder, versions)
    for name, model in models.items():
        assert (model.run(X)["y999"] == 9).all(), name
        if change is not truncate:
            assert (cnnscope.load(folder / name).run(X)["y999"] == 36).all(), name


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, silence_logs=50, **settings) as cluster, Client(cluster) as made:
        yield made


@pytest.mark.parametrize("change", [overwrite, truncate])
def test_a_scan_on_dask_stops_when_the_file_has_changed(change, folder, versions, client):
    models = {name: cnnscope.load(folder / name) for name in MODELS}
    asked = {"layers": "y999", "client": client, "preprocess": "unit"}
    assert models["pair.json"].scan([CAT], **asked).scanned == 1
    change_all(change, folder, versions)
    for name, model in models.items():
        with pytest.raises(cnnscope.Error, match=f"{name}: the file changed"):
            model.scan([CAT], **asked)


def held_at_its_first_note(*arguments):
    """Starts the program with stderr full. Gives what lets it go on, and waits for its end."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    filled = os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    child = subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.DEVNULL, stderr=writer)
    os.close(writer)
    deadline = time.monotonic() + 60
    while True:
        with open(f"/proc/{child.pid}/wchan") as place:
            if "pipe" in place.read():
                break
        assert child.poll() is None and time.monotonic() < deadline
        time.sleep(0.002)

    def finish():
        with open(reader, "rb") as errors:
            return errors.read()[filled:].decode(), child.wait(60)

    return finish


@pytest.fixture
def white(tmp_path):
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (4, 4), "white").save(path := tmp_path / "pictures" / "white.png")
    return path


@pytest.mark.parametrize("change", [overwrite, truncate, replace])
@pytest.mark.parametrize("name", MODELS)
def test_a_short_command_stops_if_the_file_changes(name, change, folder, versions, white, tmp_path):
    (out := tmp_path / "out").mkdir()
    options = ["--preprocess", "unit", "-o", out / "a.npz"]
    finish = held_at_its_first_note("dump", folder / name, white, *options)
    change_all(change, folder, versions)
    message, status = finish()
    if change is replace:
        assert status == 0, message
        assert (np.load(out / "a.npz")["y999"] == 9).all()
    else:
        assert status == 1 and "the file changed" in message, message
        assert not list(out.iterdir())


@pytest.mark.parametrize("command", ["scan", "view"])
def test_a_long_command_goes_on(command, folder, versions, white, tmp_path):
    data, out = (white.parent, "scan") if command == "scan" else (white, "page.html")
    options = ["--preprocess", "unit", "-o", tmp_path / out]
    finish = held_at_its_first_note(command, folder / "a.keras", data, *options)
    change_all(truncate, folder, versions)
    message, status = finish()
    assert status == 0, message


@pytest.mark.parametrize(
    ("name", "linked"),
    [
        ("unzipped", "unzipped/model.weights.h5"),
        ("unzipped", "unzipped/metadata.json"),
        ("pair.json", "pair.weights.h5"),
        ("shards.json", "shards_00001.weights.h5"),
        ("b.onnx", "b.data"),
    ],
)
def test_a_link_is_not_followed_out_of_the_folder(name, linked, folder, tmp_path):
    (folder / linked).symlink_to((folder / linked).rename(tmp_path / "elsewhere"))
    with pytest.raises(cnnscope.Error, match="outside the model's folder"):
        cnnscope.load(folder / name)


def test_a_keras_folder_in_a_cache_of_links(folder, tmp_path):
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate(list((folder / "unzipped").iterdir())):
        path.symlink_to(path.rename(tmp_path / "blobs" / str(number)))
    assert (cnnscope.load(folder / "unzipped").run(X)["y999"] == 9).all()


def test_a_read_only_file_is_not_replaced_and_a_private_one_stays_so(tmp_path):
    (path := tmp_path / "out.npz").write_text("kept")
    path.chmod(0o444)
    assert "read-only" in run_program("dump", EXAMPLE, CAT, "-o", path, status=1).stderr
    assert path.read_text() == "kept"
    path.chmod(0o600)
    run_program("dump", EXAMPLE, CAT, "-o", path)
    assert path.stat().st_mode & 0o777 == 0o600 and zipfile.is_zipfile(path)


def test_the_parts_of_a_killed_run_are_removed_by_the_next(tmp_path):
    def parts():
        return set(tmp_path.glob(".*.part"))

    def dump():
        run_program("dump", EXAMPLE, CAT, "-o", tmp_path / "b.npz")

    left = set()
    while not left:  # a run may finish before it is caught
        child = subprocess.Popen([PROGRAM, "dump", EXAMPLE, *[CAT] * 32, "-o", tmp_path / "a.npz"])
        while not parts() and child.poll() is None:
            pass
        assert not child.returncode
        child.send_signal(signal.SIGSTOP)
        if child.returncode is None:
            os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        left = parts()
        try:
            dump()
            assert parts() == left
        finally:
            child.kill()
            child.wait()
    # Another machine's run may still be writing, unless it has been silent for a day.
    recent, old = (tmp_path / f".cnnscope-{child.pid}-{n}-0.part" for n in (0, 1))
    for path in (recent, old, foreign := tmp_path / ".video.part"):
        path.touch()
    for path in (old, foreign):
        os.utime(path, (0, time.time() - 25 * 3600))
    dump()
    assert parts() == {recent, foreign}
