"""A scan's numbers: whole, resumed, merged and on Dask."""

import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cnnscope
import numpy as np
import pytest
from PIL import Image
from scan_support import (
    ACTIVATIONS,
    CLASSES,
    HEIGHT,
    WIDTH,
    assert_matches_numpy,
    node,
    pictures_in,
    random_weights,
    reference_values,
    run_scan,
    save_network,
    save_pictures,
    save_token_model,
    save_token_pictures,
)
from support import assert_close, interrupt_program
from viewer_support import save_model

UNIT = {"preprocess": "unit"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("scan")
    path, folder = save_network(root / "net.onnx"), save_pictures(root / "pictures")
    model, pictures = cnnscope.load(path), pictures_in(folder)
    return SimpleNamespace(
        path=path,
        folder=folder,
        model=model,
        pictures=pictures,
        values=reference_values(path, pictures),
        whole=model.scan(folder, **UNIT),
    )


def test_a_whole_scan_equals_numpy(data):
    assert list(data.whole) == ACTIVATIONS
    assert data.whole.classes == CLASSES
    assert_matches_numpy(data.whole, data.values, data.pictures)


def test_any_layers_and_length_of_list(data):
    scan = data.model.scan(data.folder, layers="*", top=31, **UNIT)
    assert list(scan) == list(data.values)
    assert_matches_numpy(scan, data.values, data.pictures, top=31)


@pytest.mark.parametrize("threads", [1, 5])
def test_threads_and_the_order_of_paths_change_no_bit(data, threads):
    scan = data.model.scan(reversed(data.pictures), threads=threads, **UNIT)
    assert pickle.dumps(scan) == pickle.dumps(data.whole)


KILLED = """
import cnnscope, os, sys, time
def listener(done, total):
    time.sleep(0.01)
    if done == 17:
        os.kill(os.getpid(), 9)
model = cnnscope.load(sys.argv[1])
model.scan(*sys.argv[2:], preprocess="unit", checkpoint_every=0, progress=listener)
"""


def test_a_killed_scan_resumes_to_the_same_files(data, tmp_path):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, data.path, data.folder, tmp_path / "resumed"],
        env=os.environ | {"PYTHONPATH": str(Path(cnnscope.__file__).parents[1])},
    )
    assert killed.returncode == -signal.SIGKILL
    done = cnnscope.Scan.load(tmp_path / "resumed").scanned
    assert 0 < done <= 17
    assert (
        f"resuming: {done} of 31" in run_scan(data.path, data.folder, tmp_path / "resumed").stderr
    )
    run_scan(data.path, data.folder, tmp_path / "whole")
    for file in (tmp_path / "whole").iterdir():
        assert file.read_bytes() == (tmp_path / "resumed" / file.name).read_bytes(), file.name
    assert_matches_numpy(cnnscope.Scan.load(tmp_path / "resumed"), data.values, data.pictures)


def test_an_interruption_keeps_all_that_is_done(data, tmp_path):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    options = {"checkpoint": tmp_path / "kept", "checkpoint_every": 1e9, **UNIT}
    with pytest.raises(KeyboardInterrupt):
        data.model.scan(data.folder, progress=interrupt, **options)
    heard = []
    scan = data.model.scan(data.folder, progress=lambda *step: heard.append(step), **options)
    assert heard == [(done, 26) for done in range(1, 27)]
    assert pickle.dumps(scan) == pickle.dumps(data.whole)


def test_ctrl_c_ends_the_program_with_a_checkpoint(data, tmp_path):
    model = save_network(tmp_path / "open.onnx", shape=(1, 3, "h", "w"))
    command = ["scan", model, data.folder, "-o", tmp_path / "out", "--size", "1200x1200"]
    interrupt_program(*command, once_it_shows="] 4/31 pictures")
    assert cnnscope.Scan.load(tmp_path / "out").scanned >= 4
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["checkpoint.scan"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--top", "3"], "top lists of 9"),
        (["--layers", "relu2,relu3"], "other layers"),
        (["--layers", "relu1"], "other layers"),
        (["--bgr"], "other preprocessing"),
        (["--zero", "relu1:0"], "neither --zero nor --mask"),
        (["--mask", "0,0,5,5"], "neither --zero nor --mask"),
        (["--resize", "nearest"], "bilinear resizing"),
    ],
)
def test_a_checkpoint_with_other_options_is_refused(data, tmp_path, options, complaint):
    data.whole.save(tmp_path / "checkpoint.scan")
    before = (tmp_path / "checkpoint.scan").read_bytes()
    message = run_scan(data.path, data.folder, tmp_path, *options, status=1).stderr
    assert complaint in message and "--restart" in message
    assert (tmp_path / "checkpoint.scan").read_bytes() == before
    run_scan(data.path, data.folder, tmp_path, *options, "--restart", "--channels", "0")


