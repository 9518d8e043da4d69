"""Sheets against their formulas in NumPy, decoded by Pillow."""

import cnnscope
import matplotlib
import numpy as np
import pytest
from PIL import Image
from sheet_support import (
    assert_levels,
    identity_model,
    layers_holding,
    opened,
    side_by_side,
    standardised,
)

BARE_STRIP = {"bare": True, "layout": "strip"}
MAGENTA, RED = (255, 0, 255), (255, 0, 0)


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(size=(1, *shape)).astype(np.float32)


def coloured(picture, colour):
    return (np.asarray(picture.convert("RGB")) == colour).all(-1)


@pytest.mark.parametrize(
    "shape",
    [(7, 7, 2048), (300, 300, 16), (1, 2, 1), (5, 3, 3), (33, 65, 17), (5, 9, 1000), (513, 700, 1)],
)
def test_bare_strip_is_the_formula(tmp_path, shape):
    values = np.maximum(noise(*shape), -1) * np.linspace(0.1, 9, shape[-1], dtype=np.float32)
    sheet = layers_holding(tmp_path, values).sheet("same", **BARE_STRIP)
    assert_levels(opened(sheet), side_by_side(standardised(values[0])))


@pytest.mark.parametrize(("scale", "offset"), [(0.1, 1000), (1e-25, 0), (1e30, 0), (5e37, 1e37)])
def test_statistics_hold_at_any_scale(tmp_path, scale, offset):
    values = (noise(90, 70, 5).astype(float) * scale + offset).astype(np.float32)
    sheet = layers_holding(tmp_path, values).sheet("same", **BARE_STRIP)
    assert_levels(opened(sheet), side_by_side(standardised(values[0])))


@pytest.mark.parametrize("normalize", ["minmax", "layer", "symmetric"])
def test_other_normalisations(tmp_path, normalize):
    values = noise(20, 30, 6) * np.arange(1, 7, dtype=np.float32) + 4
    maps = values[0].astype(float)
    low, high = {
        "minmax": (maps.min((0, 1)), maps.max((0, 1))),
        "layer": (maps.min(), maps.max()),
        "symmetric": (-np.abs(maps).max(), np.abs(maps).max()),
    }[normalize]
    want = np.floor(np.clip((maps - low) / (high - low) * 256, 0, 255))
    sheet = layers_holding(tmp_path, values).sheet("same", normalize=normalize, **BARE_STRIP)
    assert_levels(opened(sheet), side_by_side(want))


@pytest.mark.parametrize(
    "cmap", ["viridis", "magma", "inferno", "gray", "coolwarm", "RdBu_r", "turbo", "jet"]
)
def test_palettes_are_matplotlibs(tmp_path, cmap):
    picture = opened(layers_holding(tmp_path, noise(4, 4, 2)).sheet("same", bare=True, cmap=cmap))
    want = matplotlib.colormaps[cmap](np.arange(256))[:, :3] * 255
    assert np.abs(np.reshape(picture.getpalette(), (256, 3)) - want).max() < 1.001


def test_bare_grid_is_the_strip_folded(tmp_path):
    values = noise(6, 9, 23)
    picture = opened(layers_holding(tmp_path, values).sheet("same", bare=True))
    rows, columns = picture.height // 6, picture.width // 9
    assert 1 < columns < 23
    levels = np.pad(standardised(values[0]), [(0, 0), (0, 0), (0, rows * columns - 23)])
    assert_levels(picture, np.vstack(np.hsplit(side_by_side(levels), rows)))


@pytest.mark.parametrize("normalize", ["standard", "minmax", "layer", "symmetric"])
def test_rounding_noise_is_drawn_flat(tmp_path, normalize):
    values = noise(16, 16, 8)
    values[..., 0] = 0
    values[..., 1] = 0.1
    values[..., 2] = -7 + values[..., 2] * 2e-5
    values[..., 3] *= 1e-8
    values[..., 4] *= 1e-4
    sheet = layers_holding(tmp_path, values).sheet("same", normalize=normalize, **BARE_STRIP)
    assert (sheet.dead, sheet.constant) == ([0, 3], [1, 2])
    spreads = [np.ptp(tile) for tile in np.hsplit(np.asarray(opened(sheet)), 8)]
    assert spreads[:4] == [0] * 4
    assert min(spreads[5:]) > 50


