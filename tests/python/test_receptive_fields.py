"""Receptive fields against the pixels that really change Keras's outputs, on random networks."""

import random

import cnnscope
import numpy as np
import pytest
from keras_support import framework

HEIGHT, WIDTH = 44, 52
# With positive weights and no bias nothing cancels, so a lit pixel lights all that it can change.
POSITIVE = {"use_bias": False, "kernel_initializer": "ones"}


def pair(rng, low, high):
    return rng.randint(low, high), rng.randint(low, high)


def window_layer(layers, rng, gaps):
    """With `gaps`, one that passes over some positions between those that it reads."""
    size, padding = pair(rng, 1, 4), rng.choice(["same", "valid"])
    strides = [rng.randint(1, min(extent, 2)) for extent in size]
    choices = [
        lambda: layers.Conv2D(2, size, strides, padding, **POSITIVE),
        lambda: layers.Conv2DTranspose(2, pair(rng, 2, 4), pair(rng, 1, 2), padding, **POSITIVE),
        lambda: layers.MaxPooling2D(size, strides, padding),
        lambda: layers.AveragePooling2D(size, strides, padding),
        lambda: layers.UpSampling2D(pair(rng, 1, 3)),
        lambda: layers.UpSampling2D(2, interpolation="bilinear"),
        lambda: layers.ZeroPadding2D((pair(rng, 0, 2), pair(rng, 0, 2))),
    ]
    if gaps:
        choices = [
            lambda: layers.Conv2D(2, size, 1, padding, dilation_rate=pair(rng, 2, 3), **POSITIVE),
            lambda: layers.Conv2D(2, (1, 2), (2, 3), padding, **POSITIVE),
        ]
    return rng.choice(choices)()


def chain(layers, rng, x, gapped=0):
    for gaps in rng.sample([True] * gapped + [False] * (4 - gapped), 4):
        if min(x.shape[1:3]) >= 10 and max(x.shape[1:3]) <= 160:
            x = window_layer(layers, rng, gaps)(x)
    return x


def branches(layers, rng, x):
    """Two chains, resized to meet, and then something that mixes positions up."""
    a, b = chain(layers, rng, x, rng.randint(0, 1)), chain(layers, rng, x)
    a, b = sorted([a, b], key=lambda y: y.shape[1] * y.shape[2])
    height, width = a.shape[1:3]
    x = layers.Concatenate()(
        [a, layers.Resizing(height, width, rng.choice(["nearest", "bilinear"]))(b)]
    )
    mixers = [
        lambda: layers.Permute((2, 1, 3))(x),
        lambda: layers.Reshape((width, height, -1))(x),
        lambda: layers.Concatenate(axis=1)([x, x]),
        lambda: layers.Multiply()([x, layers.GlobalAveragePooling2D(keepdims=True)(x)]),
        lambda: layers.Cropping2D(((1, 0), (0, 2)))(x),
    ]
    return layers.Conv2D(1, 3, padding="same", **POSITIVE)(rng.choice(mixers)())


def examine(build, seed, folder, **options):
    """The loaded model, and by layer and axis, which lines of pixels change which positions."""
    keras = framework("keras")
    x = keras.Input((HEIGHT, WIDTH, 1))
    model = keras.Model(x, build(keras.layers, random.Random(seed), x, **options))
    model.save(folder / "model.keras")
    lines = np.zeros((HEIGHT + WIDTH, HEIGHT, WIDTH, 1), np.float32)
    lines[range(HEIGHT), range(HEIGHT)] = 1
    lines[range(HEIGHT, HEIGHT + WIDTH), :, range(WIDTH)] = 1
    outputs = keras.Model(x, {layer.name: layer.output for layer in model.layers[1:]})(lines)
    lit = {name: np.split(np.any(y, axis=-1), [HEIGHT]) for name, y in outputs.items()}
    return cnnscope.load(folder / "model.keras"), lit


def extents(lit):
    """At each position, the first line that changes it and the one after the last, or 0 and 0."""
    reached = lit.any(axis=0)
    return lit.argmax(axis=0) * reached, (len(lit) - lit[::-1].argmax(axis=0)) * reached


def boxes(model, name, lit, seed):
    """For the corners and some other positions, our box beside the true one."""
    height, width = lit[0].shape[1:]
    true = [extents(lines) for lines in lit]
    rng = random.Random(seed)
    corners = [(0, 0), (height - 1, width - 1)]
    for at in corners + [(rng.randrange(height), rng.randrange(width)) for _ in range(20)]:
        yield model.receptive_field(name, at), tuple(slice(a[at], b[at]) for a, b in true)


def check_contains(model, layers, seed):
    summary = model.summary()
    for name, lit in layers.items():
        for got, want in boxes(model, name, lit, seed):
            for ours, true in zip(got, want, strict=True):
                assert true.stop == 0 or ours.start <= true.start < true.stop <= ours.stop, name
        field = summary.layers[name]["receptive_field"]
        for axis, (start, stop) in enumerate(map(extents, lit)):
            assert (stop - start).max() <= field["size"][axis], name


def check_published_form(model, layers):
    """Size, stride and padding are exact wherever the border does not cut the field."""
    summary = model.summary()
    enlarged = False
    for name, layer in summary.layers.items():
        field, lit = layer["receptive_field"], layers[name]
        # After an up-sampling, fields move by their stride only on average.
        enlarged |= layer["type"] in ("UpSampling2D", "Conv2DTranspose")
        for axis, (start, stop) in enumerate(map(extents, lit)):
            size, stride, padding = (field[key][axis] for key in ("size", "stride", "padding"))
            if size > len(lit[axis]) // 2:
                continue
            assert (stop - start).max() == size, name
            clear = (start > size) & (stop < len(lit[axis]) - size)
            assert field["upper_bound"] or np.all((stop - start)[clear] == size), name
            if not enlarged:
                positions = np.indices(start.shape)[axis]
                assert np.array_equal(start[clear], positions[clear] * stride - padding), name


@pytest.mark.parametrize("seed", range(16))
def test_plain_chains_are_exact(seed, tmp_path):
    model, layers = examine(chain, seed, tmp_path)
    check_published_form(model, layers)
    for name, lit in layers.items():
        for got, want in boxes(model, name, lit, seed):
            assert got == want, name


@pytest.mark.parametrize("seed", range(100, 108))
def test_chains_with_gaps_are_exact_away_from_the_border(seed, tmp_path):
    model, layers = examine(chain, seed, tmp_path, gapped=2)
    check_contains(model, layers, seed)
    check_published_form(model, layers)


@pytest.mark.parametrize("seed", range(200, 212))
def test_branching_graphs_are_contained(seed, tmp_path):
    check_contains(*examine(branches, seed, tmp_path), seed)


def test_flattening_rows_and_columns_for_a_while_changes_nothing(tmp_path):
    def shuffle(layers, _, x):
        x = layers.Conv2D(4, 3, 2, "same", **POSITIVE)(x)
        flat = layers.Permute((1, 3, 2))(layers.Reshape((-1, 2, 2))(x))
        return layers.Conv2D(1, 3, padding="same", name="last", **POSITIVE)(
            layers.Reshape(x.shape[1:])(flat)
        )

    field = examine(shuffle, 0, tmp_path)[0].summary().layers["last"]["receptive_field"]
    assert (field["size"], field["stride"], field["padding"]) == ([7, 7], [2, 2], [2, 2])
