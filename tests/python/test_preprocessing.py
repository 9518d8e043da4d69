"""How a picture becomes the model's input: its size, its range and its channel order."""

import cnnscope
import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers
from keras_models import application
from PIL import Image
from support import ROOT, assert_close

PHOTO = ROOT / "examples/cat.jpg"
PIXELS = np.asarray(Image.open(PHOTO), np.float32)[None]


def as_trained(name, pixels):
    """Keras's own preprocessing."""
    if name in ("raw", "unit"):
        return pixels / (255 if name == "unit" else 1)
    mode = "tf" if name == "signed" else name
    return keras.applications.imagenet_utils.preprocess_input(pixels.copy(), mode=mode)


def saved(folder, *body, shape=(24, 32, 3)):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(shape), *body])
    model.save(folder / "model.keras")
    return model, folder / "model.keras"


@pytest.mark.parametrize("name", ["unit", "raw", "signed", "caffe", "torch"])
def test_each_convention_is_that_of_keras(tmp_path, name):
    _, path = saved(tmp_path, layers.ReLU())
    (fed,) = cnnscope.load(path).run(PHOTO, preprocess=name).inputs
    assert_close(fed, as_trained(name, tf.image.resize(PIXELS, (24, 32)).numpy()), 1e-5)


def test_mean_and_std_are_read_on_the_scale_that_they_are_written_on(tmp_path):
    model = cnnscope.load(saved(tmp_path, layers.ReLU())[1])
    pixels = tf.image.resize(PIXELS, (24, 32)).numpy()
    (small,) = model.run(PHOTO, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)).inputs
    assert_close(small, as_trained("torch", pixels), 1e-5)
    (large,) = model.run(PHOTO, mean=(103.939, 116.779, 123.68), bgr=True).inputs
    assert_close(large, as_trained("caffe", pixels), 1e-5)
    with pytest.raises(cnnscope.UsageError, match="one for each channel"):
        model.run(PHOTO, mean=(1, 2))


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (lambda: layers.Rescaling(1 / 255), "raw"),
        (lambda: layers.Rescaling(1 / 127.5, -1), "raw"),
        (lambda: layers.Normalization(mean=[124, 116, 104], variance=[1, 1, 1]), "raw"),
        (lambda: layers.Normalization(mean=[0.5, 0.45, 0.4], variance=[0.05] * 3), "unit"),
        (lambda: layers.Rescaling(2, -1), "unit"),
    ],
)
def test_a_model_that_scales_its_own_input_gets_what_it_expects(tmp_path, first, expected):
    _, path = saved(tmp_path, layers.RandomFlip(), first(), layers.Conv2D(4, 3))
    chosen = cnnscope.load(path).run(PHOTO).preprocessing
    assert (chosen.name, chosen.guessed) == (expected, False)


def crops():
    pictures = [Image.open(PHOTO), Image.open(ROOT / "examples/coffee.jpg")]
    small = np.stack([np.asarray(picture.resize((32, 24)), np.float32) for picture in pictures])
    # Two photographs vary less than a data set does, so each comes at three exposures.
    return np.concatenate([255 * (small / 255) ** gamma for gamma in (0.5, 1, 2)])


@pytest.mark.parametrize("name", ["unit", "raw", "signed", "caffe", "torch"])
def test_batch_normalization_gives_the_training_range_away(tmp_path, name):
    model, path = saved(tmp_path, layers.Conv2D(24, 3), layers.BatchNormalization(momentum=0))
    model(as_trained(name, crops()), training=True)
    model.save(path)
    assert cnnscope.load(path).run(PHOTO).preprocessing.name == name


@pytest.mark.parametrize("state", ["initial", "random", "three steps"])
def test_statistics_that_were_not_trained_are_not_trusted(tmp_path, state):
    model, path = saved(tmp_path, layers.Conv2D(24, 3), layers.BatchNormalization())
    if state == "random":
        random = np.random.default_rng(0)
        model.layers[1].moving_mean.assign(random.normal(0, 0.3, 24))
        model.layers[1].moving_variance.assign(random.uniform(0.1, 3, 24))
    for _ in range(3 if state == "three steps" else 0):
        model(as_trained("unit", crops()), training=True)
    model.save(path)
    chosen = cnnscope.load(path).run(PHOTO).preprocessing
    assert (chosen.name, chosen.guessed) == ("unit", True)
    assert "only a guess" in repr(chosen)


@pytest.mark.parametrize(("name", "expected"), [("VGG16", "caffe"), ("MobileNet", "signed")])
def test_a_known_architecture_gets_its_convention_even_when_nested(tmp_path, name, expected):
    base = application(keras, name, 32, include_top=False)
    stem = keras.Model(base.input, base.layers[8].output)
    for classes, guessed in [(2, True), (1000, False)]:
        head = [layers.GlobalAveragePooling2D(), layers.Dense(classes)]
        _, path = saved(tmp_path, stem, *head, shape=(32, 32, 3))
        chosen = cnnscope.load(path).run(PHOTO).preprocessing
        assert (chosen.name, chosen.guessed) == (expected, guessed)


def test_a_channels_first_model_gets_its_own_axis_order(tmp_path):
    pool = layers.MaxPooling2D(data_format="channels_first")
    (fed,) = cnnscope.load(saved(tmp_path, pool, shape=(3, 24, 32))[1]).run(PHOTO).inputs
    assert_close(fed, tf.image.resize(PIXELS, (24, 32)).numpy().transpose(0, 3, 1, 2) / 255, 1e-5)


def test_an_open_size_is_the_nearest_to_the_pictures_that_the_model_accepts(tmp_path):
    x = keras.Input((None, None, 3))
    # Unpadded, so that it accepts sizes of 8 n + 2, which are no multiples.
    h = layers.Conv2D(2, 3)(x)
    y = layers.Add()([h, layers.UpSampling2D(8)(layers.MaxPooling2D(8)(h))])
    keras.Model(x, y).save(tmp_path / "model.keras")
    Image.open(PHOTO).resize((77, 49)).save(tmp_path / "odd.png")
    model = cnnscope.load(tmp_path / "model.keras")
    assert model.run(tmp_path / "odd.png").inputs[0].shape == (1, 50, 74, 3)
    assert model.run(PHOTO, size=(18, 26)).inputs[0].shape == (1, 18, 26, 3)
    with pytest.raises(cnnscope.Error, match="do not match"):
        model.run(PHOTO, size=(20, 26))


@pytest.mark.parametrize("name", ["unit", "raw", "signed", "caffe", "torch"])
def test_a_quantised_model_gets_the_range_that_it_was_calibrated_on(tmp_path, name):
    ends = as_trained(name, np.array([[[[0, 0, 0], [255, 255, 255]]]], np.float32))
    scale = np.ptp(ends) / 255
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 17]>
        g (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y)
        <float scale = {{{scale:f}}}, uint8 zero = {{{round(-ends.min() / scale)}}}>
        {{ q = QuantizeLinear(x, scale, zero) y = DequantizeLinear(q, scale, zero) }}"""
    )
    onnx.save(model, tmp_path / "model.onnx")
    chosen = cnnscope.load(tmp_path / "model.onnx").run(PHOTO).preprocessing
    assert (chosen.name, chosen.guessed) == (name, False)