def test_a_checkpoint_of_other_weights_is_refused(data, tmp_path):
    import onnx

    path = tmp_path / "net.onnx"
    onnx.save(
        onnx.load(data.path), path, save_as_external_data=True, location="w", size_threshold=0
    )
    run_scan(path, data.folder, tmp_path / "out")
    weights = bytearray((tmp_path / "w").read_bytes())
    weights[0] ^= 1
    (tmp_path / "w").write_bytes(weights)
    assert "another model" in run_scan(path, data.folder, tmp_path / "out", status=1).stderr
    with pytest.raises(cnnscope.UsageError, match="another model"):
        cnnscope.Scan.load(tmp_path / "out", cnnscope.load(path)).hits("relu1", 0)


def test_a_folder_may_move_and_grow_but_not_change(data, tmp_path):
    options = {"checkpoint": tmp_path / "kept", **UNIT}
    first = shutil.copytree(data.folder, tmp_path / "first", ignore=shutil.ignore_patterns("hor*"))
    data.model.scan(first, **options)
    second = shutil.copytree(data.folder, tmp_path / "second", copy_function=shutil.copy)
    heard = []
    grown = data.model.scan(second, progress=lambda _, total: heard.append(total), **options)
    assert set(heard) == {10}
    assert_matches_numpy(grown, data.values, pictures_in(second))
    shutil.copy(second / "cats/02.png", second / "cats/01.png")
    with pytest.raises(cnnscope.Error, match=r"'cats/01\.png', which has changed"):
        data.model.scan(second, **options)
    (second / "cats/01.png").unlink()
    with pytest.raises(cnnscope.Error, match=r"'cats/01\.png', which is not among"):
        data.model.scan(second, **options)


def test_other_pictures_with_the_same_names_and_times_are_not_resumed(data, tmp_path):
    other = shutil.copytree(data.folder, tmp_path / "other")
    shutil.copy(other / "cats/02.png", other / "cats/01.png")
    shutil.copystat(data.folder / "cats/01.png", other / "cats/01.png")
    data.model.scan(data.folder, checkpoint=tmp_path / "kept", **UNIT)
    with pytest.raises(cnnscope.Error, match="has changed"):
        data.model.scan(other, checkpoint=tmp_path / "kept", **UNIT)


def test_parts_merge_in_any_order(data):
    groups = [data.pictures[:4], data.pictures[4::2], data.pictures[5::2]]
    parts = [pickle.loads(pickle.dumps(data.model.scan(group, **UNIT))) for group in groups]
    for order in itertools.permutations(parts):
        merged = cnnscope.Scan.merge([cnnscope.Scan.merge(order[:2]), order[2]])
        assert merged.pictures == data.pictures
        for name, whole in data.whole.items():
            for field in ("top_values", "top_pictures", "top_positions", "sparsity"):
                assert np.array_equal(getattr(merged[name], field), getattr(whole, field))
            for field in ("mean", "variance", "class_means"):
                assert_close(getattr(merged[name], field), getattr(whole, field), 1e-12)
    with pytest.raises(cnnscope.UsageError, match="count twice"):
        cnnscope.Scan.merge([parts[0], data.whole])
    with pytest.raises(cnnscope.UsageError, match="top lists"):
        cnnscope.Scan.merge([parts[0], data.model.scan(groups[1], top=2, **UNIT)])


def test_the_program_merges_parts(data, tmp_path):
    for part in "13":
        run_scan(data.path, data.folder, tmp_path / part, "--part", f"{part}/3")
    assert cnnscope.Scan.load(tmp_path / "3").scanned == 11
    merges = ["--merge", tmp_path / "3", "--merge", tmp_path / "1"]
    assert "10/10 pictures" in run_scan(data.path, data.folder, tmp_path / "all", *merges).stderr
    run_scan(data.path, data.folder, tmp_path / "all", *merges)
    assert_matches_numpy(cnnscope.Scan.load(tmp_path / "all"), data.values, data.pictures)


