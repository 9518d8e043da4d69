"""conv_matrix, deconvolve and estimate_kernel, against dense algebra and known inputs."""

from functools import partial

import cnnscope
import numpy as np
import pytest
from cnnscope import ops
from ops_cases import cases, dense_matrix, normal
from PIL import Image
from support import ROOT, assert_close

# Thousands of short parallel loops crawl on a machine whose cores are busy with other tests.
deconvolve = partial(ops.deconvolve, threads=1)


@pytest.fixture(scope="module")
def photo():
    with Image.open(ROOT / "examples" / "cat.jpg") as picture:
        return np.asarray(picture, np.float32)[None, 20:276, 90:346] / 255


def small_cases(count, seed):
    for case in cases(count, seed, channels=(1, 1, 2, 3, 8), most_extra=4):
        if case.x.size <= 400 and case.kernel.size <= 600:
            case.options |= {"groups": case.groups, "threads": 1}
            yield case


def peak_error(got, want):
    return np.abs(got - want).max() / np.abs(want).max()


def blur(size, sigma):
    line = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return (np.outer(line, line) / line.sum() ** 2)[:, :, None, None]


def test_conv_matrix_is_the_convolution():
    for case in cases(60, 1, channels=(1, 2, 3, 5)):
        case.kernel[case.kernel < -1] = 0
        matrix = ops.conv_matrix(case.kernel, case.x.shape, groups=case.groups, **case.options)
        want = ops.conv(case.x, case.kernel, groups=case.groups, **case.options)
        assert_close(matrix @ case.x.ravel(), want.ravel(), 5e-5, case.name)
        assert matrix.has_canonical_format
        assert matrix.data.all()


def check_against_lstsq(matrix, truth, y, solve, name):
    """Returns whether the matrix has full column rank."""
    values = np.linalg.svd(matrix, compute_uv=False)
    rank = np.sum(values > 1e-12 * values[0])
    condition = values[0] / values[rank - 1]
    found = solve(y, 0)
    assert not found.exact or peak_error(found.x, truth) <= 1e-4, name
    if rank < truth.size:
        assert found.undetermined and not found.exact, name
    elif condition < 30:
        assert found.exact and not found.undetermined, name

    noisy = y + normal(np.random.default_rng(0), *y.shape)
    if condition < 100:
        for given in (y, noisy):
            found, want = solve(given, 0), np.linalg.lstsq(matrix, given.ravel(), 1e-9)[0]
            assert found.converged, name
            assert_close(found.x.ravel(), want, 5e-4, name)
            misfit = np.linalg.norm(matrix @ want - given.ravel()) / np.linalg.norm(given)
            assert found.residual == pytest.approx(misfit, abs=1e-5), name
            assert not (found.exact and misfit > 1e-3), name
    want = np.linalg.solve(matrix.T @ matrix + 0.5 * np.eye(truth.size), matrix.T @ noisy.ravel())
    found = solve(noisy, 0.5)
    assert found.converged and not found.exact, name
    assert_close(found.x.ravel(), want, 5e-4, name)
    return rank == truth.size


def check_input(c):
    def solve(y, damping):
        return deconvolve(y, c.kernel, c.x.shape, regularization=damping, **c.options)

    matrix = ops.conv_matrix(c.kernel, c.x.shape, **c.options).toarray().astype(float)
    return check_against_lstsq(matrix, c.x, ops.conv(c.x, c.kernel, **c.options), solve, c.name)


def check_kernel(c):
    def solve(y, damping):
        return ops.estimate_kernel(c.x, y, c.size, regularization=damping, **c.options)

    matrix = dense_matrix(lambda kernel: ops.conv(c.x, kernel, **c.options), c.kernel.shape)
    y = ops.conv(c.x, c.kernel, **c.options)
    return check_against_lstsq(matrix, c.kernel, y, solve, c.name)


