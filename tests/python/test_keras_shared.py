"""Published Keras models that have no recorded layers, and all of them cut short."""

import shutil

import cnnscope
import h5py
import numpy as np
import pytest
from keras_support import framework, layer_outputs
from scipy import ndimage
from sklearn.datasets import load_digits
from support import assert_close

PUBLISHED = {
    "k1_mnist_theano.json": "k1_mnist_theano_weights.h5",
    "k2_lanes_pair.json": "k2_lanes_pair_weights.h5",
}


def test_theano_classifier_reads_digits(shared, tmp_path):
    """These digits are not MNIST's and the network is tiny, so it gets only about half of them.

    Read as TensorFlow's, without the flip, the same kernels do little better than chance.
    """
    digits = load_digits()
    large = ndimage.zoom(digits.images / 16, (1, 2.5, 2.5), order=1)
    images = np.pad(np.clip(2 * large - 0.6, 0, 1), ((0, 0), (4, 4), (4, 4)))[:, None]

    def accuracy(**options):
        model = cnnscope.load(shared / "models" / "k1_mnist_theano.json", **options)
        layers = model.run(images.astype(np.float32))
        return (layers[layers.outputs[0]].argmax(1) == digits.target).mean()

    unflipped = shutil.copyfile(shared / "models" / "k1_mnist_theano_weights.h5", tmp_path / "w.h5")
    with h5py.File(unflipped, "r+") as file:
        file.attrs["backend"] = "tensorflow"
    assert accuracy() > 0.5
    assert accuracy(weights=unflipped) < 0.25


def test_encoder_runs_up_to_its_custom_layer(shared):
    keras = framework("keras")

    class Sampling(keras.layers.Layer):
        def call(self, inputs):
            return inputs[0]

    path = shared / "models" / "k3_vae_encoder.keras"
    model = keras.models.load_model(path, {"Sampling": Sampling})
    x = np.random.default_rng(0).random((1, *model.inputs[0].shape[1:]), dtype=np.float32)
    want = layer_outputs(model, [x])
    got = cnnscope.load(path).run(x)
    assert set(got.skipped) == set(want) - set(got) == {"sampling"}
    for name in got:
        assert_close(got[name], want[name], name=name)


def test_files_cut_short(shared, tmp_path):
    """Each format records its own length, so no cut can go unnoticed."""
    sources = [path for path in (shared / "models").iterdir() if ".onnx" not in path.name]
    architectures = {weights: name for name, weights in PUBLISHED.items()}
    assert len(sources) >= 13
    for source in sources:
        shutil.copyfile(source, tmp_path / source.name)
    for source in sources:
        contents = source.read_bytes().rstrip(b"\n")
        model = tmp_path / architectures.get(source.name, source.name)
        for length in np.linspace(1, len(contents) - 1, 20, dtype=int):
            (tmp_path / source.name).write_bytes(contents[:length])
            with pytest.raises(cnnscope.Error, match=source.name):
                cnnscope.load(model)
        shutil.copyfile(source, tmp_path / source.name)
