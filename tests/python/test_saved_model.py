"""SavedModel folders from tf.keras."""

import shutil

import cnnscope
import numpy as np
import pytest
from keras_models import randomized
from keras_support import assert_same_layers, framework, layer_outputs, random_inputs


def varied_model(keras):
    layers = keras.layers
    shared = layers.Conv1D(4, 1)
    frozen = keras.Sequential([layers.Conv1D(4, 3), layers.BatchNormalization(), shared])
    frozen.layers[1].trainable = False
    x = keras.Input((8, 3))
    y = shared(frozen(layers.Normalization()(x))[:, 1:] * 2)
    y = layers.MultiHeadAttention(2, 2)(y, y)
    y = layers.Bidirectional(layers.SimpleRNN(2))(layers.Dropout(0.5)(y))
    return randomized(keras.Model(x, layers.Dense(2, dtype="float64")(y)))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A folder, an input, and the layers."""
    keras = framework("tf_keras")
    model = keras.Sequential([keras.layers.Dense(3, input_shape=(4,)), keras.layers.Dense(2)])
    randomized(model).compile("adam", "mse")
    model.save(folder := tmp_path_factory.mktemp("saved") / "model")
    inputs = random_inputs(model)
    return folder, inputs, layer_outputs(model, inputs)


@pytest.fixture
def copy(small, tmp_path):
    return shutil.copytree(small[0], tmp_path / "model")


@pytest.mark.parametrize("traces", [True, False])
def test_layers_match_keras(traces, tmp_path):
    model = varied_model(framework("tf_keras"))
    model.save(tmp_path / "model", save_traces=traces)
    inputs = random_inputs(model)
    want = layer_outputs(model, inputs)
    for path in (tmp_path / "model", tmp_path / "model/saved_model.pb"):
        assert_same_layers(cnnscope.load(path).run(inputs), want)


def test_before_2_5_the_config_is_in_the_graph(small, copy):
    graph = framework("tensorflow.core.protobuf.saved_model_pb2").SavedModel()
    metadata = framework("tf_keras.protobuf.saved_metadata_pb2").SavedMetadata()
    graph.ParseFromString((copy / "saved_model.pb").read_bytes())
    metadata.ParseFromString((copy / "keras_metadata.pb").read_bytes())
    for node in metadata.nodes:
        objects = graph.meta_graphs[0].object_graph_def.nodes
        objects[node.node_id].user_object.metadata = node.metadata
    (copy / "saved_model.pb").write_bytes(graph.SerializeToString())
    (copy / "keras_metadata.pb").unlink()
    assert_same_layers(cnnscope.load(copy).run(small[1]), small[2])


def test_one_without_layers_is_refused_with_the_line_that_converts_it(tmp_path):
    keras, tf = framework("tf_keras"), framework("tensorflow")

    class Subclassed(keras.Model):
        def call(self, x):
            return x + 1

    (model := Subclassed())(np.zeros((1, 2), np.float32))
    model.save(tmp_path / "subclassed")
    tf.saved_model.save(tf.Module(), tmp_path / "module")
    for name in ("subclassed", "module"):
        with pytest.raises(cnnscope.Error, match=f"tf2onnx.convert --saved-model '.*{name}' "):
            cnnscope.load(tmp_path / name)


def test_a_changed_weight_or_a_missing_file_is_named(copy):
    data = copy / "variables/variables.data-00000-of-00001"
    data.write_bytes(b"\xff\xff" + data.read_bytes()[2:])
    with pytest.raises(cnnscope.Error, match="variables are damaged"):
        cnnscope.load(copy)
    data.rename(outside := copy.parent / "outside")
    with pytest.raises(cnnscope.Error, match=f"{data.name} is missing"):
        cnnscope.load(copy)
    data.symlink_to(outside)
    with pytest.raises(cnnscope.Error, match="outside the model's folder"):
        cnnscope.load(copy)


def test_a_damaged_index_is_refused_or_harmless(small, copy):
    index = copy / "variables/variables.index"
    sound, refused = index.read_bytes(), 0
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 0x11]) + sound[at + 1 :]):
            index.write_bytes(damaged)
            try:
                assert_same_layers(cnnscope.load(copy).run(small[1]), small[2])
            except cnnscope.Error:
                refused += 1
    assert refused > len(sound)