@pytest.mark.parametrize("check", [check_input, check_kernel])
def test_answers_are_those_of_dense_least_squares(check):
    determined = [check(case) for case in small_cases(150, 2)]
    assert min(determined.count(True), determined.count(False)) >= 10


def test_a_photograph_comes_back_from_16_channels(photo):
    kernel = normal(np.random.default_rng(3), 3, 3, 3, 16)
    y = ops.conv(photo, kernel, padding="same")
    found = deconvolve(y, kernel, photo.shape, padding="same")
    assert found.exact and found.converged and not found.undetermined
    assert -10 * np.log10(np.mean((found.x - photo) ** 2)) > 80
    assert peak_error(found.x, photo) <= found.error
    estimate = ops.estimate_kernel(photo, y, 3, padding="same")
    assert estimate.exact
    assert_close(estimate.kernel, kernel, 1e-4)


@pytest.mark.parametrize("regularization", [0, 0.1])
@pytest.mark.parametrize("filters", [2, 24])
def test_iterations_agree_with_scipy(filters, regularization):
    from scipy.sparse.linalg import lsqr

    random = np.random.default_rng(4)
    kernel, shape = normal(random, 3, 3, 3, filters), (1, 40, 40, 3)
    options = {"strides": 2, "padding": "same"}
    y = normal(random, 1, 20, 20, filters)
    found = deconvolve(y, kernel, shape, regularization=regularization, **options)
    matrix = ops.conv_matrix(kernel, shape, **options).astype(float)
    want = lsqr(matrix, y.ravel().astype(float), regularization**0.5, 1e-12, 1e-12)[0]
    assert (found.method, found.converged, found.undetermined) == ("iterative", True, filters == 2)
    assert_close(found.x.ravel(), want, 1e-4)


def test_a_mild_blur_is_undone(photo):
    x, kernel = photo[..., :1], blur(5, 0.8)
    found = deconvolve(ops.conv(x, kernel, padding="same"), kernel, x.shape, padding="same")
    assert (found.method, found.converged, found.undetermined) == ("preconditioned", True, False)
    assert peak_error(found.x, x) < min(1e-4, found.error)


def test_preconditioning_keeps_the_least_norm(photo):
    x, line = photo[..., :1], np.array([1, 4, 1])
    kernel = np.outer(line, [1, 2, 1])[:, :, None, None]
    y = ops.conv(x, kernel)
    found = deconvolve(y, kernel, x.shape)
    rows, columns = (
        sum(w * np.eye(254, 256, t) for t, w in enumerate(f)) for f in (line, [1, 2, 1])
    )
    plane = found.x[0, :, :, 0]
    without_null_space = np.linalg.pinv(rows) @ rows @ plane @ np.linalg.pinv(columns) @ columns
    assert (found.method, found.converged, found.undetermined) == ("preconditioned", True, True)
    assert_close(rows @ plane @ columns.T, y[0, :, :, 0], 1e-5)
    assert_close(plane, without_null_space, 1e-4)


def test_a_regularised_answer_is_found_for_a_blur_that_does_not_separate(photo):
    x, offsets = photo[..., :1], np.arange(-3, 4) ** 2
    disc = (offsets[:, None] + offsets <= 10)[:, :, None, None] / 37
    y = ops.conv(x, disc, padding="same")
    found = deconvolve(y, disc, x.shape, padding="same", regularization=1e-4)
    matrix = ops.conv_matrix(disc, x.shape, padding="same").astype(float)
    pull = 1e-4 * found.x.ravel()
    assert (found.method, found.converged, found.exact) == ("preconditioned", True, False)
    assert_close(matrix.T @ (y.ravel() - matrix @ found.x.ravel()), pull, 0.02)


