"""`cnnscope dump` and `model.run`, with good input and bad."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import cnnscope
import keras
import numpy as np
import pytest
from keras_models import randomized, three_pair_classifier
from support import ROOT, run_program

PHOTO = ROOT / "examples/cat.jpg"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "classifier.keras"
    model = randomized(three_pair_classifier(keras))
    for number, layer in enumerate(model.layers):
        layer.name = f"layer{number}"
    model.save(path)
    return path


def test_dump_writes_what_python_returns(classifier, tmp_path):
    done = run_program("dump", classifier, PHOTO, "-o", tmp_path / "all.npz")
    assert done.stderr.startswith("preprocessing: unit")
    layers = cnnscope.load(classifier).run(PHOTO)
    with np.load(tmp_path / "all.npz") as written:
        assert list(written) == list(layers)
        for name, values in layers.items():
            np.testing.assert_allclose(written[name], values, atol=1e-5 * np.abs(values).max())


def test_values_do_not_depend_on_threads_or_on_which_layers_are_wanted(classifier):
    model = cnnscope.load(classifier)
    every = model.run(PHOTO, threads=1)
    with ThreadPoolExecutor(3) as pool:
        for some in pool.map(lambda n: model.run(PHOTO, ["layer[48]"], threads=n), [1, 2, 3] * 3):
            assert list(some) == ["layer4", "layer8"]
            for name, values in some.items():
                np.testing.assert_array_equal(values, every[name])


def test_arrays_are_not_copies_and_outlive_their_run(classifier):
    model = cnnscope.load(classifier)
    layers = model.run(PHOTO)
    first = layers["layer0"]
    assert np.shares_memory(first, layers["layer0"])
    before = first.copy()
    del layers
    model.run(np.zeros((64, 64, 3)))
    np.testing.assert_array_equal(first, before)


def test_results_do_not_change_when_the_caller_reuses_its_array(tmp_path):
    body = [keras.Input((2, 3)), keras.layers.Flatten(name="flat")]
    keras.Sequential(body).save(tmp_path / "model.keras")
    x = np.ones((1, 2, 3), np.float32)
    layers = cnnscope.load(tmp_path / "model.keras").run(x)
    x[:] = 5
    np.testing.assert_array_equal(layers["flat"], np.ones((1, 6)))


def test_a_mistyped_layer_suggests_the_nearest(classifier, tmp_path):
    done = run_program(
        "dump", classifier, PHOTO, "-o", tmp_path / "x.npz", "--layers", "layr3", status=2
    )
    assert "Did you mean 'layer3'?" in done.stderr


@pytest.mark.parametrize("role", ["model", "picture"])
@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "swapped", "text", "pipe"])
def test_bad_input_gets_one_line_and_leaves_nothing(classifier, tmp_path, role, fault):
    files = {"model": classifier, "picture": PHOTO}
    whole = files[role].read_bytes()
    other = files["picture" if role == "model" else "model"].read_bytes()
    bad = files[role] = tmp_path / f"bad{files[role].suffix}"
    contents = {
        "empty": b"",
        "truncated": whole[: len(whole) // 2],
        "swapped": other,
        "text": b"hi",
    }
    if fault in contents:
        bad.write_bytes(contents[fault])
    if fault == "pipe":
        os.mkfifo(bad)
    for command, output in (("dump", "out.npz"), ("maps", "out")):
        done = run_program(command, *files.values(), "-o", tmp_path / output, status=1)
        (line,) = done.stderr.splitlines()
        assert line.startswith(f"cnnscope: {bad}: ")
        assert set(tmp_path.iterdir()) <= {bad}


def test_an_input_is_never_overwritten(classifier, tmp_path):
    disguised = shutil.copy(PHOTO, tmp_path / "photo.npz")
    assert "inputs" in run_program("dump", classifier, disguised, "-o", disguised, status=2).stderr
    assert disguised.read_bytes() == PHOTO.read_bytes()


def test_an_array_of_the_wrong_shape_names_both_shapes(classifier):
    with pytest.raises(cnnscope.Error, match=r"\(1, 3, 64, 64\).*\(\?, 64, 64, 3\)"):
        cnnscope.load(classifier).run(np.zeros((1, 3, 64, 64)))


def test_a_size_past_the_machines_memory_is_refused(tmp_path):
    body = [keras.Input((None, None, 3)), keras.layers.Conv2D(2, 1)]
    keras.Sequential(body).save(tmp_path / "model.keras")
    arguments = [tmp_path / "model.keras", PHOTO, "-o", tmp_path / "x.npz"]
    assert "limit" in run_program("dump", *arguments, "--size", "90000x90000", status=1).stderr
