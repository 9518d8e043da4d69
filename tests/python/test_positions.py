"""Tokens and windows are read as the grid that they came from, and heat lies where they do."""

import io
import json

import cnnscope
import numpy as np
import pytest
from onnx_support import noise, runtime_values, saved
from PIL import Image
from sheet_support import manifest_of
from small_networks import Builder, shifted_windows, transformer
from support import ROOT, assert_close, run_program

CAT = ROOT / "examples/cat.jpg"


def first_tile(layers, name, height, width):
    sheet = layers.sheet(name, bare=True, normalize="minmax", layout="strip")
    return np.asarray(Image.open(io.BytesIO(sheet.png())))[:height, :width]


def assert_drawn_as(tile, values):
    levels = (values - values.min()) / np.ptp(values) * 255
    assert np.abs(tile - levels).max() <= 1.01


@pytest.mark.parametrize("extra", [1, 2, 5])
def test_tokens_are_their_grid(extra, tmp_path):
    model, x = transformer(extra), noise((1, 3, 12, 20))
    loaded = cnnscope.load(saved(model, tmp_path))
    layers = loaded.summary().layers
    assert all(layers[name]["grid"] == [3, 5] for name in ("norm0", "attention1", "tokens"))
    assert "grid" not in layers["logits"]
    assert layers["norm0"]["receptive_field"]["stride"] == [4, 4]
    want = runtime_values(model, x, ["block0"])["block0"][0, extra:, 0].reshape(3, 5)
    assert_drawn_as(first_tile(loaded.run(x), "block0", 3, 5), want)
    assert loaded.receptive_field("norm0", (1, 3)) == np.index_exp[4:8, 12:16]


def test_windows_and_shifts_are_undone(tmp_path):
    model, x = shifted_windows(), noise((1, 3, 8, 12))
    loaded = cnnscope.load(saved(model, tmp_path))
    want = runtime_values(model, x, ["patches"])["patches"][0, 0]
    assert_drawn_as(first_tile(loaded.run(x), "windows", 4, 6), want)
    cams = [loaded.explain(x, "hirescam", layer=name).values for name in ("windows", "patches")]
    assert_close(*cams)


def test_each_item_of_a_batch_of_windows_has_its_own_grid(tmp_path):
    loaded, x = cnnscope.load(saved(shifted_windows(), tmp_path)), noise((3, 3, 8, 12))
    alone = [loaded.explain(item[None], layer="norm").values[0] for item in x]
    assert_close(loaded.explain(x, layer="norm").values, np.stack(alone))


def test_a_class_token_is_explained_where_the_patches_still_reach_it(tmp_path):
    loaded = cnnscope.load(saved(transformer(), tmp_path))
    why = loaded.explain(noise((1, 3, 12, 20)))
    assert (why.layer, why.values.shape, why.all_zero) == ("norm1", (1, 3, 5), False)


def test_attention_and_rollout_are_the_softmaxes(tmp_path):
    model, x = transformer(2), noise((1, 3, 12, 20))
    loaded = cnnscope.load(saved(model, tmp_path))
    first, last = map(
        runtime_values(model, x, ["attention0", "attention1"]).get, ["attention0", "attention1"]
    )
    assert_close(loaded.explain(x, "attention").values, last[:, :, 0, 2:].reshape(1, 2, 3, 5))
    chosen = loaded.explain(x, "attention", layer="block0", at=(1, 3))
    assert_close(chosen.values, first[:, :, 2 + 8, 2:].reshape(1, 2, 3, 5))
    assert chosen.box == (14, 6, 14, 6)
    early, late = ((each[0].mean(0) + np.eye(17)) / 2 for each in (first, last))
    assert_close(loaded.explain(x, "rollout").values, (late @ early)[0, 2:].reshape(1, 3, 5))


def test_attention_in_a_window_stays_in_it(tmp_path):
    loaded = cnnscope.load(saved(shifted_windows(), tmp_path))
    heads = loaded.explain(noise((1, 3, 8, 12)), "attention", at=(1, 3)).values[0]
    assert heads[:, 1:3, 3:5].sum((1, 2)) == pytest.approx([1, 1])


def moved(b, x, random, size):
    """One random move or window that keeps a bright spot where it is. Returns the new size."""
    height, width = size
    ones = lambda k: np.ones((1, 1, k, k), "f")  # noqa: E731
    choice = random.integers(8)
    if choice == 0:
        return b.op("Conv", x, ones(3)), (height - 2, width - 2)
    if choice == 1:
        return b.op("Transpose", x, perm=[0, 1, 3, 2]), (width, height)
    if choice == 2:
        return b.op("Slice", x, [-1], [-999], [3], [-1]), size
    if choice == 3:
        return b.op("Pad", x, [0, 0, 5, 0, 0, 0, 0, 3]), (height + 5, width + 3)
    if choice == 4:
        return b.op("Concat", b.cut(x, 3, 999, 2), b.cut(x, 0, 3, 2), axis=2), size
    if choice == 5:
        return b.op("Resize", x, "_", [1.0, 1.0, 2.0, 2.0], mode="linear"), (2 * height, 2 * width)
    if choice == 6:
        return b.op("ConvTranspose", x, ones(3)), (height + 2, width + 2)
    return b.op("Slice", x, [1, 2], [999, 999], [2, 3]), (height - 1, width - 2)