@pytest.mark.parametrize("extent", [24, 256])
def test_a_lossy_kernel_is_never_passed_off_as_exact(photo, extent):
    x = photo[:, :extent, :extent, :1]
    lopsided = np.array([[0, 0, 0], [0, 1, 3], [0, 0, 0]])[:, :, None, None]
    for kernel in (blur(13, 2), lopsided, lopsided * 0):
        y = ops.conv(x, kernel, padding="same")
        found = deconvolve(y, kernel, x.shape, padding="same", max_iterations=200)
        assert peak_error(found.x, x) > 1e-4
        assert not found.exact and (found.undetermined or not found.converged)
        assert found.error >= peak_error(found.x, x)


@pytest.mark.parametrize("growth", [1.02, 1.1, 1.2])
def test_a_loss_that_grows_with_the_size_is_noticed(growth):
    kernel = np.array([1, growth])[:, None, None]
    for length, exact in [(12, True), (4000, False)]:
        x = normal(np.random.default_rng(7), 1, length, 1)
        found = deconvolve(ops.conv(x, kernel, padding="same"), kernel, x.shape, padding="same")
        assert found.exact == exact == (peak_error(found.x, x) < 1e-4)


def test_rounding_is_not_amplified_into_the_answer(photo):
    x, kernel = photo[..., :1], np.outer([1, 2, 1], [1, 2, 1])[:, :, None, None] / 16
    found = deconvolve(ops.conv(x, kernel, padding="same"), kernel, x.shape, padding="same")
    assert not found.exact
    assert -10 * np.log10(np.mean((found.x - x) ** 2)) > 50


def test_running_out_of_iterations_is_reported(photo):
    kernel = normal(np.random.default_rng(5), 3, 3, 3, 4)
    y = ops.conv(photo, kernel, padding="same")
    found = deconvolve(y, kernel, photo.shape, padding="same", max_iterations=3)
    assert (found.converged, found.exact, found.iterations) == (False, False, 3)
    misfit = np.linalg.norm(ops.conv(found.x, kernel, padding="same") - y) / np.linalg.norm(y)
    assert found.residual == pytest.approx(misfit, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_neither_scale_nor_threads_matter(scale):
    random = np.random.default_rng(6)
    x, kernel = normal(random, 2, 48, 48, 3), normal(random, 3, 3, 3, 12) * scale
    y = ops.conv(x, kernel, padding="same")
    one, two = (deconvolve(y, kernel, x.shape, padding="same", threads=n) for n in (1, 2))
    assert one.exact
    assert_close(one.x, x, 1e-4)
    assert np.array_equal(one.x, two.x)


def test_a_flat_picture_does_not_determine_a_kernel():
    found = ops.estimate_kernel(np.ones((1, 9, 9, 1)), np.full((1, 7, 7, 1), 9), 3)
    assert found.undetermined and not found.exact
    assert_close(found.kernel, np.ones((3, 3, 1, 1)), 1e-4)


def test_bad_equations_are_explained():
    x, kernel, y = np.ones((1, 5, 5, 1)), np.ones((3, 3, 1, 2)), np.ones((1, 3, 3, 2))
    for message, call in {
        r"deconvolve: .* output of \(1, 5, 5, 2\), not": lambda: deconvolve(
            y, kernel, x.shape, padding="same"
        ),
        "not finite": lambda: deconvolve(y * np.nan, kernel, x.shape),
        "regularization must be": lambda: deconvolve(y, kernel, x.shape, regularization=-1),
        "max_iterations": lambda: deconvolve(y, kernel, x.shape, max_iterations=0),
        "the input must be": lambda: deconvolve(y, kernel, (5, 5)),
        "batch is empty": lambda: deconvolve(y[:0], kernel, (0, 5, 5, 1)),
        "estimate_kernel: .* not": lambda: ops.estimate_kernel(x, y, 2),
        "conv_matrix: .* past the limit": lambda: ops.conv_matrix(kernel, (1, 40000, 40000, 1)),
    }.items():
        with pytest.raises(cnnscope.Error, match=message):
            call()
