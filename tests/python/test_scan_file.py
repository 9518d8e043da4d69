"""A scan's stored form."""

import itertools
import shutil
import struct
import zlib
from pathlib import Path

import cnnscope
import numpy as np
import pytest
from scan_support import reference_values, run_scan, save_token_model, save_token_pictures
from support import assert_close

STORED = Path(__file__).with_name("version1.scan")


def test_version_1_opens():
    """The file is of two flat pictures, (51, 102, 153) and (255, 0, 51), through one Relu."""
    scan = cnnscope.Scan.load(STORED)
    assert [path.name for path in scan.pictures] == ["a.png", "b.png"]
    assert scan.classes == ["dark", "red"]
    assert_close(scan["y"].class_means, [[0.2, 1], [0.4, 0], [0.6, 0.2]], 1e-6)
    assert_close(scan["y"].variance, [0.16, 0.04, 0.04], 1e-6)
    assert scan["y"].sparsity.tolist() == [0, 0.5, 0]
    assert scan["y"].top_pictures.tolist() == [[1, 0], [0, 1], [0, 1]]


def test_a_damaged_scan_is_refused(tmp_path):
    stored, path = STORED.read_bytes(), tmp_path / "damaged"
    for damaged, complaint in [
        (stored[:-9], "damaged"),
        (stored[:900] + b"?" + stored[901:], "damaged"),
        (stored[:14] + b"\4" + stored[15:], "version 4"),
        (b"\x89PNG", "not a scan"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(cnnscope.Error, match=complaint):
            cnnscope.Scan.load(path)
    # With the checksum put right, each is refused or else safe to use.
    refused = 0
    for at, byte in itertools.product(range(16, 700), (b"\xff", b"\7")):
        body = stored[:at] + byte + stored[at + 1 : -4]
        path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
        try:
            scan = cnnscope.Scan.load(path)
            repr(scan), list(scan.values()), cnnscope.Scan.merge([scan])
        except cnnscope.Error:
            refused += 1
    assert 300 < refused < 1300


def test_a_token_model_is_scanned_in_its_grid(tmp_path):
    path, folder = save_token_model(tmp_path / "m.onnx"), save_token_pictures(tmp_path / "in", 6)
    run_scan(path, folder, tmp_path / "out")
    scan = cnnscope.Scan.load(tmp_path / "out", cnnscope.load(path))
    assert scan["relu"].extents == (3, 4)
    tokens = reference_values(path, scan.pictures)["relu"]
    for channel in range(3):
        best = scan.hits("relu", channel)[0]
        y, x = divmod(tokens[scan.pictures.index(best.picture), :, channel].argmax(), 4)
        assert (best.at, best.box) == ((y, x), (slice(4 * y, 4 * y + 4), slice(4 * x, 4 * x + 4)))


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_scan_of_tokens_opens_draws_and_resumes(tmp_path, version):
    """The program of that time made each file, of the first four pictures with `--top 3`."""
    path, folder = save_token_model(tmp_path / "m.onnx"), save_token_pictures(tmp_path / "in", 6)
    out = tmp_path / "out"
    out.mkdir()
    stored = shutil.copy(STORED.with_name(f"version{version}_tokens.scan"), out / "checkpoint.scan")
    assert stored.read_bytes()[14] == version
    tokens = reference_values(path, sorted(folder.rglob("*.bmp")))["relu"]
    earlier = cnnscope.Scan.load(out)
    assert (earlier["relu"].extents, earlier.accuracy, earlier.predictions) == ((12,), None, [])
    assert_close(earlier["relu"].mean, tokens[[0, 1, 3, 4]].mean(axis=(0, 1)), 1e-5)

    done = run_scan(path, folder, out, "--top", "3")
    assert "resuming: 4 of 6" in done.stderr and "no predictions" in done.stderr
    assert "accuracy" not in done.stdout and not (out / "predictions.csv").exists()
    assert (out / "top_000_relu.png").exists() and stored.read_bytes()[14] == 3
    scan = cnnscope.Scan.load(out, cnnscope.load(path))
    assert_close(scan["relu"].mean, tokens.mean(axis=(0, 1)), 1e-5)
    assert_close(scan["relu"].top_values, np.sort(tokens.max(axis=1), axis=0)[:2:-1].T, 1e-5)
    assert scan.hits("relu", 0)[0].projection.any()
    assert "accuracy" in run_scan(path, folder, out, "--restart").stdout


def test_an_earlier_scan_of_a_detector_resumes_under_its_own_preprocessing(shared, tmp_path):
    """Version 1 made the file, of the first four pictures and one layer, with `--top 3`."""
    model = cnnscope.load(shared / "zoo/yolox_nano.onnx")
    folder = save_token_pictures(tmp_path / "in", 6)
    stored = shutil.copy(STORED.with_name("version1_detector.scan"), tmp_path / "checkpoint.scan")
    [name] = cnnscope.Scan.load(stored)
    resumed = model.scan(folder, tmp_path / "out", checkpoint=stored, layers=name, top=3)
    earlier = {"preprocess": "unit", "rgb": True, "fit": "stretch", "resize": "bilinear"}
    assert_close(resumed[name].mean, model.scan(folder, layers=name, **earlier)[name].mean, 1e-5)
    assert model.scan(folder, layers=name).preprocessing.name == "raw"
    assert resumed.scanned == 6 and list((tmp_path / "out").glob("top_000_*.png"))


def test_damaged_answers_are_refused(tmp_path):
    model = cnnscope.load(save_token_model(tmp_path / "m.onnx"))
    scan = model.scan(save_token_pictures(tmp_path / "in", 2), preprocess="unit")
    scan.save(path := tmp_path / "stored")
    stored, refused = path.read_bytes(), 0
    for at in [*range(16, 500), *range(len(stored) - 150, len(stored) - 4)]:
        body = stored[:at] + b"\x7f" + stored[at + 1 : -4]
        path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
        try:
            scan = cnnscope.Scan.load(path)
            repr(scan), scan.predictions, scan.confusion, scan.mistakes
        except cnnscope.Error:
            refused += 1
    assert 100 < refused < 600
