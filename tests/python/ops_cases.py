"""Seeded random shapes and options for the sampling operators."""

from types import SimpleNamespace

import numpy as np

# Around the widths of the vectors and of the register tiles.
CHANNELS = (1, 1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 70)


def normal(random, *shape):
    return random.standard_normal(shape, dtype=np.float32)


def numbers(random, count, low, high):
    return tuple(map(int, random.integers(low, high + 1, count)))


def cases(count, seed, channels=CHANNELS, paddings=("valid", "same", "amounts"), most_extra=8):
    """Windows over 1 to 3 axes, each with an input that it fits."""
    for index in range(count):
        random = np.random.default_rng([seed, index])
        rank = index % 3 + 1
        size = numbers(random, rank, 1, 5 - rank // 3 * 2)
        strides = numbers(random, rank, 1, random.choice([1, 3]))
        dilation = numbers(random, rank, 1, random.choice([1, 3 - rank // 3]))
        if index % 9 == 1:  # The commonest convolution has a method of its own.
            size, strides = (3, 3), (1, 1)
        spans = [(k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
        extents = tuple(s + int(random.integers(most_extra * (4 - rank) // 2 + 1)) for s in spans)
        padding = str(random.choice(paddings))
        if padding == "amounts":
            padding = [numbers(random, 2, 0, k - 1) for k in size]
        inputs, outputs = map(int, random.choice(channels, 2))
        case = SimpleNamespace(random=random, rank=rank, size=size, extents=extents)
        case.strides, case.dilation, case.padding = strides, dilation, padding
        case.batch, case.groups = int(random.integers(1, 3)), int(random.choice([1, 1, 2, 3]))
        case.name = f"{index}: {size} {strides} {dilation} {padding} {extents} {inputs} {outputs}"
        case.x = normal(random, case.batch, *extents, inputs * case.groups)
        case.kernel = normal(random, *size, inputs, outputs * case.groups)
        case.options = {"strides": strides, "padding": padding, "dilation": dilation}
        yield case


def dense_matrix(function, shape):
    """A linear function's matrix, one column for each unit input."""
    units = np.eye(np.prod(shape), dtype=np.float32)
    return np.stack([function(unit.reshape(shape)).ravel() for unit in units], 1).astype(float)
