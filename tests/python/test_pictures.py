"""Pictures against Pillow, and arrays against NumPy."""

import functools
import struct
import zlib

import cnnscope
import numpy as np
import pytest
from PIL import Image, ImageOps
from sheet_support import identity_model
from support import ROOT, run_program

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


@pytest.fixture(scope="module")
def decode(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def model(channels):
        return cnnscope.load(identity_model(folder / f"{channels}.h5", (None, None, channels)))

    def values(path, channels=3, **options):
        return model(channels).run(path, preprocess="raw", **options)["same"][0]

    return values


@pytest.fixture(scope="module")
def photograph():
    picture = Image.open(ROOT / "examples" / "cat.jpg").resize((61, 37))
    picture.putalpha(picture.getchannel("G").rotate(180))
    return picture


def by_pillow(path, channels=3, blends=True):
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode == "I;16":  # Pillow clips these, where it shifts 16-bit colour.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture = picture.convert("RGBA")
    if channels in (1, 3) and blends:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return np.atleast_3d(picture.convert(MODES[channels])).astype(float)


def test_pngsuite_and_orientations(shared, decode):
    paths = [*(shared / "images").rglob("*.png"), *(shared / "images").rglob("*.jpg")]
    assert len(paths) > 170
    for path in paths:
        deep = path.stem.endswith("16")
        stored = decode(path, as_stored=True) - by_pillow(path, blends=False)
        assert np.abs(stored).max() <= (0.997 if deep else 0), path.name
        # Pillow ignores the transparent colour of a 16-bit file.
        assert deep or np.array_equal(decode(path), by_pillow(path)), path.name


FORMATS = [
    *[("png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
    ("png", "P", {"transparency": 3}),
    *[("jpeg", mode, {}) for mode in ("L", "RGB", "CMYK")],
    ("jpeg", "RGB", {"progressive": True}),
    *[("bmp", mode, {}) for mode in ("1", "L", "P", "RGB")],
    ("gif", "P", {"interlace": False}),
    ("gif", "P", {"transparency": 3}),
    ("gif", "P", {"save_all": True, "append_images": [Image.new("P", (61, 37))]}),
    ("webp", "RGB", {}),
    ("webp", "RGBA", {"lossless": True}),
    ("webp", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (61, 37))]}),
    *[("tiff", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")],
    *[("tiff", "RGB", {"compression": kind}) for kind in ("tiff_lzw", "jpeg", "packbits")],
]


@pytest.mark.parametrize(("kind", "mode", "options"), FORMATS)
def test_formats_whole_and_cut_short(tmp_path, decode, photograph, kind, mode, options):
    path = tmp_path / "猫 ü.dat"
    source = photograph if "A" in mode else photograph.convert("RGB")
    source.convert(mode).save(path, kind, **options)
    for channels in MODES:
        assert np.array_equal(decode(path, channels), by_pillow(path, channels)), channels
    whole, want = path.read_bytes(), decode(path)
    for length in np.linspace(0, len(whole) - 1, 20, dtype=int):
        short = tmp_path / f"{length}.dat"
        short.write_bytes(whole[:length])
        try:
            assert np.array_equal(decode(short), want), length
        except cnnscope.Error as error:
            assert str(error).startswith(f"{short}: ")


@pytest.mark.parametrize(("kind", "mode"), [("png", "RGB"), ("webp", "RGB"), ("tiff", "P")])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_outside_jpeg(tmp_path, decode, photograph, kind, mode, orientation):
    picture = photograph.convert("RGB").convert(mode)
    picture.getexif()[0x112] = orientation
    picture.save(tmp_path / "turned", kind, exif=picture.getexif(), lossless=True)
    want = ImageOps.exif_transpose(picture).convert("RGB")
    assert np.array_equal(decode(tmp_path / "turned"), want)


@pytest.mark.parametrize(
    ("kind", "dtype", "scale"),
    [("png", "<u2", 257), ("tiff", "<u2", 257), ("tiff", ">u2", 257), ("tiff", "f4", 1)],
)
def test_depth_is_kept(tmp_path, decode, kind, dtype, scale):
    values = np.arange(1000, 1060).reshape(6, 10).astype(dtype)
    Image.fromarray(values).save(tmp_path / "deep", kind)
    stored = decode(tmp_path / "deep", 1, as_stored=True)
    np.testing.assert_allclose(stored[..., 0], values / scale, rtol=1e-6)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic", "area", "lanczos3"])
def test_resizing_is_tensorflows(decode, method):
    tensorflow = pytest.importorskip("tensorflow")
    path = ROOT / "examples" / "cat.jpg"
    for size in [(24, 31), (333, 500)]:
        want = tensorflow.image.resize(by_pillow(path).astype(np.float32), size, method)
        assert np.abs(decode(path, size=size, resize=method) - want).max() < 0.02


def test_a_huge_picture_is_refused_from_its_header(tmp_path, decode, photograph):
    photograph.save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(cnnscope.Error, match="past the limit"):
        decode(tmp_path / "huge.png")


@pytest.fixture
def array_model(tmp_path):
    return identity_model(tmp_path / "model.h5", (4, 5, 3), ["a/b", "é.npy", "<script>"])


def test_npy_of_every_type_and_order(tmp_path, array_model):
    model = cnnscope.load(array_model)
    numbers = np.random.default_rng(0).normal(size=(4, 5, 3)) * 40
    numbers[0, 0] = 0, 3e-6, -3e-6
    for code in ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]:
        for ending, order in [("<", "C"), (">", "F")]:
            values = (abs(numbers) if code[0] == "u" else numbers).astype(
                ending + code, order=order
            )
            np.save(tmp_path / "x.npy", values)
            layers = model.run(tmp_path / "x.npy", as_stored=code == "u1")
            assert np.array_equal(layers["a/b"][0], values.astype("f4"))


def test_npy_that_is_not_numbers_or_is_cut_short(tmp_path, array_model):
    model, path = cnnscope.load(array_model), tmp_path / "x.npy"
    for dtype in [object, complex, "U3", [("a", "f4")]]:
        np.save(path, np.zeros((4, 5, 3), dtype))
        with pytest.raises(cnnscope.Error, match="not real numbers"):
            model.run(path)
    np.save(path, np.zeros((4, 5, 3), np.uint8))
    whole = path.read_bytes()
    for length in range(6, len(whole), 5):
        path.write_bytes(whole[:length])
        with pytest.raises(cnnscope.Error, match="cut short"):
            model.run(path)


def test_npz_keys_are_the_layer_names(tmp_path, array_model):
    values = np.arange(60, dtype=np.float32).reshape(1, 4, 5, 3)
    np.save(tmp_path / "x.npy", values)
    run_program("dump", array_model, tmp_path / "x.npy", "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as archive:
        assert archive.zip.testzip() is None
        assert sorted(archive) == sorted(["a/b", "é.npy", "<script>"])
        assert all(np.array_equal(array, values) for array in archive.values())
