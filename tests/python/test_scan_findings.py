"""Each finding, on a planted fault and on a sound network."""

import cnnscope
import numpy as np
import pytest
from scan_support import (
    HEIGHT,
    WIDTH,
    node,
    pictures_in,
    random_weights,
    reference_values,
    save_network,
    save_pictures,
)
from viewer_support import save_model

SHAPE = [1, 3, HEIGHT, WIDTH]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_pictures(tmp_path_factory.mktemp("pictures"))


def findings(path, folder, **options):
    scan = cnnscope.load(path).scan(folder, **({"preprocess": "unit"} | options))
    return {finding.kind: finding for finding in scan.findings}


def test_a_sound_network_has_none(folder, tmp_path):
    assert findings(save_network(tmp_path / "net.onnx"), folder, layers="relu[12]") == {}


def test_dead_constant_and_repeated_channels(folder, tmp_path):
    weights = random_weights()
    kernel = weights["k1"]
    weights["b1"][[1, 2]] = -50, 0.5
    kernel[2] = 0
    kernel[5] = 3 * kernel[0] + np.random.default_rng(1).normal(0, 0.01, kernel[0].shape)
    found = findings(save_network(tmp_path / "net.onnx", weights), folder, layers="relu1")
    assert {kind: finding.channels for kind, finding in found.items()} == {
        "dead": {"relu1": [1]},
        "constant": {"relu1": [2]},
        "duplicate": {"relu1": [5]},
    }
    assert found["duplicate"].originals == {"relu1": [0]}


def test_duplicates_agree_with_the_true_correlations(folder, tmp_path):
    """Many channels from few directions have every correlation, and some rarely fire."""
    random = np.random.default_rng(2)
    kernel = np.tensordot(random.normal(size=(300, 6)), random_weights()["k1"][:6], 1)
    kernel[::7] = kernel[1::7] + random.normal(0, 0.02, kernel[1::7].shape)
    bias = np.repeat(random.uniform(-4, 0, 43), 7)[:300]
    nodes = [node("Conv", ["x", "k", "b"], ["conv"]), node("Relu", ["conv"], ["relu"])]
    path = save_model(tmp_path / "net.onnx", nodes, {"k": kernel, "b": bias}, SHAPE)
    values = reference_values(path, pictures_in(folder))["relu"].swapaxes(0, 1).reshape(300, -1)
    with np.errstate(invalid="ignore"):
        correlations = np.tril(np.nan_to_num(np.corrcoef(values)), -1)
    found = findings(path, folder)["duplicate"]
    assert correlations[found.channels["relu"], found.originals["relu"]].min() > 0.95
    # A channel that one picture dominates gives too little evidence, unless the copy is exact.
    by_picture = (values.reshape(300, 31, -1) ** 2).sum(axis=2)
    clear = (correlations.max(axis=1) > 0.998) & (by_picture.max(1) < 0.3 * by_picture.sum(1))
    assert clear.sum() > 10
    assert set(np.flatnonzero(clear)) <= set(found.channels["relu"])


def test_a_field_beyond_the_input_is_no_finding(folder, tmp_path):
    nodes = []
    for i, source in enumerate(["x", "relu0", "relu1"]):
        nodes += [
            node("Conv", [source, "k"], [f"conv{i}"], pads=[10] * 4, dilations=[10, 10]),
            node("Relu", [f"conv{i}"], [f"relu{i}"]),
        ]
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 3))
    found = findings(save_model(tmp_path / "net.onnx", nodes, {"k": kernel}, SHAPE), folder)
    assert "field" not in found


def test_batch_normalization_far_from_the_data(folder, tmp_path):
    def save(mean, variance):
        nodes = [
            node("Conv", ["x", "k"], ["conv"]),
            node("BatchNormalization", ["conv", "scale", "shift", "mean", "variance"], ["norm"]),
            node("Relu", ["norm"], ["relu"]),
        ]
        weights = {"k": random_weights()["k1"], "scale": np.full(7, 3), "shift": np.ones(7)}
        weights |= {"mean": mean, "variance": variance}
        return save_model(tmp_path / "net.onnx", nodes, weights, SHAPE)

    conv = reference_values(save(np.zeros(7), np.ones(7)), pictures_in(folder))["conv"]
    mean, variance = conv.mean(axis=(0, 2, 3)), conv.var(axis=(0, 2, 3))
    assert findings(save(mean + 0.3 * variance**0.5, 1.5 * variance), folder) == {}
    wrong_range = findings(save(mean, variance), folder, preprocess="raw")
    assert wrong_range["normalization"].channels == {"norm": list(range(7))}
    mean[4] -= 8 * variance[4] ** 0.5
    stale = findings(save(mean, variance), folder)["normalization"]
    assert stale.channels == {"norm": [4]}
    assert "8 deviations off" in stale.details["norm"]
