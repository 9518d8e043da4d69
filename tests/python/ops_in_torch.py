"""Run by PyTorch's interpreter: writes calls of the operators, and PyTorch's results for them."""

import pickle
import sys

import numpy as np
import torch
import torch.nn.functional as F
from ops_cases import cases, normal


def first(x):
    return torch.from_numpy(x).movedim(-1, 1)


def weights(kernel):
    return torch.from_numpy(kernel).movedim(-1, 0).movedim(-1, 1)


def last(y):
    return y.movedim(1, -1).contiguous().numpy()


def calls(case):
    """Each as (operator, arrays, options, results)."""
    x, size, strides = case.x, case.size, case.strides
    padding = tuple(int(case.random.integers(k // 2 + 1)) for k in size)
    options = {"strides": strides, "padding": padding, "dilation": case.dilation}

    def function(name):
        return getattr(F, f"{name}{case.rank}d")

    grouped = options | {"groups": case.groups}
    y = function("conv")(
        first(x), weights(case.kernel), None, strides, padding, case.dilation, case.groups
    )
    yield "conv", (x, case.kernel), grouped, [y]
    extra = tuple(int(case.random.integers(s)) for s in strides)
    want = function("conv_transpose")(
        y, weights(case.kernel), None, strides, padding, extra, case.groups, case.dilation
    )
    yield "conv_transpose", (last(y), case.kernel), grouped | {"output_padding": extra}, [want]

    ceil, counted = map(bool, case.random.integers(2, size=2))
    pool = {"size": size, "strides": strides, "padding": padding, "ceil": ceil}
    want = function("avg_pool")(first(x), size, strides, padding, ceil, counted)
    yield "average_pool", (x,), pool | {"count_padding": counted}, [want]
    want = function("max_pool")(first(x), size, strides, padding, case.dilation, ceil, True)
    if want[0].isfinite().all():
        yield "max_pool_with_switches", (x,), pool | options, want
    pooled, switches = function("max_pool")(first(x), size, return_indices=True)
    want = function("max_unpool")(pooled, switches, size, output_size=case.extents)
    yield (
        "max_unpool",
        (last(pooled), last(switches)),
        {"size": size, "output_shape": x.shape},
        [want],
    )

    mode = ["linear", "bilinear", "trilinear"][case.rank - 1]
    want = F.interpolate(first(x), scale_factor=strides, mode=mode)
    yield "upsample", (x,), {"size": strides, "interpolation": "bilinear"}, [want]
    if case.rank == 2:
        deep = normal(case.random, *x.shape[:-1], 3 * size[0] ** 2)
        want = F.pixel_shuffle(first(deep), size[0])
        yield "pixel_shuffle", (deep,), {"size": size[0], "order": "pytorch"}, [want]


def portable(array):
    """The two interpreters may have different versions of NumPy."""
    return array.tobytes(), array.dtype.str, array.shape


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as file:
        found = [
            (
                f"{name} {case.name}",
                name,
                [portable(np.asarray(a)) for a in arrays],
                options,
                [portable(last(y)) for y in results],
            )
            for case in cases(240, 20, channels=(1, 2, 3, 5, 16, 17, 33), most_extra=6)
            for name, arrays, options, results in calls(case)
        ]
        pickle.dump(found, file)
