"""Pictures as people have them, written by each format's own library and compared with Pillow."""

import functools
import gzip
import io
import json
import struct
import zlib
from urllib.parse import urlsplit

import cnnscope
import nibabel
import numpy as np
import onnx
import pillow_heif
import pytest
import tifffile
from onnx import helper
from PIL import Image, ImageOps, PngImagePlugin
from scan_support import save_network
from sheet_support import identity_model
from support import ROOT, assert_close, run_program
from test_viewer_server import request, unpack
from viewer_support import save_model, serving

RANDOM = np.random.default_rng(0)
RGB = np.asarray(Image.open(ROOT / "examples" / "cat.jpg").resize((44, 36)))
GREY = RANDOM.integers(0, 256, (36, 44), np.uint8)
GREY[0, :2] = 0, 255
RGBA = np.dstack([RGB, GREY])
VOLUME = RANDOM.integers(0, 256, (6, 10, 16), np.uint8)
node = helper.make_node


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return functools.cache(lambda *shape: identity_model(folder / f"{shape}.h5", shape))


@pytest.fixture(scope="module")
def fed(model_file):
    """What a model of open size gets, without the batch axis where there is one picture."""

    def values(source, channels=3, axes=2, **options):
        model = cnnscope.load(model_file(*[None] * axes, channels))
        return model.run(source, **{"preprocess": "raw"} | options)["same"].squeeze()

    return values


@pytest.fixture
def said(model_file, tmp_path):
    """The lines on pixels that the command line prints."""

    def lines(*arguments):
        done = run_program("dump", model_file(None, None, 3), *arguments, "-o", tmp_path / "o.npz")
        return [line for line in done.stderr.splitlines() if line.startswith("pixels")]

    return lines


def saved(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, array, **options)
    elif path.suffix == ".npy":
        np.save(path, array)
    elif ".nii" in path.suffixes:
        options.get("kind", nibabel.Nifti1Image)(array, np.eye(4)).to_filename(path)
    else:
        Image.fromarray(array).save(path, **options)
    return path


def with_chunk(path, name, data):
    chunk = struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
    whole = path.read_bytes()
    path.write_bytes(whole[:33] + chunk + whole[33:])
    return path


def over_white(rgba):
    picture = Image.fromarray(rgba).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture))[
        ..., :3
    ]


def in_bits(values, bits):
    return np.round(values / 255 * (2**bits - 1)).astype(np.uint16)


def assert_levels(got, want, levels=0.5):
    assert got.shape == np.shape(want)
    assert np.abs(got - np.float64(want)).max() <= levels


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("ending", ["png", "tif", "pgm"])
def test_the_smallest_depth_that_holds_the_values(tmp_path, fed, said, bits, ending):
    deep = in_bits(GREY, bits)
    path = saved(tmp_path / f"deep.{ending}", deep)
    for source in (path, Image.open(path), cnnscope.Picture(deep)):
        assert_levels(fed(source, 1), GREY, 0.13)
    assert_levels(fed(path, 1, as_stored=True), deep / 257, 1e-4)
    (line,) = said(path)
    assert line.startswith(f"pixels: 0 to {2**bits - 1} scaled")


def test_a_stated_depth_holds_for_a_dark_picture(tmp_path, fed):
    dark = GREY.astype(np.uint16)
    packed = np.unpackbits(dark.astype(">u2").view(np.uint8).reshape(36, 44, 2), axis=2)[..., 4:]
    path = saved(tmp_path / "packed.tif", np.packbits(packed.reshape(36, -1), axis=1))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        file.pages[0].tags["ImageWidth"].overwrite(44)
    (tmp_path / "a.pgm").write_bytes(b"P5 44 36\n# dark\n4095\n" + dark.astype(">u2").tobytes())
    for source in [
        path,
        tmp_path / "a.pgm",
        saved(tmp_path / "tag.tif", dark, extratags=[(281, "H", 1, 4095)]),
        saved(tmp_path / "ome.tif", dark, ome=True, metadata={"SignificantBits": 12}),
        with_chunk(saved(tmp_path / "low.png", dark), b"sBIT", b"\x0c"),
        with_chunk(saved(tmp_path / "shifted.png", dark << 4), b"sBIT", b"\x0c"),
    ]:
        assert_levels(fed(source, 1), dark * (255 / 4095), 0.01)
    belied = saved(tmp_path / "belied.tif", in_bits(GREY, 14), extratags=[(281, "H", 1, 4095)])
    assert_levels(fed(belied, 1), GREY, 0.01)