@pytest.mark.parametrize("seed", range(24))
def test_heat_peaks_on_the_spot_or_is_not_laid_over_the_picture(seed, tmp_path):
    random = np.random.default_rng(seed)
    b, x, size = Builder(), "x", (30, 36)
    for _ in range(3):
        x, size = moved(b, x, random, size)
    x = b.op("Flatten", b.op("GlobalAveragePool", b.op("Relu", x, name="maps")))
    b.op("Softmax", b.op("MatMul", x, np.float32([[1, -1]])))
    loaded = cnnscope.load(saved(b.model([1, 1, 30, 36]), tmp_path))
    spot = random.integers(12, 20, 2)
    y, x = np.ogrid[:30, :36]
    picture = np.exp(-((y - spot[0]) ** 2 + (x - spot[1]) ** 2) / 8, dtype="f")[None, None]
    why = loaded.explain(picture, layer="maps", class_index=0)
    if grid := loaded.summary().layers["maps"].get("grid"):
        # A roll may leave a grid along one axis alone, whose heat is in stripes.
        off = np.abs(np.unravel_index(why.heat.argmax(), (30, 36)) - spot)
        assert off[np.array(grid) > 1].max() <= 1
    else:
        assert "Concat" in [each.op_type for each in b.nodes], "only a roll can break the grid"
        with pytest.raises(cnnscope.UsageError):
            _ = why.heat


def test_a_pixel_shuffle_shares_out_its_cells(tmp_path):
    b = Builder()
    b.op("DepthToSpace", b.conv("x", 3, 8, 2, 2, 0), blocksize=2, name="y")
    loaded = cnnscope.load(saved(b.model([1, 3, 8, 12]), tmp_path))
    assert loaded.summary().layers["y"]["grid"] == [8, 12]


def test_maps_behind_a_dense_layer_are_drawn_beside_the_picture(tmp_path):
    b = Builder()
    x = b.op("Reshape", b.dense(b.op("Flatten", "x"), 48, 32), [1, 2, 4, 4])
    b.op("Flatten", b.op("GlobalAveragePool", b.op("Relu", x, name="maps")))
    loaded = cnnscope.load(saved(b.model([1, 3, 4, 4]), tmp_path))
    why = loaded.explain(CAT, layer="maps")
    assert any("beside" in note for note in why.notes) and why.png()
    with pytest.raises(cnnscope.UsageError, match="not known to lie"):
        _ = why.heat


def test_heat_is_zero_outside_a_crop(tmp_path):
    loaded = cnnscope.load(saved(transformer(), tmp_path))
    pixels = np.random.default_rng(0).integers(0, 255, (24, 80, 3), np.uint8)
    heat = loaded.explain(cnnscope.Picture(pixels), "rollout", fit="crop").heat
    assert heat.shape == (24, 80) and heat[:, 20:60].all()
    assert not heat[:, :20].any() and not heat[:, 60:].any()


def test_pca_draws_the_first_three_components(tmp_path):
    model, x = shifted_windows(), noise((1, 3, 8, 12))
    layers = cnnscope.load(saved(model, tmp_path)).run(x)
    rows = layers["patches"].reshape(8, -1).T
    u, _, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    drawn = np.asarray(
        Image.open(io.BytesIO(layers.sheet("windows", layout="pca", bare=True).png()))
    )
    for got, want in zip(drawn.reshape(24, 3).T, u.T[:3] * np.sqrt(24), strict=True):
        want = want * np.sign(want[np.abs(want).argmax()])
        assert np.abs(got - np.clip(128 + 64 * want, 0, 255)).max() <= 1


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_layers_go_by_their_modules(exporter, tmp_path):
    b = Builder()
    x = b.op("Relu", b.conv("x", 3, 4, name="getitem_1"), name="relu")
    x = b.op("Flatten", b.op("GlobalAveragePool", x), name="flat")
    b.dense(x, 4, 2)
    for each, path in zip(b.nodes, ["layer1.0.conv", "layer1.0.act"], strict=False):
        if exporter == "torchscript":
            each.name = f"/layer1/layer1.0/{path[9:]}/{each.op_type}"
        else:
            scopes = repr(["", "layer1", "layer1.0", path, "own_name"])
            each.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    path = saved(b.model([1, 3, 8, 8]), tmp_path)
    listed = json.loads(run_program("summary", path, "--json").stdout)["layers"]
    assert [each["module"] for each in listed[:2]] == ["layer1.0.conv", "layer1.0.act"]
    loaded = cnnscope.load(path)
    assert loaded.explain(CAT, layer="layer1.0.conv").layer == "getitem_1"
    assert loaded.explain(CAT, layer="layer1").layer == "relu"
    assert loaded.filters("layer1.0.conv").layer == "getitem_1"

    def drawn(*options):
        run_program("maps", path, CAT, "-o", tmp_path / "maps", *options)
        return [layer["name"] for layer in manifest_of(tmp_path / "maps")["layers"]]

    assert "flat" not in drawn() and "flat" in drawn("--layers", "*")
