"""Keras models with random weights that behave like trained ones, for tests and benchmarks."""

import numpy as np


def three_pair_classifier(keras, size=64):
    """The tutorials' classifier: three pairs of convolution and pooling."""
    layers = keras.layers
    body = []
    for filters in (32, 64, 128):
        body += [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D()]
    head = [layers.Flatten(), layers.Dense(128, activation="relu")]
    return keras.Sequential(
        [keras.Input((size, size, 3)), *body, *head, layers.Dense(10, activation="softmax")]
    )


def application(keras, name, size=None, **options):
    """A network from keras.applications, at its own input size unless `size` is given."""
    if size is not None:
        options["input_shape"] = (size, size, 3)
    return getattr(keras.applications, name)(weights=None, **options)


def benchmark_model(name, size=None):
    """VGG16, ResNet50, MobileNetV2 or "classifier", in Keras 3, with healthy weights."""
    import keras

    if name == "classifier":
        return randomized(three_pair_classifier(keras, size or 64))
    return randomized(application(keras, name, size))


def randomized(model, seed=0):
    """Gives every weight a value that keeps activations near 1 and that no other weight shares."""
    random = np.random.default_rng(seed)

    def uniform(low, high, shape):
        return random.random(shape, dtype=np.float32) * (high - low) + low

    for layer in model._flatten_layers():
        for weight in _own_weights(layer):
            name, shape = weight.name.split("/")[-1].removesuffix(":0"), tuple(weight.shape)
            if "int" in str(weight.dtype):
                continue
            if "kernel" in name:
                depthwise = "depthwise" in name or "Depthwise" in type(layer).__name__
                # A gain between a linear layer's and He's suits plain and residual networks alike.
                bound = np.sqrt(4.5 / np.prod(shape[: -2 if depthwise else -1]))
                values = uniform(-bound, bound, shape)
            elif "variance" in name or "stddev" in name:
                values = uniform(0.6, 1.6, shape)
            elif name in ("gamma", "scale") or type(layer).__name__ == "LayerScale":
                values = uniform(0.6, 1.2, shape)
            else:
                values = uniform(-0.3, 0.3, shape)
            weight.assign(np.asarray(values, dtype=np.float32).astype(weight.numpy().dtype))
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
    return model


def _own_weights(layer):
    if hasattr(layer, "_trainable_weights"):
        return layer._trainable_weights + layer._non_trainable_weights
    return layer._trainable_variables + layer._non_trainable_variables
