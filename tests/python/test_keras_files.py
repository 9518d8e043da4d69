"""Every container that Keras writes, every type of weight, and files that cannot be used."""

import json
import shutil
import zipfile
from types import SimpleNamespace

import cnnscope
import h5py
import numpy as np
import pytest
from keras_models import randomized
from keras_support import (
    assert_same_layers,
    both_versions,
    check_model,
    entry,
    framework,
    layer_outputs,
    random_inputs,
    rewrite_archive,
    sequential,
    write_h5,
)
from support import assert_close, run_program


def small_model(keras, **options):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((6, 6, 3)),
            layers.Conv2D(8, 3, **options),
            layers.BatchNormalization(**options),
            layers.Conv2D(8, 1, **options),
            layers.Flatten(**options),
            layers.Dense(4, **options),
        ]
    )


@pytest.fixture(scope="module", params=["keras", "tf_keras"])
def saved(request, tmp_path_factory):
    model = randomized(small_model(framework(request.param)))
    folder = tmp_path_factory.mktemp("saved")
    model.save(folder / "whole.keras")
    model.save(folder / "whole.h5")
    model.save_weights(folder / "tree.weights.h5")
    with h5py.File(folder / "whole.h5") as whole, h5py.File(folder / "listed.h5", "w") as listed:
        listed.attrs.update(whole["model_weights"].attrs)
        for name, group in whole["model_weights"].items():
            whole.copy(group, listed, name)
    (folder / "architecture.json").write_text(model.to_json())
    inputs = random_inputs(model)
    want = layer_outputs(model, inputs)

    def check(path, **options):
        assert_same_layers(cnnscope.load(path, **options).run(inputs), want)

    return SimpleNamespace(model=model, folder=folder, check=check)


@pytest.mark.parametrize("weights", ["tree.weights.h5", "listed.h5", "whole.h5", "whole.keras"])
def test_architecture_with_named_weights(saved, weights):
    saved.check(saved.folder / "architecture.json", weights=saved.folder / weights)


@pytest.mark.parametrize("name", ["net_weights.h5", "net.weights.h5", "net.h5"])
def test_weights_are_found_unasked(saved, name, tmp_path):
    shutil.copy(saved.folder / "architecture.json", tmp_path / "net.json")
    with pytest.raises(cnnscope.Error, match=r"no net_weights\.h5.*`weights`"):
        cnnscope.load(tmp_path / "net.json")
    shutil.copy(saved.folder / "listed.h5", tmp_path / name)
    saved.check(tmp_path / "net.json")


def test_an_architecture_that_json_dump_has_quoted(saved, tmp_path):
    (tmp_path / "net.json").write_text(json.dumps(saved.model.to_json()))
    saved.check(tmp_path / "net.json", weights=saved.folder / "listed.h5")


def test_weights_found_unasked_are_never_overwritten(saved, tmp_path):
    model = shutil.copy(saved.folder / "architecture.json", tmp_path / "net.json")
    weights = shutil.copy(saved.folder / "listed.h5", tmp_path / "weights.npz")
    (tmp_path / "net.h5").symlink_to(weights)
    np.save(tmp_path / "x.npy", np.zeros((6, 6, 3)))
    assert (
        "inputs" in run_program("dump", model, tmp_path / "x.npy", "-o", weights, status=2).stderr
    )
    saved.check(model)


@pytest.mark.parametrize("version", ["keras", "tf_keras"])
@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_a_compiled_regressor_has_no_predictions(version, ending, tmp_path):
    keras = framework(version)
    model, path = randomized(small_model(keras)), tmp_path / f"model.{ending}"
    np.save(tmp_path / "x.npy", np.ones((6, 6, 3)))
    classes = keras.losses.CategoricalCrossentropy(from_logits=True)
    for loss in ["mse", keras.losses.Huber(), keras.losses.mean_absolute_error, classes]:
        model.compile("sgd", loss)
        model.save(path)
        done = run_program("maps", path, tmp_path / "x.npy", "-o", tmp_path / "maps")
        assert ("read as logits" in done.stdout) == (loss is classes)


