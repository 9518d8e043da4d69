"""Comparisons for gradients, in which a tie at a ReLU or in a pooling may fall either way."""

import numpy as np


def assert_same_gradient(got, want, name=""):
    """Within 5e-4 of the peak, but for the patch under the odd tie, and in the same direction."""
    want = np.asarray(want, dtype=np.float64)
    assert got.shape == want.shape, name
    cosine = np.vdot(got, want) / np.linalg.norm(got.astype(np.float64)) / np.linalg.norm(want)
    assert cosine > 0.9999, f"{name}: the cosine is {cosine}"
    error = np.abs(got - want) / np.abs(want).max()
    share = np.mean(error <= 5e-4)
    assert share >= 0.9, f"{name}: only {share:.1%} of the values are close"
    print(f"{name}: {share:.2%} close, at most {error.max():.1e} of the peak, cosine {cosine:.7f}")
