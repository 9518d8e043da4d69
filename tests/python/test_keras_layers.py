"""Every row of the table of layers, against Keras 3 and tf.keras."""

import json

import cnnscope
import numpy as np
import pytest
from keras_models import randomized
from keras_support import (
    assert_same_layers,
    both_versions,
    check_model,
    framework,
    layer_outputs,
    random_inputs,
    rewrite_archive,
    side_by_side,
)
from support import assert_close

SPATIAL = {1: (11,), 2: (9, 8), 3: (5, 6, 4)}


def windowed_layers(keras, rank, **layout):
    def layer(pattern, *args, **options):
        return getattr(keras.layers, pattern.format(f"{rank}D"))(*args, **options, **layout)

    uneven = (2, 3, 1)[:rank]
    layers = [layer("Conv{}", 3, 2, dilation_rate=2, padding="same", use_bias=False)]
    for padding in ("valid", "same"):
        layers += [
            layer("Conv{}", 5, uneven, strides=2, padding=padding, activation="tanh"),
            layer("Conv{}Transpose", 3, 3, strides=2, padding=padding),
            layer("Conv{}Transpose", 2, uneven, strides=3, padding=padding, activation="relu"),
            layer("MaxPooling{}", 3, strides=2, padding=padding),
            layer("AveragePooling{}", uneven, padding=padding),
        ]
        if rank < 3:
            layers += [
                layer("DepthwiseConv{}", 3, strides=2, depth_multiplier=2, padding=padding),
                layer(
                    "SeparableConv{}", 5, 2, dilation_rate=2, depth_multiplier=2, padding=padding
                ),
            ]
    layers += [layer("GlobalMaxPooling{}"), layer("GlobalAveragePooling{}", keepdims=True)]
    if rank > 1 or not layout:
        pairs = ((1, 2), (0, 1), (2, 0))[:rank] if rank > 1 else (1, 2)
        layers += [layer(kind, n) for kind in ("ZeroPadding{}", "Cropping{}") for n in (1, pairs)]
        layers += [layer("UpSampling{}", uneven if rank > 1 else 3)]
    return [*layers, keras.layers.Flatten(**layout)]


@both_versions
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows(version, rank, tmp_path):
    keras = framework(version)
    model = side_by_side(keras, (*SPATIAL[rank], 4), windowed_layers(keras, rank))
    check_model(model, tmp_path, [".keras" if version == "keras" else ".h5"])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows_channels_first(rank, tmp_path):
    """TensorFlow cannot run all of these on a processor, so the twin is channels last."""
    keras = framework("keras")
    last = randomized(side_by_side(keras, (*SPATIAL[rank], 4), windowed_layers(keras, rank)))
    layers = windowed_layers(keras, rank, data_format="channels_first")
    first = side_by_side(keras, (4, *SPATIAL[rank]), layers)
    first.set_weights(last.get_weights())
    first.save(tmp_path / "model.keras")
    [x] = random_inputs(last)
    want = layer_outputs(last, [x])
    got = cnnscope.load(tmp_path / "model.keras").run(np.moveaxis(x, -1, 1))
    twins = [twin for twin in last.layers if type(twin) in set(map(type, layers))]
    for layer, twin in zip(layers, twins, strict=True):
        assert_close(got[layer.name], np.moveaxis(want[twin.name], -1, 1), 5e-5, layer.name)


@both_versions
def test_less_usual_convolutions(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    x = keras.Input((7, 6, 4))
    row = layers.Reshape((-1, 4))(x)
    outputs = [
        layers.Conv2D(6, 3, groups=2)(x),
        layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(row),
        layers.Conv2DTranspose(3, 3, strides=2, output_padding=(1, 0), padding="same")(x),
        layers.Conv2DTranspose(3, 4, strides=3, output_padding=(0, 0))(x),
        layers.Conv2D(3, 1, activation=layers.LeakyReLU(0.1))(x),
        layers.AveragePooling2D(3, strides=1)(layers.ZeroPadding2D(1)(x)),
        layers.MaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x)),
    ]
    if version == "tf_keras":  # Keras 3 cannot run it on a processor
        outputs.append(layers.Conv2DTranspose(3, 3, dilation_rate=2, padding="same")(x))
    check_model(keras.Model(x, outputs), tmp_path)