def test_floats_and_white_as_zero(tmp_path, fed, said):
    unit = np.float32(RGB / 255)
    unit[0, 0] = -0.02, 1.03, 0.5
    for source in (saved(tmp_path / "unit.tif", unit, photometric="rgb"), cnnscope.Picture(unit)):
        assert_levels(fed(source), unit * 255, 1e-3)
        assert_levels(fed(source, as_stored=True), unit, 0)
    assert_levels(fed(saved(tmp_path / "bytes.tif", np.float32(RGB), photometric="rgb")), RGB, 0)
    assert said(tmp_path / "bytes.tif") == []
    film = saved(tmp_path / "film.tif", in_bits(GREY, 12), photometric="miniswhite")
    assert_levels(fed(film, 1), 255 - GREY, 0.04)


def test_signed_values_get_a_window(tmp_path, fed, said):
    units = GREY.astype(np.int16) * 10 - 1024
    path = saved(tmp_path / "ct.tif", units)
    assert_levels(fed(path, 1), GREY, 1e-3)
    soft = np.clip((units + 160) / 400, 0, 1) * 255
    assert_levels(fed(path, 1, window=(-160, 240)), soft, 1e-3)
    assert_levels(fed(path, 1, as_stored=True), units, 0)
    assert "-1024 to 1526" in said(path)[0]
    assert "-160 to 240" in said(path, "--window", "-160,240")[0]
    for options in [{"window": (1,)}, {"window": (5, 5)}, {"window": (0, 1), "as_stored": True}]:
        with pytest.raises(cnnscope.UsageError, match="window"):
            fed(path, 1, **options)


def test_one_depth_for_a_batch_and_a_folder(tmp_path, fed, model_file):
    dark, bright = GREY.astype(np.uint16), in_bits(GREY, 12)
    paths = [saved(tmp_path / "in/dark.png", dark), saved(tmp_path / "in/light.tif", bright)]
    want = np.stack([dark, bright]) * (255 / 4095)
    assert_levels(fed(paths, 1), want, 1e-3)
    assert_levels(fed([cnnscope.Picture(dark), Image.fromarray(bright)], 1), want, 1e-3)
    for more in [(), *(("--pick", 1, "--seed", seed) for seed in range(3))]:
        model = model_file(None, None, 1)
        done = run_program("maps", model, tmp_path / "in", "-o", tmp_path / "out", *more)
        (line,) = [line for line in done.stderr.splitlines() if line.startswith("pixels")]
        assert "0 to 4095" in line


