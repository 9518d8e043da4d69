"""How weights are stored, and files that are damaged."""

import shutil

import cnnscope
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_support import model_of, node, noise, saved
from support import run_program

X = np.ones([1, 1], np.float32)
INTEGERS = [f"{sign}INT{bits}" for bits in (2, 4, 8, 16, 32, 64) for sign in ("", "U")]


def showing(tensor):
    """A model whose output is the stored tensor w."""
    model = model_of([node("Cast", "w", "f", to=TensorProto.FLOAT), node("Mul", "x f")], X.shape)
    model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", *INTEGERS])
def test_every_element_type(name, raw, tmp_path):
    code = getattr(TensorProto, name)
    values = np.array([0, 1, -1, 2, -2, 7, -100, 255, 30000]).astype(
        helper.tensor_dtype_to_np_dtype(code)
    )
    tensor = (
        numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [9], values)
    )
    got = cnnscope.load(saved(showing(tensor), tmp_path)).run(X)["y"]
    np.testing.assert_array_equal(got[0], values.astype(np.float32))


def test_every_float16_value(tmp_path):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    got = cnnscope.load(saved(showing(numpy_helper.from_array(values, "w")), tmp_path)).run(X)["y"]
    np.testing.assert_array_equal(got[0], values.astype(np.float32))


@pytest.mark.parametrize("raw", [True, False])
def test_a_tensor_with_too_few_values_is_refused(raw, tmp_path):
    tensor = helper.make_tensor("w", TensorProto.INT64, [2], np.int64([1, 2]), raw=raw)
    for extent in (3, 2**32):
        tensor.dims[0] = extent
        with pytest.raises(cnnscope.Error, match="its shape needs"):
            cnnscope.load(saved(showing(tensor), tmp_path)).run(X)


def with_external_data(folder, location, offset=3):
    tensor = TensorProto(
        name="w", data_type=TensorProto.FLOAT, dims=[5], data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": location, "offset": offset, "length": 20}.items():
        tensor.external_data.add(key=key, value=str(value))
    return saved(showing(tensor), folder)


@pytest.fixture
def folder(tmp_path):
    """A model's folder, with the same weights inside it and outside it."""
    inside = tmp_path / "model"
    inside.mkdir()
    for path in (inside / "weights", tmp_path / "model-other"):
        path.write_bytes(b"abc" + noise(5).tobytes())
    (inside / "link").symlink_to(tmp_path / "model-other")
    return inside


def test_external_data(folder, monkeypatch):
    path = with_external_data(folder, "weights")
    monkeypatch.chdir(folder)
    for name in (path, path.name):
        np.testing.assert_array_equal(cnnscope.load(name).run(X)["y"][0], noise(5))


def test_external_data_is_never_overwritten(folder):
    weights = (folder / "weights").rename(folder / "weights.npz")
    before = weights.read_bytes()
    np.save(folder / "x.npy", X)
    model = with_external_data(folder, weights.name)
    assert "inputs" in run_program("dump", model, folder / "x.npy", "-o", weights, status=2).stderr
    assert weights.read_bytes() == before


def test_external_data_in_a_cache_of_links(folder, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "a.onnx").symlink_to(with_external_data(folder, "a.data"))
    (snapshot / "a.data").symlink_to(folder / "weights")
    np.testing.assert_array_equal(cnnscope.load(snapshot / "a.onnx").run(X)["y"][0], noise(5))


def test_external_data_stays_inside_the_folder(folder):
    for location in ("../model-other", "link", folder.parent / "model-other"):
        with pytest.raises(cnnscope.Error, match="outside the model's folder"):
            cnnscope.load(with_external_data(folder, location))


@pytest.mark.parametrize(
    ("location", "offset", "cause"),
    [
        ("gone", 0, "missing"),
        ("weights", 4, "cut short"),
        ("weights", 2**64 - 1, "cut short"),
        ("weights", -1, "offset"),
    ],
)
def test_external_data_that_is_not_there(folder, location, offset, cause):
    with pytest.raises(cnnscope.Error, match=cause):
        cnnscope.load(with_external_data(folder, location, offset))


def test_published_models_cut_short(shared, tmp_path):
    models = sorted((shared / "models").glob("*.onnx"))
    assert models
    for data in (shared / "models").glob("*.onnx.data"):
        shutil.copyfile(data, tmp_path / data.name)
    for path in models:
        whole = path.read_bytes()
        x = np.load(shared / "expected" / f"{path.name}.npz")["input"]
        want = cnnscope.load(path).run(x)
        for length in [
            *np.linspace(1, len(whole) - 1, 20, dtype=int),
            *range(len(whole) - 80, len(whole)),
        ]:
            cut = tmp_path / f"{length}.onnx"
            cut.write_bytes(whole[:length])
            try:
                got = cnnscope.load(cut).run(x)
            except cnnscope.Error as error:
                assert cut.name in str(error)
                assert "cut short" in str(error) or "not a model" in str(error)
            else:
                for name in want.outputs:
                    np.testing.assert_array_equal(got[name], want[name])
            cut.unlink()


def test_initializers_listed_as_inputs_are_not_inputs(tmp_path):
    model = showing(numpy_helper.from_array(noise(5), "w"))
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("w", TensorProto.FLOAT, [5]))
    loaded = cnnscope.load(saved(model, tmp_path))
    assert (loaded.inputs, loaded.format) == ({"x": (1, 1)}, "ONNX opset 19")


def test_a_small_file_cannot_ask_for_a_huge_table_of_taps(tmp_path):
    resize = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="cubic", antialias=1)
    model = model_of([resize], [1, 1, 4, 4], sizes=np.array([1, 1, 16711683, 3]))
    with pytest.raises(cnnscope.Error, match="the range is 1 to 4194304"):
        cnnscope.load(saved(model, tmp_path)).run(noise([1, 1, 4, 4]))
