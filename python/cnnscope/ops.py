"""Ways to shrink and grow a feature map, and to undo a convolution.

Arrays are (batch, spatial..., channels), with 1 to 3 spatial axes, and kernels are laid out as in
Keras. Dense float32 arrays are read where they lie; others are converted. Sizes, strides and
dilations take one number, or one for each spatial axis. `padding` is "valid", "same", "causal",
"full", a number, or for each axis a number or a (before, after) pair. `threads` is by default the
cores that the process may use. Arguments that do not fit raise `cnnscope.Error`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core

Array: TypeAlias = NDArray[np.float32]
Switches: TypeAlias = NDArray[np.int32]
Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]
Order: TypeAlias = Literal["tensorflow", "pytorch"]


def conv(
    x: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    threads: int = 0,
) -> Array:
    """Convolves with a kernel of (spatial..., in / groups, out), which is not flipped.

    A `dilation` above 1 spreads the taps apart, which makes the convolution atrous.
    """
    options = (strides, padding, dilation, groups, threads)
    return _core.conv(x, kernel, bias, options)


def depthwise_conv(
    x: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    threads: int = 0,
) -> Array:
    """Filters each channel alone, with a kernel of (spatial..., in, multiplier)."""
    options = (strides, padding, dilation, 1, threads)
    return _core.depthwise_conv(x, kernel, bias, options)


def pointwise_conv(
    x: ArrayLike, kernel: ArrayLike, bias: ArrayLike | None = None, *, threads: int = 0
) -> Array:
    """Mixes the channels at each position, with a kernel of (in, out) or (1..., in, out)."""
    return _core.pointwise_conv(x, kernel, bias, threads)


def separable_conv(
    x: ArrayLike,
    depthwise: ArrayLike,
    pointwise: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    threads: int = 0,
) -> Array:
    """A depthwise convolution, then a pointwise one."""
    options = (strides, padding, dilation, 1, threads)
    return _core.separable_conv(x, depthwise, pointwise, bias, options)


def max_pool(
    x: ArrayLike,
    size: Sizes = 2,
    *,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    ceil: bool = False,
    threads: int = 0,
) -> Array:
    """Each window's largest value. `ceil` keeps a last window that hangs over the end."""
    return _core.max_pool(x, (size, strides, padding, dilation, ceil, False, threads))


def max_pool_with_switches(
    x: ArrayLike,
    size: Sizes = 2,
    *,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    ceil: bool = False,
    threads: int = 0,
) -> tuple[Array, Switches]:
    """`max_pool`, and where each maximum was: row-major over the spatial axes, as in PyTorch."""
    options = (size, strides, padding, dilation, ceil, False, threads)
    return _core.max_pool_with_switches(x, options)


def average_pool(
    x: ArrayLike,
    size: Sizes = 2,
    *,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    ceil: bool = False,
    count_padding: bool = False,
    threads: int = 0,
) -> Array:
    """Each window's mean. Keras leaves the padding out of the count; PyTorch counts it."""
    options = (size, strides, padding, 1, ceil, count_padding, threads)
    return _core.average_pool(x, options)


def pixel_unshuffle(
    x: ArrayLike, size: Sizes = 2, *, order: Order = "tensorflow", threads: int = 0
) -> Array:
    """Moves each block of positions into channels: `pixel_shuffle`'s inverse, and its adjoint."""
    return _core.pixel_unshuffle(x, size, order, threads)


def upsample(
    x: ArrayLike,
    size: Sizes = 2,
    *,
    axes: Sizes | None = None,
    interpolation: str = "nearest",
    threads: int = 0,
) -> Array:
    """Makes each of `axes`, by default the spatial ones, `size` times as long.

    `interpolation` is nearest, bilinear, bicubic, area, lanczos3, lanczos5, gaussian or
    mitchellcubic, each as in TensorFlow.
    """
    return _core.upsample(x, (size, axes, interpolation, threads))


def upsample_adjoint(
    y: ArrayLike,
    size: Sizes = 2,
    *,
    axes: Sizes | None = None,
    interpolation: str = "nearest",
    threads: int = 0,
) -> Array:
    """Maps an array of `upsample`'s output shape back. For nearest, it sums each block."""
    return _core.upsample_adjoint(y, (size, axes, interpolation, threads))


def nearest_unpool(x: ArrayLike, size: Sizes = 2, *, threads: int = 0) -> Array:
    """Fills each window with its value."""
    return _core.nearest_unpool(x, size, threads)


def bed_of_nails_unpool(x: ArrayLike, size: Sizes = 2, *, threads: int = 0) -> Array:
    """Puts each value at its window's first position, and zeros elsewhere."""
    return _core.bed_of_nails_unpool(x, size, threads)


