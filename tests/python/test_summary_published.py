"""The summary against published figures.

Fields are from the table in google-research/receptive_field, parameters from the Keras Applications
page, and multiply-adds from the MobileNet tests in tensorflow/models.
"""

import functools
import json
import os
from unittest import mock

import cnnscope
import h5py
import numpy as np
import pytest
from keras_models import application
from keras_support import framework

PARAMETERS = {
    "VGG16": 138_357_544,
    "ResNet50": 25_636_712,
    "InceptionV3": 23_851_784,
    "MobileNet": 4_253_864,
    "MobileNetV2": 3_538_984,
    "Xception": 22_910_480,
    "DenseNet121": 8_062_504,
    "EfficientNetB0": 5_330_571,
}

FIELDS = [
    ("VGG16", "block1_pool", 6, 2, 2),
    ("VGG16", "block2_pool", 16, 4, 6),
    ("VGG16", "block3_pool", 44, 8, 18),
    ("VGG16", "block4_pool", 100, 16, 42),
    ("VGG16", "block5_pool", 212, 32, 90),
    ("MobileNet", "conv1", 3, 2, 0),
    ("MobileNet", "conv_pw_3", 19, 4, 6),
    ("MobileNet", "conv_pw_5", 43, 8, 14),
    ("MobileNet", "conv_pw_11", 219, 16, 94),
    ("MobileNet", "conv_pw_13", 315, 32, 126),
    ("InceptionV3", "mixed2", 127, 8, 50),
    ("InceptionV3", "mixed7", 927, 16, 442),
    ("InceptionV3", "mixed9", 1183, 32, 554),
    ("InceptionV3", "mixed10", 1311, 32, 618),
    # Keras places this network's strides otherwise than that table does.
    ("ResNet50", "conv5_block3_out", 483, 32, 241),
]


def save_without_values(model, path):
    """An .h5 file whose weights have shapes and were never written, which takes no time or disk."""
    with h5py.File(path, "w") as file:
        file.attrs.update(model_config=model.to_json(), keras_version="3.0.0", backend="tensorflow")
        root = file.create_group("model_weights")
        weighted = [layer for layer in model.layers if layer.weights]
        root.attrs["layer_names"] = np.array([layer.name for layer in weighted], dtype="S")
        for layer in weighted:
            group = root.create_group(layer.name)
            group.attrs["weight_names"] = np.array([w.name for w in layer.weights], dtype="S")
            for weight in layer.weights:
                group.create_dataset(weight.name, tuple(weight.shape), np.float32)
    # cnnscope refuses a file that is too short for its weights.
    os.truncate(path, path.stat().st_size + 4 * model.count_params())


@pytest.fixture(scope="module")
def summarized(tmp_path_factory):
    """For an application's name, its summary, and Keras's count of its trainable parameters."""
    keras = framework("keras")

    @functools.cache
    def summarize(name):
        def zeros(_, shape, dtype=None):
            return keras.ops.zeros(shape, dtype)

        with mock.patch.object(keras.initializers.VarianceScaling, "__call__", zeros):
            model = application(keras, name, 224)
        path = tmp_path_factory.mktemp("applications") / "model.h5"
        save_without_values(model, path)
        trainable = sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)
        return cnnscope.load(path).summary(preprocess="raw"), trainable

    return summarize


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters(summarized, name):
    summary, trainable = summarized(name)
    assert summary.params == PARAMETERS[name]
    assert summary.data["trainable_params"] == trainable
    assert sum(layer["params"] for layer in summary.layers.values()) == summary.params
    assert max(map(len, str(summary).splitlines())) <= 120


@pytest.mark.parametrize(("name", "layer", "size", "stride", "padding"), FIELDS)
def test_receptive_fields(summarized, name, layer, size, stride, padding):
    field = summarized(name)[0].layers[layer]["receptive_field"]
    got = json.dumps([field["size"], field["stride"], field["padding"]])
    assert got == json.dumps([[size] * 2, [stride] * 2, [padding] * 2])
    assert field["whole_input"] == (size > 224)
    assert not field["upper_bound"]


def test_squeeze_and_excitation_sees_everything(summarized):
    layers = summarized("EfficientNetB0")[0].layers
    assert not layers["block1a_activation"]["receptive_field"]["whole_input"]
    field = layers["block1a_se_excite"]["receptive_field"]
    assert (field["whole_input"], field["size"], field["stride"]) == (True, [224, 224], [0, 0])


def test_multiply_adds(summarized):
    summary, _ = summarized("MobileNet")
    macs = {name: layer["macs"] for name, layer in summary.layers.items() if layer["macs"]}
    assert list(macs.values())[:3] == [10_838_016, 3_612_672, 25_690_112]
    assert summary.macs - macs["conv_preds"] == 567_716_352
