"""`cnnscope layer`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from support import ROOT, assert_close, run_program

CAT = ROOT / "examples" / "cat.jpg"


@pytest.fixture
def layer(tmp_path):
    """Runs a layer and returns its output. Arrays among the arguments go through files."""

    def run(spec, *arguments):
        words = list(arguments)
        for index, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                words[index] = tmp_path / f"{index}.npy"
                np.save(words[index], argument)
        run_program("layer", spec, *words, "-o", tmp_path / "out.npy", "--threads", 1)
        return np.load(tmp_path / "out.npy")

    return run


def test_a_small_result_is_printed():
    lines = run_program("layer", "UpSampling2D(size=(3,2))", "arange:1x3x3x1").stdout.splitlines()
    assert lines[0] == "UpSampling2D: (1, 3, 3, 1) -> (1, 9, 6, 1), 0 parameters, 0 multiply-adds"
    assert lines[2:] == ["0 0 1 1 2 2"] * 3 + ["3 3 4 4 5 5"] * 3 + ["6 6 7 7 8 8"] * 3


def test_each_channel_gets_a_labelled_matrix():
    lines = run_program("layer", "MaxPooling2D()", "arange:1x2x4x2").stdout.splitlines()
    assert lines[1:] == ["", "[0, :, :, 0]", "10 14", "", "[0, :, :, 1]", "11 15"]


def test_four_axes_are_a_volume_to_a_3d_layer(layer):
    done = run_program("layer", "UpSampling3D(size=(3,2,2))", "arange:1x3x3x1")
    assert "-> (1, 9, 6, 2)" in done.stdout
    assert "volume of one channel" in done.stderr
    want = np.arange(9).reshape(1, 3, 3, 1).repeat(3, 1).repeat(2, 2).repeat(2, 3)
    assert_array_equal(layer("UpSampling3D(size=(3,2,2))", "arange:1x3x3x1"), want)
    assert_array_equal(layer("UpSampling3D(size=(3,2,2))", "arange:1x3x3x1x1"), want[..., None])


@pytest.mark.parametrize(
    ("spec", "shape", "costs"),
    [
        ("Conv2DTranspose(1, 2, strides=2)", "1x2x2x3", "13 parameters, 48 multiply-adds"),
        ("Conv2D(8, 3, use_bias=False)", "1x6x7x4", "288 parameters, 5760 multiply-adds"),
        ("SeparableConv2D(8, 3, use_bias=False)", "1x6x7x4", "68 parameters, 1360 multiply-adds"),
    ],
)
def test_costs_follow_the_formulas(spec, shape, costs):
    assert costs in run_program("layer", spec, f"arange:{shape}").stdout


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("sobel", lambda x: ndimage.sobel(x, 1, mode="constant")),
        ("sobel_y", lambda x: ndimage.sobel(x, 0, mode="constant")),
        ("laplacian", lambda x: ndimage.laplace(x, mode="constant")),
        ("sharpen", lambda x: x - ndimage.laplace(x, mode="constant")),
        ("box", lambda x: ndimage.uniform_filter(x, mode="constant")),
        ("ones", lambda x: 9 * ndimage.uniform_filter(x, mode="constant")),
        (
            "gaussian",
            lambda x: ndimage.convolve(x, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="constant"),
        ),
        ("identity", lambda x: x),
    ],
)
def test_named_kernels_match_scipy(layer, name, reference):
    x = np.random.default_rng(0).standard_normal((1, 6, 7, 2))
    want = np.stack([reference(x[0, :, :, c]) for c in range(2)], -1)[None]
    for spec in ("Conv2D(2, 3, padding='same')", "DepthwiseConv2D(3, padding='same')"):
        assert_close(layer(spec, x, "--kernel", name), want, 1e-5)
    mean = layer("Conv2D(1, 3, padding='same')", x, "--kernel", name)
    assert_close(mean, want.mean(-1, keepdims=True), 1e-5)


def test_kernels_come_from_files_or_a_seed(layer):
    random = np.random.default_rng(1)
    x, kernel = random.standard_normal((1, 3, 3, 2)), random.standard_normal((3, 3, 2, 4))
    assert_close(
        layer("Conv2D(4, 3)", x, "--kernel", kernel).ravel(), np.tensordot(x[0], kernel, 3)
    )
    first, again, other = (layer("Conv2D(4, 3)", x, "--seed", seed) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert_close(layer("BatchNormalization(epsilon=0)", x), x)


def test_unpoolings_and_shuffles(layer):
    x = np.array([[1, 4], [3, 2]])
    plane = (0, ..., 0)
    assert_array_equal(layer("NearestUnpooling2D((1, 2))", x)[plane], x.repeat(2, 1))
    assert_array_equal(layer("BedOfNailsUnpooling2D()", x)[plane], np.kron(x, [[1, 0], [0, 0]]))
    assert_array_equal(layer("MaxUnpooling2D()", x)[plane], [[0, 4], [0, 0]])
    assert layer("MaxUnpooling1D()", np.array([7, 8]), np.array([1, 2])).ravel().tolist() == [
        0,
        7,
        8,
        0,
    ]
    assert layer("PixelShuffle1D(2)", "arange:1x1x4")[0].tolist() == [[0, 1], [2, 3]]
    assert layer("PixelShuffle1D(2, order='pytorch')", "arange:1x1x4")[0].tolist() == [
        [0, 2],
        [1, 3],
    ]
    assert layer("PixelUnshuffle2D(2)", x).tolist() == [[[[1, 4, 3, 2]]]]


def test_a_picture_comes_out_as_a_picture_or_a_sheet(tmp_path):
    pixels = np.random.default_rng(2).integers(0, 256, (5, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    out = tmp_path / "out.png"
    for layout in ("channels_last", "channels_first"):
        run_program("layer", f"UpSampling2D(2, '{layout}')", tmp_path / "in.png", "-o", out)
        assert_array_equal(Image.open(out), pixels.repeat(2, 0).repeat(2, 1))
    done = run_program("layer", "Conv2D(1, 3)", CAT, "--kernel", "sobel", "-o", out)
    assert "black is -" in done.stderr
    assert (Image.open(out).size, Image.open(out).getextrema()[0]) == ((446, 298), (0, 255))
    run_program("layer", "Conv2D(8, 3, strides=4)", CAT, "-o", out)
    assert Image.open(out).mode == "P"
    assert "too large to print" in run_program("layer", "MaxPooling2D()", CAT).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["UpSampeling2D()", "arange:1x3x3x1"], 2, "Did you mean 'UpSampling2D'"),
        (["UpSampling2D()", "arange:3y3"], 2, "is not a size"),
        (["UpSampling2D()", "absent.npy"], 1, "absent.npy"),
        (["Conv2D(1, 5)", "arange:1x3x3x1"], 1, "Conv2D: a window of 5 does not fit"),
        (["Conv2D(1, 3)", "arange:3x3", "--kernel", "sobol"], 2, "Did you mean 'sobel'"),
        (["Conv2D(1, 1)", "arange:3x3", "--kernel", "sobel"], 2, "kernel_size of at least 2"),
        (["MaxPooling2D()", "arange:4x4", "--kernel", "box"], 2, "has no kernel"),
        (["MaxPooling2D()", "arange:4x4", "-o", "out.txt"], 2, "end the name with .png"),
        (["MaxUnpooling1D(2)", "arange:4", "arange:3"], 1, "need switches of that shape"),
    ],
)
def test_mistakes_are_explained(tmp_path, words, status, message):
    assert message in run_program("layer", *words, status=status, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_overwritten(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((4, 4)))
    done = run_program("layer", "MaxPooling2D()", path, "-o", path, status=2)
    assert "one of the inputs" in done.stderr
    assert np.load(path).shape == (4, 4)