def test_values_that_are_not_finite_are_marked(tmp_path):
    values = noise(12, 12, 4)
    values[0, 0, 0, 0] = values[0, 5, 7, 1] = values[..., 3] = np.nan
    values[0, 3, 3, 1], values[0, 11, 11, 2] = np.inf, -np.inf
    layers = layers_holding(tmp_path, values)
    picture = opened(layers.sheet("same", **BARE_STRIP))
    strip = side_by_side(values[0])
    assert np.array_equal(coloured(picture, MAGENTA), np.isnan(strip))
    assert np.array_equal(coloured(picture, RED), np.isinf(strip))
    finite = np.where(np.isfinite(values), values, np.nan)[0, ..., :3]
    assert np.nanmax(np.abs(np.asarray(picture)[:, :36] - side_by_side(standardised(finite)))) <= 1
    default = opened(layers.sheet("same"))
    assert coloured(default, MAGENTA).sum() > 10 * coloured(default, RED).sum() > 0


def runs(flags):
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2], edges[1::2], strict=True))


@pytest.mark.parametrize("shape", [(7, 7, 2048), (300, 300, 16), (14, 9, 30), (2, 3, 4)])
def test_default_sheet_enlarges_every_map_without_blur(tmp_path, shape):
    values = noise(*shape)
    pixels = np.asarray(opened(layers_holding(tmp_path, values).sheet("same")).convert("RGB"))
    assert pixels.size < 3 * 4e6
    in_map = np.ptp(pixels, axis=-1) > 0
    *rows, scale_bar = runs(in_map.any(1))
    tiles = [pixels[a:b, c:d] for a, b in rows for c, d in runs(in_map[a])]
    assert len(tiles) == shape[2]
    zoom = len(tiles[0]) // shape[0]
    assert zoom * max(shape[:2]) >= 28
    viridis = matplotlib.colormaps["viridis"](np.arange(256), bytes=True)[:, :3].astype(int)
    want = viridis[standardised(values[0]).astype(int)].repeat(zoom, 0).repeat(zoom, 1)
    assert np.abs(np.stack(tiles, 2) - want).max() <= 2 * np.abs(np.diff(viridis, axis=0)).max()
    bar = pixels[scale_bar[0]][in_map[scale_bar[0]]]
    assert np.array_equal(bar[[0, -1]], viridis[[0, -1]])


def test_slices_items_and_sequences(tmp_path):
    values = np.concatenate([noise(5, 6, 7, 3), -noise(5, 6, 7, 3)])
    layers = layers_holding(tmp_path, values)
    for options, index in [
        ({}, (0, 2)),
        ({"slice": 4, "item": 1}, (1, 4)),
        ({"slice": -5}, (0, 0)),
    ]:
        picture = opened(layers.sheet("same", **options, **BARE_STRIP))
        assert_levels(picture, side_by_side(standardised(values[index])))
    for wrong in [{"slice": 5}, {"item": 2}, {"cmap": "x"}, {"layout": "x"}, {"normalize": "x"}]:
        with pytest.raises(cnnscope.UsageError, match="there is no"):
            layers.sheet("same", **wrong)
    sequence = noise(50, 6)
    picture = opened(layers_holding(tmp_path, sequence).sheet("same", bare=True))
    assert_levels(picture, standardised(sequence)[0].T)


def test_bars_are_as_long_as_their_values(tmp_path):
    values = np.array([[4, -2, 1, 3]], np.float32)
    pixels = np.asarray(opened(layers_holding(tmp_path, values).sheet("same")).convert("RGB"))
    in_bar = np.ptp(pixels, axis=-1) > 0
    lengths = np.array([in_bar[:, left].sum() for left, _ in runs(in_bar.any(0))])
    assert np.abs(lengths - np.abs(values[0]) * lengths[0] / 4).max() <= 1


@pytest.mark.parametrize(
    "shape",
    [(1,), (100_000,), (1, 1, 9), (1, 5), (20_000, 2), (3, 900), (1, 9000, 2), (2, 3, 4, 5, 6)],
)
@pytest.mark.parametrize("fill", [None, 0, np.nan])
def test_odd_shapes_give_sheets_of_moderate_size(tmp_path, shape, fill):
    values = noise(*shape) if fill is None else np.full((1, *shape), fill, np.float32)
    sheet = layers_holding(tmp_path, values).sheet("same")
    assert np.asarray(opened(sheet)).shape == (sheet.height, sheet.width)
    assert sheet.height * sheet.width < 4e6


def test_bytes_do_not_depend_on_threads(tmp_path):
    model = cnnscope.load(identity_model(tmp_path / "model.h5", (200, 200, 40)))
    values = noise(200, 200, 40)
    assert len({model.run(values, threads=n).sheet("same").png() for n in (1, 2, 3)}) == 1


def test_saving_and_notebooks(tmp_path):
    sheet = layers_holding(tmp_path, noise(8, 8, 3)).sheet("same")
    sheet.save(tmp_path / "sheet.png")
    assert (tmp_path / "sheet.png").read_bytes() == sheet._repr_png_()
    Image.open(tmp_path / "sheet.png").verify()
    with pytest.raises(cnnscope.UsageError, match=r"\.png"):
        sheet.save(tmp_path / "sheet.jpg")
