"""Times `ops.deconvolve` against SciPy's `lsqr` on the sparse matrix, run to the same residual.

SciPy's time leaves out building the matrix. Ours includes the trial that measures its own error.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from cnnscope import ops
from harness import ROOT, THREADS, check, heading, race, row, start
from PIL import Image
from scipy.sparse.linalg import lsqr

KERNELS = {
    "random 3×3, 3 to 16 channels": np.random.default_rng(0).standard_normal((3, 3, 3, 16)),
}


def problem(name: str) -> tuple[ops.Array, ops.Array, ops.Array]:
    kernel = KERNELS[name].astype(np.float32)
    with Image.open(ROOT / "examples" / "cat.jpg") as picture:
        x = (np.asarray(picture)[None, 20:276, 90:346] / 255).astype(np.float32)
    return x, kernel, ops.conv(x, kernel, padding="same")


def solver(name: str) -> Callable[[], ops.Solution]:
    x, kernel, y = problem(name)
    return lambda: ops.deconvolve(y, kernel, x.shape, padding="same", threads=THREADS)


def ours(name: str) -> Callable[[], Any]:
    solve = solver(name)
    return lambda: solve().x


def peer(name: str, residual: float, precision: str) -> Callable[[], Any]:
    x, kernel, y = problem(name)
    matrix = ops.conv_matrix(kernel, x.shape, padding="same").astype(precision)
    b = y.ravel().astype(precision)
    return lambda: lsqr(matrix, b, atol=0, btol=residual, iter_lim=5000)[0].reshape(x.shape)


def main() -> None:
    columns = "kernel", "residual", "PSNR, dB", "cnnscope, ms", "lsqr float32, ms"
    heading("Deconvolving a 256×256 photograph", *columns, "lsqr float64, ms", "ratio")
    for name in KERNELS:
        found = solver(name)()
        psnr = -10 * np.log10(np.mean((found.x - problem(name)[0]) ** 2))
        with ExitStack() as stack:
            sides = {side: start(stack) for side in ("ours", "float32", "float64")}
            want = sides["ours"].set_up("deconvolve.ours", name)
            for precision in ("float32", "float64"):
                got = sides[precision].set_up("deconvolve.peer", name, found.residual, precision)
                check(got, want)
            times = [1000 * seconds for seconds in race(sides, rounds=2).values()]
        row(name, f"{found.residual:.1e}", float(psnr), *times, min(times[1:]) / times[0])


if __name__ == "__main__":
    main()
