"""What Python callers pass: live Keras models, Pillow images, arrays and batches."""

import tempfile

import cnnscope
import keras
import numpy as np
import pytest
import tf_keras
from keras_models import randomized
from PIL import Image
from support import ROOT, assert_close, run_program

CAT, COFFEE = ROOT / "examples/cat.jpg", ROOT / "examples/coffee.jpg"
OUTLINES = ROOT / "examples/outlines.keras"


def small_network(keras, channels=3):
    layers = keras.layers
    body = [layers.Conv2D(4, 3, name="conv"), layers.BatchNormalization(name="norm")]
    return randomized(keras.Sequential([keras.Input((20, 30, channels)), *body], name="small"))


@pytest.fixture(scope="module")
def by_channels():
    return {channels: cnnscope.load(small_network(keras, channels)) for channels in (1, 3, 4)}


@pytest.fixture(scope="module")
def model(by_channels):
    return by_channels[3]


def fed(model, inputs):
    return model.run(inputs, preprocess="raw").inputs[0]


@pytest.mark.parametrize("framework", [keras, tf_keras])
def test_a_live_keras_model_is_a_snapshot_that_leaves_no_files(framework, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    live = small_network(framework)
    x = np.random.default_rng(0).random((2, 20, 30, 3), np.float32)
    want = live(x)
    model = cnnscope.load(live)
    randomized(live, seed=1)
    assert not list(tmp_path.iterdir())
    assert_close(model.run(x)["norm"], want)
    with pytest.raises(cnnscope.UsageError, match=r"small\.keras: no layer matches 'nrom'"):
        model.run(x, "nrom")


def test_what_cannot_be_loaded_says_why():
    with pytest.raises(cnnscope.Error, match="not built"):
        cnnscope.load(keras.Sequential([keras.layers.Dense(2)]))
    with pytest.raises(TypeError, match="not dict"):
        cnnscope.load({})
    with pytest.raises(cnnscope.UsageError, match="Give pictures to `run`"):
        cnnscope.load(OUTLINES, CAT)


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_pillow_mode_is_converted_as_pillow_converts_it(by_channels, mode):
    random = np.random.default_rng(0)
    if mode.startswith("I;16"):
        values = random.integers(0, 65536, (20, 30)).astype(">u2" if mode == "I;16B" else "<u2")
        image, want = Image.frombytes(mode, (30, 20), values.tobytes()), values / 257
        return assert_close(fed(by_channels[1], image)[0, ..., 0], want, 1e-6)
    image = Image.fromarray(random.integers(0, 256, (20, 30, 4), np.uint8))
    image = image.convert({"La": "LA", "PA": "P", "RGBa": "RGBA", "P": "RGBA"}.get(mode, "RGB"))
    image = image.convert(mode)
    if mode == "F":
        # Fractions survive, where Pillow would drop them.
        return np.testing.assert_array_equal(fed(by_channels[1], image)[0, ..., 0], image)
    plain = image.convert({"La": "LA", "RGBa": "RGBA", "HSV": "RGB", "LAB": "RGB"}.get(mode, mode))
    for channels, target in ((3, "RGB"), (4, "RGBA")):
        want = plain.convert("RGBA")
        if channels == 3:
            want = Image.alpha_composite(Image.new("RGBA", want.size, "white"), want)
        np.testing.assert_array_equal(fed(by_channels[channels], image)[0], want.convert(target))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_pillow_image_is_turned_upright_as_its_file_is(model, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(CAT).reduce(8).save(tmp_path / "turned.png", exif=exif)
    with Image.open(tmp_path / "turned.png") as image:
        np.testing.assert_array_equal(fed(model, image), fed(model, tmp_path / "turned.png"))


def test_an_array_becomes_a_picture_on_request(model):
    pixels = np.asarray(Image.open(CAT))
    with pytest.raises(cnnscope.Error, match=r"cnnscope\.Picture\(array\)"):
        model.run(np.float32(pixels))
    for same in (pixels, pixels.astype(float), np.asfortranarray(pixels), pixels * np.uint16(257)):
        assert_close(fed(model, cnnscope.Picture(same)), fed(model, CAT), 1e-6)
    with pytest.raises(cnnscope.UsageError, match=r"\(3, 300, 448\) is not a picture"):
        cnnscope.Picture(pixels.transpose(2, 0, 1))


def test_a_list_is_a_batch(model):
    pictures = [CAT, Image.open(COFFEE), cnnscope.Picture(np.eye(7) * 255), str(COFFEE)]
    together = model.run(pictures)
    alone = [model.run(picture) for picture in pictures]
    assert_close(together["norm"], np.concatenate([layers["norm"] for layers in alone]), 1e-5)
    x = together.inputs[0]
    np.testing.assert_array_equal(model.run([x[0], x[1:]])["norm"], together["norm"])


def test_the_first_picture_sets_the_size_of_a_batch(tmp_path):
    run_program("dump", OUTLINES, CAT, COFFEE, "--layers", "stem", "-o", tmp_path / "both.npz")
    second = cnnscope.load(OUTLINES).run(COFFEE, "stem", size=(300, 448))["stem"]
    assert_close(np.load(tmp_path / "both.npz")["stem"][1:], second, 1e-5)


def test_several_inputs_take_batches_by_name():
    left, right = keras.Input((8, 8, 3), name="left"), keras.Input((2,), name="right")
    pooled = keras.layers.GlobalAveragePooling2D()(left)
    live = keras.Model([left, right], keras.layers.Concatenate(name="both")([pooled, right]))
    model = cnnscope.load(live)
    layers = model.run({"right": [[1, 2], [3, 4]], "left": [CAT, COFFEE]})
    np.testing.assert_array_equal(layers["both"][:, 3:], [[1, 2], [3, 4]])
    assert_close(layers["both"][1:], model.run([COFFEE, [3, 4]])["both"], 1e-6)
    with pytest.raises(cnnscope.UsageError, match="batches by input"):
        model.run([[Image.open(CAT)], [1, 2]])
    with pytest.raises(cnnscope.UsageError, match="nothing was given for input 'right'"):
        model.run({"left": [CAT, COFFEE]})
    with pytest.raises(cnnscope.UsageError, match="3 inputs were given"):
        model.run([CAT, COFFEE, CAT])


def test_a_batch_that_cannot_be_one_says_why(model):
    x = np.zeros((20, 30, 3))
    for mixed in ([CAT, x], [x, CAT]):
        with pytest.raises(cnnscope.UsageError, match="mixes pictures and arrays"):
            model.run(mixed)
    with pytest.raises(cnnscope.Error, match=r"absent\.png: no such file"):
        model.run([CAT, "absent.png"])
    with pytest.raises(cnnscope.UsageError, match="nothing was given"):
        model.run([])
    with pytest.raises(cnnscope.Error, match="cannot be one batch"):
        cnnscope.load(OUTLINES).run([np.zeros((8, 8, 3)), np.zeros((4, 16, 3))])


def test_a_missing_layer_says_what_to_do(model):
    layers = model.run(CAT, "conv")
    assert "conv" in layers and "norm" not in layers and layers.get(0) is None
    with pytest.raises(KeyError, match=r"Did you mean 'conv'\?"):
        layers["conv1"]
    with pytest.raises(KeyError, match="Add it to `layers`"):
        layers.sheet("norm")