@pytest.fixture
def deep_folder(tmp_path):
    """Only the last picture shows that they are of 12 bits."""
    pictures = [GREY.astype(np.uint16) // (n + 1) for n in range(3)] + [in_bits(GREY, 12)]
    for number, picture in enumerate(pictures):
        saved(tmp_path / f"in/{number}.png", picture)
    model = save_model(tmp_path / "relu.onnx", [node("Relu", ["x"], ["y"])], {}, [1, 1, 36, 44])
    return model, tmp_path / "in", np.stack(pictures)


def test_the_parts_of_a_scan_make_one_choice(tmp_path, deep_folder):
    model, folder, values = deep_folder
    scan = functools.partial(run_program, "scan", model, folder, "--preprocess", "unit", "-o")
    for part in (1, 2):
        assert "pixels: 0 to 4095" in scan(tmp_path / f"{part}", "--part", f"{part}/2").stderr
    done = scan(tmp_path / "all", "--merge", tmp_path / "1", "--merge", tmp_path / "2")
    assert done.stderr.count("pixels: 0 to 4095") == 1
    merged = cnnscope.Scan.load(tmp_path / "all/checkpoint.scan")
    assert_close(merged["y"].mean, [values.mean() / 4095], 1e-5)


def test_the_tasks_of_a_scan_make_one_choice(deep_folder):
    distributed = pytest.importorskip("distributed")
    model, folder, values = deep_folder
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        scan = cnnscope.load(model).scan(folder, preprocess="unit", client=client)
    assert_close(scan["y"].mean, [values.mean() / 4095], 1e-5)
    assert any(note.startswith("pixels: 0 to 4095") for note in scan.notes)


@pytest.mark.parametrize(
    ("options", "white"), [({}, 4095), ({"as_stored": True}, 65535), ({"window": (0, 5000)}, 5000)]
)
def test_a_scan_resumes_and_draws_as_it_was_made(tmp_path, deep_folder, options, white):
    path, folder, values = deep_folder
    model = cnnscope.load(path)
    model.scan(folder, output=tmp_path / "out", preprocess="unit", **options)
    saved(folder / "later.png", values[0])
    scan = model.scan(folder, output=tmp_path / "out", preprocess="unit")
    assert_close(scan["y"].mean, [np.mean([*values, values[0]]) / white], 1e-5)
    for hit in scan.hits("y", 0):
        assert_close(hit.patch.ravel(), [255 * hit.value], 1e-5)


def test_a_picture_past_a_scans_depth_is_named(tmp_path, deep_folder):
    model, folder, _ = deep_folder
    run_program("scan", model, folder, "-o", tmp_path / "out")
    saved(folder / "later.png", in_bits(GREY, 16))
    done = run_program("scan", model, folder, "-o", tmp_path / "out", status=3)
    assert "later.png" in done.stderr and "outside the 0 to 4095" in done.stderr
    done = run_program("scan", model, folder, "-o", tmp_path / "out", "--window", "0,9", status=1)
    assert "--restart" in done.stderr


@pytest.mark.parametrize("ending", ["png", "tif", "webp"])
def test_transparency_is_blended_over_white(tmp_path, fed, said, ending):
    options = {"lossless": True, "exact": True} if ending == "webp" else {}
    path = saved(tmp_path / f"a.{ending}", RGBA, **options)
    for source in (path, Image.open(path), cnnscope.Picture(RGBA), RGBA):
        assert_levels(fed(source), over_white(RGBA), 0)
        assert_levels(fed(source, 4), RGBA, 0)
    assert_levels(fed(path, as_stored=True), RGB, 0)
    assert said(path) == ["pixels: transparency blended over white"]


def test_other_kinds_of_alpha(tmp_path, fed, said):
    multiplied = np.asarray(Image.fromarray(RGBA).convert("RGBa"))
    path = saved(tmp_path / "a.tif", multiplied, photometric="rgb", extrasamples=["assocalpha"])
    assert_levels(fed(path), over_white(RGBA), 1)
    assert_levels(fed(path, 4), np.asarray(Image.open(path)), 1)
    band = saved(tmp_path / "b.tif", RGBA, photometric="rgb", extrasamples=["unspecified"])
    assert_levels(fed(band), RGB, 0)
    assert_levels(fed(band, 4), RGBA, 0)
    for deep in (np.dstack([in_bits(RGB, 12), in_bits(GREY, 16)]), np.float32(RGBA / 255)):
        assert_levels(fed(cnnscope.Picture(deep)), over_white(RGBA), 0.6)
    assert said(saved(tmp_path / "opaque.png", np.dstack([RGB, GREY | 255]))) == []


@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_orientation_in_xmp_and_prefixed_exif(tmp_path, fed, said, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    want = ImageOps.exif_transpose(Image.open(saved(tmp_path / "plain.png", RGB, exif=exif)))
    attribute = f'<rdf:Description tiff:Orientation="{orientation}"/>'.encode()
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", f"<tiff:Orientation>{orientation}</tiff:Orientation>", zip=1)
    for path in [
        with_chunk(saved(tmp_path / "prefixed.png", RGB), b"eXIf", exif.tobytes()),
        saved(tmp_path / "a.png", RGB, pnginfo=text),
        saved(tmp_path / "a.webp", RGB, xmp=attribute, lossless=True),
        saved(tmp_path / "a.tif", RGB, extratags=[(700, "B", len(attribute), attribute)]),
    ]:
        assert_levels(fed(path), np.asarray(want), 0)
        assert_levels(fed(path, as_stored=True), RGB, 0)
    path = saved(tmp_path / "a.jpg", RGB, xmp=attribute)
    assert_levels(fed(path), np.asarray(ImageOps.exif_transpose(Image.open(path))), 0)
    assert said(path) == ["pixels: turned upright"]
    exif[0x112] = 1
    assert fed(saved(tmp_path / "both.jpg", RGB, xmp=attribute, exif=exif)).shape == RGB.shape


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
def test_a_page_for_each_colour(tmp_path, fed, kind):
    options = {"photometric": "minisblack", "metadata": {"axes": "CYX"}} | kind
    path = saved(tmp_path / "a.tif", RGB.transpose(2, 0, 1), **options)
    assert_levels(fed(path), RGB, 0)
    assert_levels(fed(path, 1, as_stored=True), RGB[..., 0], 0)


def test_a_stack_is_a_volume(tmp_path, fed, said, model_file):
    path = saved(tmp_path / "a.tif", in_bits(VOLUME, 12))
    assert_levels(fed(path, 1, 3), VOLUME, 0.04)
    assert_levels(fed([path, path], 1, 3, preprocess="unit"), [VOLUME / 255] * 2, 1e-3)
    assert "the first of 6 pages" in said(path)[0]
    halved = cnnscope.load(model_file(3, 5, 8, 1)).run(path, preprocess="raw")["same"].squeeze()
    assert_levels(halved, VOLUME.reshape(3, 2, 5, 2, 8, 2).mean((1, 3, 5)), 0.04)
    pair = np.stack([VOLUME, ~VOLUME], -1)
    for axes, order, kind in [("ZCYX", (0, 3, 1, 2), "imagej"), ("CZYX", (3, 0, 1, 2), "ome")]:
        saved(path, pair.transpose(order), metadata={"axes": axes}, **{kind: True})
        assert_levels(fed(path, 2, 3), pair, 0)
    with pytest.raises(cnnscope.Error, match="2 channels"):
        fed(path, 1, 3)
    with pytest.raises(cnnscope.Error, match="does not fit"):
        fed(saved(tmp_path / "one.png", GREY), 1, 3)
    saved(tmp_path / "unlike.tif", GREY)
    saved(tmp_path / "unlike.tif", GREY[1:], append=True)
    with pytest.raises(cnnscope.Error, match="differ in size"):
        fed(tmp_path / "unlike.tif", 1, 3)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("ending", "order"), [("nii", ">"), ("nii.gz", "<")])
def test_nifti_is_nibabels_array(tmp_path, fed, model_file, kind, ending, order):
    path = tmp_path / f"a.{ending}"
    header = kind.header_class(endianness=order)
    kind(VOLUME * 7.3 - 1000, np.eye(4), header, dtype="i2").to_filename(path)
    units = nibabel.load(path).get_fdata()
    assert_levels(fed(path, 1, 3, as_stored=True), units, 1e-3)
    want = np.clip((units + 500) / 1000, 0, 1) * 255
    assert_levels(fed(path, 1, 3, window=(-500, 500)), want, 1e-3)
    assert_levels(fed(path, 1, window=(-500, 500)), want[:, :, 8], 1e-3)
    scores = np.float32(RANDOM.normal(size=(6, 10, 16, 2)))
    model = cnnscope.load(model_file(6, 10, 16, 2))
    assert np.array_equal(model.run(saved(path, scores, kind=kind))["same"][0], scores)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_volume_needs_no_options(tmp_path, channels):
    kernel = RANDOM.normal(size=(8, channels, 3, 3, 3))
    weights = {"k": kernel, "b": RANDOM.normal(size=8)}
    nodes = [node("Conv", ["x", "k", "b"], ["y"])]
    path = save_model(tmp_path / "a.onnx", nodes, weights, [1, channels, 6, 10, 16])
    stack = saved(tmp_path / "a.tif", VOLUME)
    layers = cnnscope.load(path).run(stack)
    assert layers.preprocessing.guessed
    assert_close(layers.inputs[0][0], [VOLUME / 255] * channels, 1e-6)
    run_program("maps", path, stack, "-o", tmp_path / "maps")


def heif_bytes(array, mode, **options):
    file = io.BytesIO()
    picture = pillow_heif.from_bytes(mode, array.shape[1::-1], array.tobytes())
    picture.save(file, quality=-1, chroma=444, **options)
    return file.getvalue()


def test_heic_and_avif(tmp_path, fed):
    path = tmp_path / "a.heic"
    exif = Image.Exif()
    exif[0x112] = 6
    for contents, want in [
        (heif_bytes(RGB, "RGB"), RGB),
        (heif_bytes(RGBA, "RGBA"), over_white(RGBA)),
        (heif_bytes(in_bits(RGB // 8, 16), "RGB;16"), RGB // 8),
        (heif_bytes(RGB, "RGB", exif=exif.tobytes()), np.rot90(RGB, -1)),
    ]:
        path.write_bytes(contents)
        assert_levels(fed(path), want, 2)
    for options in ({}, {"exif": exif}):
        path = saved(tmp_path / "a.avif", RGB, subsampling="4:4:4", **options)
        assert_levels(fed(path), np.asarray(ImageOps.exif_transpose(Image.open(path))), 2)


def test_netpbm(tmp_path, fed):
    (tmp_path / "text.ppm").write_text("P3\n# a comment\n2 2 15\n0 1 2 3 4 5\n6 7 8 9 10 15")
    (tmp_path / "text.pgm").write_text("P2 2 2 255 0 10 200 255\n")
    for path in [saved(tmp_path / "a.ppm", RGB), saved(tmp_path / "a.pgm", GREY)]:
        assert_levels(fed(path), np.asarray(Image.open(path).convert("RGB")), 0)
    for path in tmp_path.glob("text.*"):
        assert_levels(fed(path), np.asarray(Image.open(path).convert("RGB")), 0)


def test_new_formats_are_found_in_folders_and_refused_when_cut_short(tmp_path, fed, model_file):
    folder = tmp_path / "in"
    for name in ("a.ppm", "b.avif"):
        saved(folder / name, RGB)
    for name in ("c.pgm", "d.nii", "e.nii.gz"):
        saved(folder / name, GREY)
    (folder / "f.heic").write_bytes(heif_bytes(RGB, "RGB"))
    (folder / "notes.gz").write_bytes(gzip.compress(b"P5 is a name" * 99))
    run_program("maps", model_file(None, None, 3), folder, "-o", tmp_path / "out")
    assert len(json.loads((tmp_path / "out/manifest.json").read_text())["pictures"]) == 6
    for path in folder.glob("?.*"):
        whole = path.read_bytes()
        for length in np.linspace(0, len(whole) - 20, 12, dtype=int):
            path.write_bytes(whole[:length])
            with pytest.raises(cnnscope.Error, match=path.name):
                fed(path)


def test_damaged_headers_are_read_or_refused(tmp_path, model_file):
    random = np.random.default_rng(0)
    models = [cnnscope.load(model_file(*shape)) for shape in [(8, 8, 3), (4, 4, 4, 1)]]
    stack = in_bits(VOLUME[:, :2, :3], 12)
    for path in [
        saved(tmp_path / "a.nii", stack),
        saved(tmp_path / "a.pgm", stack[0]),
        saved(
            tmp_path / "a.tif", stack.reshape(2, 3, 2, 3), imagej=True, metadata={"axes": "ZCYX"}
        ),
    ]:
        whole = np.fromfile(path, np.uint8)
        for _ in range(200):
            damaged = whole.copy()
            damaged[random.integers(len(whole), size=3)] = random.choice([0, 1, 12, 57, 255], 3)
            damaged.tofile(path)
            for model in models:
                try:
                    assert model.run(path)["same"].shape[0] == 1
                except cnnscope.Error as error:
                    assert str(error).startswith(f"{path}: ")


def test_dicom_is_named(tmp_path, model_file):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/IM0001").write_bytes(bytes(128) + b"DICM" + bytes(200))
    for given in (tmp_path / "in", tmp_path / "in/IM0001"):
        done = run_program("maps", model_file(8, 8, 1), given, "-o", tmp_path / "out", status=1)
        assert "DICOM" in done.stderr and "dcm2niix" in done.stderr


def test_a_uint8_array_is_a_picture(tmp_path, fed, said):
    model = cnnscope.load(save_network(tmp_path / "planar.onnx", shape=(1, 3, 20, 20)))
    want = model.run(saved(tmp_path / "a.png", RGB))["relu1"]
    planar = RGB.transpose(2, 0, 1)
    for source in (RGB, RGB[None], planar, planar[None], saved(tmp_path / "a.npy", RGB)):
        assert np.array_equal(model.run(source)["relu1"], want)
    assert_levels(fed(np.stack([RGB, ~RGB]), preprocess="unit"), [RGB / 255, ~RGB / 255], 1e-6)
    assert_levels(fed([GREY, ~GREY], 1, preprocess="unit"), [GREY / 255, ~GREY / 255], 1e-6)
    assert_levels(fed(RGB, preprocess="auto", as_stored=True), RGB, 0)
    assert said(tmp_path / "a.npy") == ["pixels: an array of uint8, read as a picture"]


def test_a_model_of_bytes_takes_its_own_arrays_as_they_are(tmp_path):
    path = save_model(tmp_path / "a.onnx", [node("Cast", ["x"], ["y"], to=1)], {}, [1, 36, 44, 3])
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, path)
    layers = cnnscope.load(path).run(RGB)
    assert np.array_equal(layers["y"][0], RGB) and layers.notes == []
    assert cnnscope.load(path).run(RGB[::2])["y"].shape == (1, 36, 44, 3)


@pytest.fixture
def flat_model(tmp_path):
    shape = helper.make_tensor("shape", 7, [4], [-1, 3, 36, 44])
    nodes = [
        node("Constant", [], ["shape"], value=shape),
        node("Reshape", ["x", "shape"], ["picture"]),
        node("Conv", ["picture", "k"], ["conv"]),
        node("Relu", ["conv"], ["y"]),
    ]
    weights = {"k": np.random.default_rng(1).normal(size=(2, 3, 3, 3))}
    return save_model(tmp_path / "flat.onnx", nodes, weights, ["n", RGB.size])


def test_a_flat_input_takes_a_picture(tmp_path, flat_model):
    model, path = cnnscope.load(flat_model), saved(tmp_path / "in/a.png", RGB)
    want = model.run(np.float32(RGB / 255).transpose(2, 0, 1).ravel())["y"]
    assert_close(model.run([path, path], preprocess="unit")["y"], np.vstack([want, want]), 1e-5)
    scan = model.scan(path.parent, output=tmp_path / "scan", preprocess="unit")
    assert_close(scan["y"].mean, want.mean((0, 2, 3)), 1e-5)
    assert scan["y"].field == (3, 3)
    run_program(
        "explain",
        flat_model,
        path,
        "--method",
        "guided",
        "--layer",
        "y",
        "--channel",
        0,
        "-o",
        tmp_path / "a.png",
    )


def test_a_number_feeds_an_input(tmp_path):
    path = save_model(tmp_path / "a.onnx", [node("Mul", ["x", "gain"], ["y"])], {}, [1, 3, 36, 44])
    picture, plain = saved(tmp_path / "a.png", RGB), onnx.load(path)
    for shape in ([], [1], ["n", 1]):
        del plain.graph.input[1:]
        plain.graph.input.append(helper.make_tensor_value_info("gain", 1, shape))
        onnx.save(plain, path)
        more = ["--preprocess", "raw", "-o", tmp_path / "y.npz"]
        run_program("dump", path, picture, "gain=-0.5", *more)
        want = RGB.transpose(2, 0, 1)[None] * -0.5
        assert np.array_equal(np.load(tmp_path / "y.npz")["y"], want)
        layers = cnnscope.load(path).run({"x": picture, "gain": -0.5}, preprocess="raw")
        assert np.array_equal(layers["y"], want)


def test_uploads_are_read_as_files_are(tmp_path, model_file, flat_model):
    stack = saved(tmp_path / "a.tif", in_bits(VOLUME, 12))
    for model, uploads in [
        (model_file(6, 10, 16, 1), {stack: "0 to 4095"}),
        (flat_model, {saved(tmp_path / "a.png", RGBA): "over white"}),
        (model_file(8, 8, 3), {saved(tmp_path / "a.npy", RGB): "uint8", stack: "first of 6"}),
    ]:
        with serving(model, "--no-browser") as address:
            for path, words in uploads.items():
                answer = request(urlsplit(address), "open?run=0&name=a", "POST", path.read_bytes())
                assert words in json.dumps(unpack(answer[1])["notes"])
