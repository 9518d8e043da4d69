"""Whole networks against Keras, layer by layer."""

import numpy as np
import pytest
from keras_models import application, three_pair_classifier
from keras_support import check_model, framework

# One model of every family, at a small size where the family allows one.
FAMILIES = {
    "ConvNeXtTiny": 64,
    "DenseNet121": 64,
    "EfficientNetB0": 65,
    "EfficientNetV2B0": 64,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 64,
    "MobileNetV2": 224,
    "MobileNetV3Small": 64,
    "NASNetMobile": 64,
    "RegNetY002": 64,
    "ResNet50": 224,
    "ResNet50V2": 64,
    "ResNetRS50": 64,
    "VGG16": 224,
    "VGG19": 32,
    "Xception": 71,
}
ONLY_IN_TF_KERAS = ("RegNetY002", "ResNetRS50")
# These use arithmetic on tensors or their own classes, which each version saves in its own way.
WRITTEN_DIFFERENTLY = ("ConvNeXtTiny", "EfficientNetB0", "InceptionResNetV2", "MobileNetV3Small")


def check_network(model, folder, endings):
    rescales = any(
        type(layer).__name__ in ("Rescaling", "Normalization") for layer in model._flatten_layers()
    )
    pixels = np.random.default_rng(0).random((1, *model.inputs[0].shape[1:]), dtype=np.float32)
    inputs = [pixels * 255 if rescales else pixels * 2 - 1]
    _, want = check_model(model, folder, endings, inputs, tolerance=5e-4)
    assert all(np.abs(values).max() > 1e-3 for values in want.values())


def test_three_pair_classifier(tmp_path):
    check_network(three_pair_classifier(framework("keras")), tmp_path, [".keras", ".h5"])


@pytest.mark.parametrize("name", ["VGG16", "ResNet50", "MobileNetV2"])
def test_usual_networks(name, tmp_path):
    check_network(application(framework("keras"), name, 48), tmp_path, [".keras"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "name"),
    [("keras", name) for name in FAMILIES if name not in ONLY_IN_TF_KERAS]
    + [("tf_keras", name) for name in (*ONLY_IN_TF_KERAS, *WRITTEN_DIFFERENTLY)],
)
def test_every_family(version, name, tmp_path):
    keras = framework(version)
    check_network(application(keras, name, FAMILIES[name]), tmp_path, [".keras", ".h5"])
    for path in tmp_path.iterdir():
        path.unlink()