def max_unpool(
    x: ArrayLike,
    switches: ArrayLike,
    size: Sizes = 2,
    *,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    ceil: bool = False,
    output_shape: Sequence[int] | None = None,
    threads: int = 0,
) -> Array:
    """Puts each value where its switch says, and zeros elsewhere.

    The options are the pooling's. Switches count positions in the pooled array's input, so give
    that as `output_shape` unless the windows covered it exactly.
    """
    options = (size, strides, padding, dilation, ceil, False, threads, output_shape)
    return _core.max_unpool(x, _switches(switches), options)


def _switches(values: ArrayLike) -> Switches:
    array = np.asarray(values)
    if array.dtype == np.int32:
        return array
    if array.dtype.kind not in "iu":
        raise _core.UsageError(f"max_unpool: switches must be integers, not {array.dtype}")
    narrow = array.astype(np.int32)
    if (wrapped := array[narrow != array]).size:
        raise _core.Error(f"max_unpool: switch {wrapped[0]} is out of range")
    return narrow


def average_pool_adjoint(
    y: ArrayLike,
    size: Sizes = 2,
    *,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    ceil: bool = False,
    count_padding: bool = False,
    output_shape: Sequence[int] | None = None,
    threads: int = 0,
) -> Array:
    """Shares each value out over its window. `output_shape` is the shape that was pooled."""
    options = (size, strides, padding, 1, ceil, count_padding, threads, output_shape)
    return _core.average_pool_adjoint(y, options)


def conv_transpose(
    x: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    output_padding: Sizes | None = None,
    output_shape: Sequence[int] | None = None,
    threads: int = 0,
) -> Array:
    """The adjoint of `conv` with the same kernel, which is thus (spatial..., out / groups, in).

    The output has Keras's size, or with `output_shape` that of the convolution's input. This
    restores a shape, not the values: for those, see `deconvolve`.
    """
    options = (strides, padding, dilation, groups, threads)
    size = (output_shape, output_padding)
    return _core.conv_transpose(x, kernel, bias, options, size)


def pixel_shuffle(
    x: ArrayLike, size: Sizes = 2, *, order: Order = "tensorflow", threads: int = 0
) -> Array:
    """Moves channels out into blocks, as `tf.nn.depth_to_space` or `torch.pixel_shuffle` does."""
    return _core.pixel_shuffle(x, size, order, threads)


def conv_matrix(
    kernel: ArrayLike,
    input_shape: Sequence[int],
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    threads: int = 0,
) -> Any:
    """The `scipy.sparse.csr_array` that takes `x.ravel()` to `conv(x).ravel()`. Needs SciPy."""
    from scipy import sparse

    options = (strides, padding, dilation, groups, threads)
    values, indices, starts, rows, columns = _core.conv_matrix(kernel, input_shape, options)
    return sparse.csr_array((values, indices, starts), shape=(rows, columns))


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares answer, and how far it can be trusted."""

    x: Array = field(repr=False)
    """The answer; where there are many, the one of least norm."""
    residual: float
    """|conv(x) - y| / |y|. A small residual alone does not make x right."""
    converged: bool
    """The solver finished, rather than ran out of iterations."""
    undetermined: bool
    """Other answers fit as well: the shapes lose information, or a trial showed the values do."""
    error: float
    """An estimate of x's largest error over its peak; infinite where none can be made."""
    exact: bool
    """x is the one answer: converged, determined, and with `error` at most 1e-4."""
    method: str
    """direct, iterative or preconditioned."""
    iterations: int


class KernelSolution(Solution):
    """A Solution whose unknown is the kernel."""

    @property
    def kernel(self) -> Array:
        """Another name for `x`."""
        return self.x


def deconvolve(
    y: ArrayLike,
    kernel: ArrayLike,
    input_shape: Sequence[int],
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    regularization: float = 0.0,
    tolerance: float = 1e-7,
    max_iterations: int = 2000,
    threads: int = 0,
) -> Solution:
    """Recovers x from y = conv(x, kernel), by minimising |conv(x) - y|² + regularization |x|².

    Subtract any bias from y first. Check the result's `exact` before taking its `x` for the input.
    """
    options = (strides, padding, dilation, groups, threads)
    limits = (regularization, tolerance, max_iterations)
    return Solution(*_core.deconvolve(y, kernel, input_shape, options, *limits))


def estimate_kernel(
    x: ArrayLike,
    y: ArrayLike,
    size: Sizes,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    regularization: float = 0.0,
    threads: int = 0,
) -> KernelSolution:
    """Recovers the kernel, whose spatial extents are `size`, from y = conv(x, kernel)."""
    options = (strides, padding, dilation, groups, threads)
    return KernelSolution(*_core.estimate_kernel(x, y, size, options, regularization))