@pytest.mark.parametrize("functional", [True, False])
def test_output_padding_that_keras_did_not_save(functional, tmp_path):
    keras = framework("keras")
    grow = keras.layers.Conv2DTranspose(3, 3, strides=2, output_padding=0, padding="same")
    model = keras.Sequential([keras.Input((4, 5, 2)), grow, keras.layers.Conv2D(2, 1)])
    if functional:
        model = keras.Model(model.inputs, model.outputs)
    _, want = check_model(model, tmp_path, [".keras"])

    def forget(files):
        config = json.loads(files["config.json"])
        del config["config"]["layers"][1]["config"]["output_padding"]
        files["config.json"] = json.dumps(config)

    path = rewrite_archive(tmp_path / "model.keras", tmp_path / "3.12.keras", forget)
    assert_same_layers(cnnscope.load(path).run(random_inputs(model)), want)


def test_adaptive_pooling(tmp_path):
    keras = framework("keras")
    inputs = [keras.Input((*SPATIAL[rank], 3)) for rank in (1, 2, 3)]
    outputs = [
        getattr(keras.layers, f"Adaptive{kind}Pooling{rank}D")((4, 3, 2)[:rank])(x)
        for rank, x in enumerate(inputs, 1)
        for kind in ("Max", "Average")
    ]
    check_model(keras.Model(inputs, outputs), tmp_path, [".keras"])


@both_versions
def test_activations(version, tmp_path):
    keras = framework(version)
    names = "linear relu elu selu gelu swish mish sigmoid hard_sigmoid tanh softplus softsign"
    names += " softmax log_softmax exponential relu6 leaky_relu"
    if version == "keras":
        names += " celu glu hard_shrink hard_silu hard_tanh log_sigmoid soft_shrink sparse_plus"
        names += " sparse_sigmoid sparsemax squareplus tanh_shrink"
    layers = keras.layers
    chosen = [layers.Activation(name, name=f"named_{name}") for name in names.split()]
    chosen += [
        layers.ReLU(),
        layers.ReLU(6.0),
        layers.ReLU(negative_slope=0.1),
        layers.ReLU(2.0, 0.2, 0.5),
        layers.ReLU(threshold=1.0),
        layers.LeakyReLU(),
        layers.ELU(0.7),
        layers.PReLU(),
        layers.PReLU(shared_axes=[1, 2]),
        layers.Softmax(1),
        layers.Softmax([1, 2]),
    ]
    if version == "tf_keras":
        chosen.append(layers.ThresholdedReLU(0.4))
    model = side_by_side(keras, (5, 3, 6), chosen)
    check_model(model, tmp_path, inputs=[3 * random_inputs(model)[0]])


