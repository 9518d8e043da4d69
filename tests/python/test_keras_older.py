"""Files of versions that no longer run, written here, against NumPy, SciPy and TensorFlow."""

import cnnscope
import numpy as np
import pytest
from keras_support import entry, framework, sequential, write_h5
from scipy import signal
from support import assert_close


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def filtered(images, kernel, operation, mode="valid"):
    """Channels-first images through an (out, in, ...) kernel."""
    return np.array(
        [
            [
                sum(operation(c, k, mode) for c, k in zip(image, bank, strict=True))
                for bank in kernel
            ]
            for image in images
        ]
    )


def run_keras1(folder, layers, weights, x):
    path = write_h5(
        folder / "m.h5", sequential(x.shape[1:], *layers), weights, keras_version="1.2.2"
    )
    got = cnnscope.load(path).run(x)
    assert not got.skipped
    return got


@pytest.mark.parametrize("ordering", ["th", "tf"])
@pytest.mark.parametrize("backend", ["theano", "tensorflow"])
def test_keras1_convolution(backend, ordering, tmp_path):
    x, kernel, bias = normal(1, 2, 7, 6), normal(4, 2, 3, 2), normal(4)
    operation = signal.convolve if backend == "theano" else signal.correlate
    want = filtered(x, kernel, operation)[:, :, ::2] + bias[:, None, None]
    if ordering == "tf":
        x, kernel, want = (
            np.moveaxis(x, 1, -1),
            kernel.transpose(2, 3, 1, 0),
            np.moveaxis(want, 1, -1),
        )
    settings = {"nb_filter": 4, "nb_row": 3, "nb_col": 2, "subsample": [2, 1], "init": "uniform"}
    convolution = entry(
        "Convolution2D", "c", border_mode="valid", dim_ordering=ordering, **settings
    )
    ending = "" if backend == "theano" else ":0"
    weights = {"c": {f"c_W{ending}": kernel, f"c_b{ending}": bias}}
    got = run_keras1(tmp_path, [convolution, entry("Flatten", "flat")], weights, x)
    assert_close(got["c"], want, 1e-5)
    assert_close(got["flat"], want.reshape(1, -1), 1e-5)


@pytest.mark.parametrize("mode", ["same", "full"])
def test_theano_padding(mode, tmp_path):
    x, kernel = normal(1, 2, 6, 6), normal(3, 2, 3, 3)
    settings = {"nb_filter": 3, "nb_row": 3, "nb_col": 3, "subsample": [2, 2], "bias": False}
    layer = entry("Convolution2D", "c", border_mode=mode, dim_ordering="th", **settings)
    got = run_keras1(tmp_path, [layer], {"c": {"c_W": kernel}}, x)
    assert_close(got["c"], filtered(x, kernel, signal.convolve, mode)[..., ::2, ::2], 1e-5)


@pytest.mark.parametrize("order", [(2, 3, 1, 0), (0, 1, 2, 3)])
def test_keras1_convolution_in_one_dimension(order, tmp_path):
    x, kernel = normal(1, 2, 9), normal(4, 2, 3)
    layer = entry(
        "Convolution1D", "c", nb_filter=4, filter_length=3, subsample_length=1, bias=False
    )
    pool = entry("MaxPooling1D", "pool", pool_length=2, stride=2, border_mode="valid")
    weights = {"c": {"c_W:0": kernel[..., None].transpose(order)}}
    got = run_keras1(tmp_path, [layer, pool], weights, x.transpose(0, 2, 1))
    want = filtered(x, kernel, signal.correlate).transpose(0, 2, 1)
    assert_close(got["pool"], want[:, :6].reshape(1, 3, 2, 4).max(2), 1e-5)


def test_keras1_deconvolution(tmp_path):
    x, kernel = normal(1, 4, 4, 2), normal(3, 3, 2, 5)
    settings = {"nb_filter": 5, "nb_row": 3, "nb_col": 3, "subsample": [2, 2], "bias": False}
    layer = entry(
        "Deconvolution2D", "d", output_shape=[None, 7, 8, 5], border_mode="same", **settings
    )
    got = run_keras1(tmp_path, [layer], {"d": {"d_W:0": kernel}}, x)
    tf = framework("tensorflow")
    assert_close(got["d"], tf.nn.conv2d_transpose(x, kernel.swapaxes(2, 3), (1, 7, 8, 5), 2), 1e-5)


def test_keras1_running_std_is_a_variance(tmp_path):
    x, (gamma, beta, mean, root) = normal(2, 3, 4, 4), normal(4, 3)
    layers = [
        entry("BatchNormalization", "n", axis=1, mode=0, epsilon=0.01, momentum=0.9),
        entry("Dropout", "drop", p=0.5),
        entry("ZeroPadding2D", "pad", padding=[1, 2, 3, 0], dim_ordering="th"),
    ]
    arrays = {"n_gamma": gamma, "n_beta": beta, "n_running_mean": mean, "n_running_std": root**2}
    want = np.moveaxis(
        (np.moveaxis(x, 1, -1) - mean) / np.sqrt(root**2 + 0.01) * gamma + beta, -1, 1
    )
    got = run_keras1(tmp_path, layers, {"n": arrays}, x)
    assert_close(got["pad"], np.pad(want, ((0, 0), (0, 0), (1, 2), (3, 0))), 1e-5)


@pytest.mark.parametrize(
    ("mode", "merge"),
    [("sum", np.add), ("mul", np.multiply), ("concat", lambda a, b: np.hstack([a, b]))],
)
def test_keras1_merge_of_sequential_models(mode, merge, tmp_path):
    def branch(name):
        layer = entry("Dense", name, output_dim=3, bias=False, batch_input_shape=[None, 2])
        return {"class_name": "Sequential", "config": [layer]}

    settings = {"mode": mode, "mode_type": "raw", "concat_axis": -1, "dot_axes": -1}
    joined = entry("Merge", "m", layers=[branch("a"), branch("b")], **settings)
    (a, b), (x, y) = normal(2, 2, 3), normal(2, 1, 2)
    config = {"class_name": "Sequential", "config": [joined]}
    path = write_h5(tmp_path / "m.h5", config, {"a": {"a_W": a}, "b": {"b_W": b}})
    assert_close(cnnscope.load(path).run([x, y])["m"], merge(x @ a, y @ b), 1e-5)


@pytest.mark.parametrize(
    ("version", "half_pixel"),
    [("2.2.4", False), ("2.3.1", False), ("2.2.4-tf", True), ("2.3.0-tf", True), ("2.4.0", True)],
)
def test_bilinear_up_sampling_by_version(version, half_pixel, tmp_path):
    x = normal(1, 3, 4, 2)
    layer = entry("UpSampling2D", "up", size=[2, 3], interpolation="bilinear")
    path = write_h5(tmp_path / "m.h5", sequential(x.shape[1:], layer), keras_version=version)
    resize = framework("tensorflow").compat.v1.image.resize_bilinear
    want = resize(x, (6, 12), half_pixel_centers=half_pixel)
    assert_close(cnnscope.load(path).run(x)["up"], want, 1e-5)