def test_dask_survives_a_killed_worker(data, tmp_path):
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **settings) as cluster,
        Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(done, total):
            if victims:
                assert done < total
                os.kill(victims.pop(), signal.SIGKILL)

        paths = [*data.pictures, data.folder / "cats/absent.png"]
        scan = data.model.scan(paths, tmp_path, client=client, progress=kill_one, **UNIT)
        # A live model's file is gone by the time that it scans.
        gone = shutil.copy(data.path, tmp_path / "gone.onnx")
        live = cnnscope.Model(cnnscope._core.Model.load(gone, "", {}, "live.onnx"))
        gone.unlink()
        assert_matches_numpy(live.scan(data.folder, client=client, **UNIT), data.values, paths[:-1])
        changes = {"zero": {"relu1": [2]}, "mask": (0, 0, 9, 9), "labels": list("abcde"), **UNIT}
        changed = data.model.scan(data.folder, client=client, **changes)
        earlier = shutil.copy(Path(__file__).with_name("version1_tokens.scan"), tmp_path / "old")
        tokens = cnnscope.load(save_token_model(tmp_path / "tokens.onnx"))
        more = save_token_pictures(tmp_path / "more", 6)
        resumed = tokens.scan(more, checkpoint=earlier, top=3, client=client)
    assert not victims
    assert list(scan.unreadable) == paths[-1:]
    assert_matches_numpy(scan, data.values, data.pictures)
    assert cnnscope.Scan.load(tmp_path).scanned == 31
    assert scan.predictions == data.whole.predictions
    assert changed.predictions == data.model.scan(data.folder, **changes).predictions
    assert len(changed.predictions) == 31 and changed["relu1"].dead[2]
    assert (resumed.scanned, resumed["relu"].extents, resumed.predictions) == (6, (12,), [])


@pytest.mark.parametrize("shape", [(4, 3, HEIGHT, WIDTH), ("n", 3, "h", "w")])
def test_fixed_batches_and_open_sizes(data, tmp_path, shape):
    model = cnnscope.load(save_network(tmp_path / "net.onnx", shape=shape))
    scan = model.scan(data.folder, size=(HEIGHT, WIDTH), **UNIT)
    assert_matches_numpy(scan, data.values, data.pictures)
    assert_close(scan.hits("relu2", 1)[0].projection, data.whole.hits("relu2", 1)[0].projection)


def test_layers_that_need_another_input_are_left_out(data, tmp_path):
    import onnx

    model = onnx.load(data.path)
    lift = next(weight for weight in model.graph.initializer if weight.name == "lift")
    model.graph.initializer.remove(lift)
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("lift", lift.data_type, [1, 5]))
    onnx.save(model, tmp_path / "two.onnx")
    scan = cnnscope.load(tmp_path / "two.onnx").scan(data.folder, tmp_path, **UNIT)
    assert list(scan) == ACTIVATIONS[:2]
    assert_matches_numpy(scan, data.values, data.pictures)


def test_a_quantised_model_has_activations(data, shared):
    scan = cnnscope.load(shared / "models/resnet8_qdq_nhwc.onnx").scan(data.folder)
    assert sum(name.endswith("/Relu:0") for name in scan) == 7


def test_pictures_of_all_sizes_get_one(tmp_path):
    model = cnnscope.load(save_network(tmp_path / "net.onnx", shape=(1, 3, "h", "w")))
    for side in (5, 300):
        Image.effect_noise((side, 2 * side), 60).save(tmp_path / f"{side}.png")
    scan = model.scan(tmp_path, **UNIT)
    assert (scan.size, scan.classes, scan.scanned) == ((224, 224), [], 2)
    layer = scan["relu1"]
    assert np.isnan(layer.selectivity).all()
    assert (layer.top_pictures[:, 2:] == -1).all() and len(scan.hits("relu1", 0)) == 2
    runs = model.run([tmp_path / "5.png", tmp_path / "300.png"], size=(224, 224), **UNIT)
    assert_close(layer.mean, np.float64(runs["relu1"]).mean(axis=(0, 2, 3)), 1e-5)


def test_a_large_mean_and_values_that_are_not_finite(data, tmp_path):
    nodes = [
        node("Conv", ["x", "k1", "b1"], ["conv"]),
        node("Sqrt", ["conv"], ["root"]),
    ]
    weights = {"k1": random_weights()["k1"], "b1": [0, 3000, -100, 0, 0, 0, 0]}
    path = save_model(tmp_path / "nan.onnx", nodes, weights, [1, 3, HEIGHT, WIDTH])
    scan = cnnscope.load(path).scan(data.folder, tmp_path / "out", layers="*", **UNIT)
    values = reference_values(path, data.pictures)
    np.testing.assert_allclose(
        scan["conv"].variance, np.float64(values["conv"]).var(axis=(0, 2, 3)), rtol=1e-3
    )
    root = np.ma.masked_invalid(np.float64(values["root"]))
    np.testing.assert_allclose(scan["root"].mean, root.mean(axis=(0, 2, 3)).filled(np.nan), 1e-4)
    np.testing.assert_allclose(scan["root"].top_values[0, 0], root[:, 0].max(), 1e-5)
    assert (scan["root"].top_pictures[2] == -1).all()
    assert scan.findings[0].kind == "non_finite"
    assert scan.findings[0].channels == {"root": [0, 2, 3, 4, 5, 6]}