def test_weights_saved_under_other_layer_names(saved, tmp_path):
    path = shutil.copy(saved.folder / "listed.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        names = list(file.attrs.pop("layer_names"))
        for name in names:
            file.move(name, f"other_{name}")
        # This is also how Keras writes a list that is too long for one attribute.
        file.attrs["layer_names0"] = [f"other_{name}" for name in names[:2]]
        file.attrs["layer_names1"] = [f"other_{name}" for name in names[2:]]
    saved.check(saved.folder / "architecture.json", weights=path)


def test_kind_is_told_by_content(saved, tmp_path):
    saved.check(shutil.copy(saved.folder / "whole.h5", tmp_path / "older.keras"))
    saved.check(shutil.copy(saved.folder / "whole.keras", tmp_path / "newer.hdf5"))


def test_compressed_and_unzipped_archives(saved, tmp_path):
    source = saved.folder / "whole.keras"
    saved.check(rewrite_archive(source, tmp_path / "small.keras", compression=zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(source) as archive:
        archive.extractall(tmp_path / "unzipped")
    saved.check(tmp_path / "unzipped")
    saved.check(shutil.make_archive(tmp_path / "again", "zip", tmp_path, "unzipped"))


def test_sharded_weights(tmp_path):
    model = randomized(small_model(framework("keras")))
    (tmp_path / "net.json").write_text(model.to_json())
    model.save_weights(tmp_path / "net.weights.json", max_shard_size=2100 / 1024**3)
    shards = sorted(tmp_path.glob("net_*.weights.h5"))
    assert len(shards) > 1
    inputs = random_inputs(model)
    want = layer_outputs(model, inputs)
    assert_same_layers(cnnscope.load(tmp_path / "net.json").run(inputs), want)

    def shard(files):
        del files["model.weights.h5"]
        files["model.weights.json"] = (tmp_path / "net.weights.json").read_bytes()
        files.update({path.name: path.read_bytes() for path in shards})

    model.save(tmp_path / "whole.keras")
    path = rewrite_archive(tmp_path / "whole.keras", tmp_path / "sharded.keras", shard)
    assert_same_layers(cnnscope.load(path).run(inputs), want)

    (tmp_path / "net.weights.json").write_text(json.dumps({"weight_map": {"a": "../other.h5"}}))
    with pytest.raises(cnnscope.Error, match="outside its own folder"):
        cnnscope.load(tmp_path / "net.json")


@both_versions
@pytest.mark.parametrize("policy", ["float16", "bfloat16", "float64", "mixed_float16"])
def test_weight_types(version, policy, tmp_path):
    """Weights are widened exactly, and everything runs in float32."""
    if (version, policy) == ("tf_keras", "bfloat16"):
        pytest.skip("tf.keras cannot save bfloat16")
    keras = framework(version)
    model = randomized(small_model(keras, dtype=policy))
    twin = small_model(keras)
    twin.set_weights([weight.astype(np.float32) for weight in model.get_weights()])
    [x] = random_inputs(twin)
    for name in ("model.keras", "model.h5"):
        model.save(tmp_path / name)
        assert_close(cnnscope.load(tmp_path / name).run(x)[model.layers[-1].name], twin(x), 5e-5)


@both_versions
def test_parameters_are_counted_as_keras_counts_them(version, tmp_path):
    keras = framework(version)
    layers = keras.layers
    twice = layers.Conv2D(3, 1)
    x = keras.Input((6, 6, 3))
    model = keras.Model(x, small_model(keras)(twice(twice(layers.Normalization()(x)))))
    check_model(model, tmp_path)
    for name in ("model.keras", "model.h5"):
        summary = json.loads(run_program("summary", tmp_path / name, "--json").stdout)
        assert summary["params"] == model.count_params()


KERNEL = np.arange(6, dtype=np.float32).reshape(2, 3)
KERNEL_PATH = "model_weights/dense/kernel:0"


def dense_file(folder, store=None):
    """A model of one kernel, which `store` writes in its own way."""
    config = sequential((2,), entry("Dense", "dense", units=3, use_bias=False))
    path = folder / "model.h5"
    write_h5(path, config, {"dense": {"kernel:0": KERNEL}}, keras_version="2.4.0")
    if store:
        with h5py.File(path, "r+") as file:
            del file[KERNEL_PATH]
            store(file)
    return path


@pytest.mark.parametrize(
    "options", [{"compression": "gzip", "shuffle": True}, {"dtype": ">f4"}, {"dtype": "i2"}]
)
def test_data_sets_stored_in_other_ways(options, tmp_path):
    path = dense_file(tmp_path, lambda f: f.create_dataset(KERNEL_PATH, data=KERNEL, **options))
    assert (cnnscope.load(path).run(np.eye(2, dtype=np.float32))["dense"] == KERNEL).all()


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_other_files_are_never_read(kind, tmp_path):
    other = tmp_path / "other.h5"
    with h5py.File(other, "w") as file:
        file["kernel"] = KERNEL

    def store(file):
        if kind == "link":
            file[KERNEL_PATH] = h5py.ExternalLink(other, "kernel")
        elif kind == "storage":
            file.create_dataset(KERNEL_PATH, (2, 3), "f", external=[(other, 0, 24)])
        else:
            layout = h5py.VirtualLayout((2, 3), "f")
            layout[:] = h5py.VirtualSource(other, "kernel", (2, 3))
            file.create_virtual_dataset(KERNEL_PATH, layout)

    with pytest.raises(cnnscope.Error, match="points to another file"):
        cnnscope.load(dense_file(tmp_path, store))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": KERNEL, "compression": "lzf"}, "HDF5 filter 32000"),
        ({"shape": (40_000, 40_000), "dtype": "f", "chunks": True}, "larger than the file"),
        ({"data": KERNEL.T}, r"layer 'dense'.*\(3, 2\).*\(2, 3\)"),
        ({"data": KERNEL.astype("S")}, "does not hold real numbers"),
    ],
)
def test_data_sets_that_cannot_be_used(options, message, tmp_path, capfd):
    path = dense_file(tmp_path, lambda file: file.create_dataset(KERNEL_PATH, **options))
    with pytest.raises(cnnscope.Error, match=message):
        cnnscope.load(path).run(np.eye(2, dtype=np.float32))
    assert "HDF5-DIAG" not in capfd.readouterr().err


def test_weights_of_another_model(saved, tmp_path):
    with pytest.raises(cnnscope.Error, match=r"weights file .*model\.h5.*this model's"):
        cnnscope.load(saved.folder / "architecture.json", weights=dense_file(tmp_path))


@pytest.mark.parametrize("name", ["tree.weights.h5", "listed.h5"])
def test_weights_alone(saved, name):
    with pytest.raises(cnnscope.Error, match=f"no architecture.*`weights='{name}'`"):
        cnnscope.load(saved.folder / name)


def test_files_of_other_kinds(tmp_path):
    (tmp_path / "exported").mkdir()
    (tmp_path / "exported" / "saved_model.pb").write_bytes(b"\x08\x01\x12\x04meta")
    (tmp_path / "labels.json").write_text('{"0": "cat"}')
    (tmp_path / "web.json").write_text('{"modelTopology": {}}')
    (tmp_path / "cut.json").write_text('{"class_name": "Sequ')
    for name, inside in {"model.pt": "archive/data.pkl", "photos.zip": "cat.jpg"}.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(inside, "")
    for name, message in {
        "exported": "SavedModel",
        "exported/saved_model.pb": "SavedModel",
        "labels.json": "not a Keras architecture",
        "web.json": "TensorFlow.js",
        "cut.json": "cut short",
        "model.pt": "PyTorch",
        "photos.zip": "no config.json",
    }.items():
        with pytest.raises(cnnscope.Error, match=f"{name}: .*{message}"):
            cnnscope.load(tmp_path / name)


def test_numbers_that_only_python_writes(tmp_path):
    layers = [entry("ReLU", "NaN", max_value=np.inf), entry("Rescaling", "y", scale=np.nan)]
    path = write_h5(tmp_path / "model.h5", sequential((2,), *layers), keras_version="2.4.0")
    got = cnnscope.load(path).run(np.array([[-1, 1e30]], np.float32))
    assert (got["NaN"] == np.array([[0, 1e30]], np.float32)).all()
    assert np.isnan(got["y"]).all()