@both_versions
def test_normalization(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    chosen = [
        layers.BatchNormalization(),
        layers.BatchNormalization(axis=1, scale=False, epsilon=0.1),
        layers.BatchNormalization(center=False, trainable=False),
        layers.BatchNormalization(renorm=True),
        layers.LayerNormalization(),
        layers.LayerNormalization(axis=[1, 3], center=False),
        layers.GroupNormalization(3),
        layers.GroupNormalization(-1, scale=False),
        layers.GroupNormalization(2, axis=1),
        layers.UnitNormalization(),
        layers.UnitNormalization([1, 2]),
        layers.Normalization(),
        layers.Normalization(axis=None),
        layers.Normalization(axis=(1, 3), invert=True),
        layers.Normalization(mean=[0, 1, 2, 3, 4, 5], variance=[6, 5, 4, 3, 2, 1]),
        layers.Normalization(mean=0.5, variance=4.0),
    ]
    if version == "keras":
        chosen += [layers.RMSNormalization(), layers.LayerNormalization(rms_scaling=True)]
        chosen += [layers.SpectralNormalization(layers.Conv2D(2, 3))]
    else:
        chosen += [layers.BatchNormalization(axis=[1, 3])]
    check_model(side_by_side(keras, (4, 5, 6), chosen), tmp_path)


@both_versions
def test_batch_normalization_that_is_told_to_train(version, tmp_path):
    keras = framework(version)
    x = keras.Input((4, 5, 3))
    model = randomized(keras.Model(x, keras.layers.BatchNormalization(name="y")(x, training=True)))
    model.save(tmp_path / "model.h5")
    [x] = random_inputs(model)
    assert_close(cnnscope.load(tmp_path / "model.h5").run(x)["y"], model.predict_on_batch(x), 5e-5)


@both_versions
def test_merging_and_reshaping(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    a, b, c, vector = inputs = [keras.Input(s) for s in [(4, 5, 3), (4, 5, 3), (4, 1, 3), (3,)]]
    merges = (layers.Add, layers.Multiply, layers.Average, layers.Maximum, layers.Minimum)
    rows = layers.Reshape((-1, 3))(a)
    outputs = [merge()([a, b, c]) for merge in merges] + [
        layers.Subtract()([a, b]),
        layers.Multiply()([a, vector]),
        layers.Concatenate()([a, b, a]),
        layers.Concatenate(axis=2)([a, c]),
        layers.Dot(axes=-1)([rows, layers.RepeatVector(2)(vector)]),
        layers.Dot(axes=(2, 1), normalize=True)([rows, vector]),
        layers.Dot(axes=1)([vector, vector]),
        layers.Flatten()(layers.Permute((3, 1, 2))(a)),
        layers.Dense(4, activation="softmax")(a),
        layers.Dense(2, use_bias=False)(vector),
        layers.Identity()(b),
    ]
    check_model(keras.Model(inputs, outputs), tmp_path)


@both_versions
def test_attention(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    image, tokens, memory = inputs = [keras.Input(s) for s in [(3, 4, 6), (5, 6), (7, 4)]]
    outputs = [
        layers.MultiHeadAttention(2, 3)(image, image),
        layers.MultiHeadAttention(2, 3, attention_axes=(2,), use_bias=False)(image, image),
        *layers.MultiHeadAttention(3, 2, value_dim=4, output_shape=(5,))(
            tokens, memory, key=memory, return_attention_scores=True
        ),
        layers.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de")(tokens),
        layers.EinsumDense("...x,xy->...y", 4, bias_axes="y", activation="relu")(image),
        layers.EinsumDense("abc,bd->adc", (2, 6), bias_axes="d")(tokens),
    ]
    check_model(keras.Model(inputs, outputs), tmp_path)


@both_versions
def test_image_preprocessing(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    methods = ["nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"]
    if version == "tf_keras":
        methods += ["area", "gaussian", "mitchellcubic"]
    chosen = [layers.Resizing(6, 17, interpolation=method) for method in methods]
    chosen += [layers.UpSampling2D((2, 3), interpolation=method) for method in methods]
    chosen += [
        layers.Resizing(5, 12, crop_to_aspect_ratio=True),
        layers.CenterCrop(4, 7),
        layers.CenterCrop(14, 7),
        layers.RandomCrop(4, 7),
        layers.Rescaling(1 / 127.5, -1),
        layers.Rescaling([1.0, 2.0, 3.0], [0.5, 0.0, -0.5]),
    ]
    if version == "keras":
        chosen += [
            layers.Resizing(4, 5, antialias=True),
            layers.Resizing(5, 12, pad_to_aspect_ratio=True, fill_value=0.5),
        ]
    check_model(side_by_side(keras, (9, 10, 3), chosen), tmp_path)


@both_versions
def test_augmentation_and_noise_change_nothing(version, tmp_path):
    keras = framework(version)
    needed = {"RandomTranslation": (0.2, 0.2), "ActivityRegularization": (0.1, 0.1)}
    for name in [
        "Dropout",
        "SpatialDropout2D",
        "AlphaDropout",
        "GaussianDropout",
        "GaussianNoise",
        "RandomRotation",
        "RandomZoom",
        "RandomHeight",
        "RandomWidth",
        "RandomBrightness",
        "RandomContrast",
        "RandomHue",
        "RandomColorDegeneration",
        "RandomSaturation",
        "RandomSharpness",
    ]:
        needed[name] = (0.2,)
    needed["RandomPosterization"] = (4,)
    for name in [
        "RandomFlip",
        "RandomShear",
        "RandomPerspective",
        "RandomElasticTransform",
        "RandomColorJitter",
        "RandomErasing",
        "RandomGaussianBlur",
        "RandomGrayscale",
        "RandomInvert",
        "RandAugment",
        "AugMix",
        "CutMix",
        "MixUp",
        "Solarization",
    ]:
        needed[name] = ()
    chosen = [getattr(keras.layers, k)(*v) for k, v in needed.items() if hasattr(keras.layers, k)]
    check_model(side_by_side(keras, (6, 6, 3), chosen), tmp_path, [".keras"], tolerance=0)


@both_versions
def test_time_distributed(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    frame = keras.Sequential(
        [keras.Input((6, 5, 2)), layers.Conv2D(3, 3, name="conv"), layers.BatchNormalization()]
    )
    x = keras.Input((3, 6, 5, 2))
    wrapped = [layers.Conv2D(4, 2, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    outputs = [layers.TimeDistributed(layer)(x) for layer in wrapped]
    outputs.append(layers.TimeDistributed(frame, name="frames")(x))
    model = keras.Model(x, outputs)
    got, _ = check_model(model, tmp_path)
    [x] = random_inputs(model)
    inner = np.stack([frame.get_layer("conv")(clip) for clip in x])
    assert_close(got["frames/conv"], inner, 5e-5)
