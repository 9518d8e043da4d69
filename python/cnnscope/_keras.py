"""Saves a live Keras model with what its own file would lose, and runs it layer by layer."""

import contextlib
import functools
import importlib
import inspect
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._agreement import Sample
from ._core import Error
from ._model import Model


class LiveKeras:
    advice = "Build it from Keras's own layers and activations, or give a stand-in with `replace`"
    writers_differ_in_reach = False

    def __init__(self, model: Any, package: str) -> None:
        if not model.built:
            raise Error(f"{model.name}: the model is not built. Start it with a keras.Input")

        self._model = model
        self._keras = importlib.import_module(package)
        self._is_keras3 = hasattr(self._keras, "ops")
        self._is_for_one = False

    def writers(self) -> list[tuple[str, Callable[[Path], None]]]:
        choices = (True, False) if self._is_keras3 else (False,)
        file = f"{self._model.name}.keras"
        return [(file, functools.partial(self._save, traces=traces)) for traces in choices]

    def probe(self, snapshot: Model) -> list[NDArray[Any]]:
        random = np.random.default_rng(0)
        inputs: list[NDArray[Any]] = []
        for own, listed in zip(self._model.inputs, snapshot.summary().data["inputs"], strict=True):
            dtype = getattr(own.dtype, "name", own.dtype)
            if "float" in dtype:
                inputs.append(random.standard_normal(listed["shape"], np.float32))
            else:  # Wider integers may be indices.
                inputs.append(
                    random.integers(0, 256 if dtype == "uint8" else 2, listed["shape"], dtype)
                )
        return inputs

    def run(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[str]) -> Mapping[str, Sample]:
        samples: dict[str, Sample] = {}
        path: list[str] = []
        uses: Counter[str] = Counter()

        def record(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
            name = "/".join([*path[-1:], layer.name])
            uses[name] += 1
            path.append(name if uses[name] == 1 else f"{name}@{uses[name]}")
            result = call(*args, **kwargs)
            name = path.pop()
            for i, part in enumerate(self._nest.flatten(result)):
                if hasattr(part, "shape"):
                    samples[f"{name}:{i}" if i else name] = Sample(self._to_numpy(part))
            return result

        model = self._model
        given = [self._to_tensor(x) for x in inputs]
        if isinstance(getattr(model, "input", None), Mapping) or len(given) > 1:
            given = self._nest.pack_sequence_as(model.input, given)
        else:
            given = given[0]
        with contextlib.ExitStack() as undo:
            # A layer that is called with training=True updates its statistics.
            for variable in model.non_trainable_weights:
                undo.callback(variable.assign, np.array(variable.numpy()))
            for layer in _parts(model):
                undo.enter_context(
                    _patched(layer, call=functools.partial(record, layer, layer.call))
                )
            results = self._nest.flatten(model(given, training=False))
        # A subclass's own `call` may change what its last layers give.
        if len(results) == len(outputs):
            for name, result in zip(outputs, results, strict=True):
                samples[name] = Sample(self._to_numpy(result))
        return samples

    @property
    def _nest(self) -> Any:
        return self._keras.tree if self._is_keras3 else importlib.import_module("tensorflow").nest

    def _to_tensor(self, values: NDArray[Any]) -> Any:
        if self._is_keras3:
            return self._keras.ops.convert_to_tensor(values)
        return self._keras.backend.constant(values, values.dtype)

    def _to_numpy(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(self._keras.ops.convert_to_numpy(tensor) if self._is_keras3 else tensor)

    def _save(self, path: Path, traces: bool) -> None:
        self._is_for_one = False
        try:
            plain = self._plain(self._model, traces)
            with contextlib.ExitStack() as undo:
                undo.enter_context(
                    _patched(plain, get_compile_config=self._model.get_compile_config)
                )
                for layer in _parts(plain):
                    if hasattr(layer, "output_padding"):  # Keras 3.11 to 3.14 leave it out.
                        config = _config_with(layer, output_padding=layer.output_padding)
                        undo.enter_context(_patched(layer, get_config=config))
                for x in plain.inputs if self._is_for_one else ():
                    source = x._keras_history.operation
                    config = _config_with(source, batch_shape=(x.shape[0] or 1, *x.shape[1:]))
                    undo.enter_context(_patched(source, get_config=config))
                plain.save(str(path))
        except Exception as error:
            raise Error(f"{self._model.name}: Keras cannot save this model: {error}") from error

    def _plain(self, layer: Any, traces: bool) -> Any:
        """The layer in Keras's own classes, as far as it can be, with the same weights.

        A subclass saves its constructor's arguments, and not the layers that they make.
        """
        keras = self._keras
        is_own = type(layer).__module__.partition(".")[0] in ("keras", "tf_keras")
        if not (isinstance(layer, keras.Model) and getattr(layer, "inputs", None)):
            is_code = not is_own or isinstance(layer, keras.layers.Lambda)
            if traces and is_code and layer is not self._model:
                with contextlib.suppress(Exception):
                    return self._traced(layer, None)
                with contextlib.suppress(Exception):  # Code often needs the batch size as a number.
                    traced = self._traced(layer, 1)
                    self._is_for_one = True
                    return traced
            return layer  # Code that cannot be traced is skipped, as it is in a file.
        parts = {id(part): self._plain(part, traces) for part in layer.layers}
        is_same = all(parts[id(part)] is part for part in layer.layers)
        if is_own and is_same:
            return layer
        if isinstance(layer, keras.Sequential):
            graph = keras.Model(layer.inputs[0], layer.outputs[0], name=layer.name)
        else:
            graph = keras.Model(layer.input, layer.output, name=layer.name)
        if is_same:
            return graph
        return keras.models.clone_model(graph, clone_function=lambda p: parts.get(id(p), p))

    def _traced(self, layer: Any, batch: int | None) -> Any:
        """A nested model of what the layer's code does to symbolic tensors."""
        keras = self._keras
        inputs = [
            keras.Input(
                x.shape[1:], x.shape[0] or batch, dtype=x.dtype, name=f"{layer.name}_input_{i}"
            )
            for i, x in enumerate(keras.tree.flatten(layer.input))
        ]
        given = keras.tree.pack_sequence_as(layer.input, inputs)
        options = (
            {"training": False} if "training" in inspect.signature(layer.call).parameters else {}
        )
        constants = {
            name: keras.ops.convert_to_tensor(value.numpy())
            for name, value in vars(layer).items()
            if isinstance(value, keras.Variable)
        }
        with _patched(layer, **constants):
            graph = keras.Model(given, layer.call(given, **options), name=layer.name)
        # Keras numbers operations across the process, so a second snapshot would have other names.
        for number, operation in enumerate(graph.operations):
            if not isinstance(operation, keras.Layer):
                operation.name = f"{type(operation).__name__.lower()}_{number}"
        graph = self._plain(graph, traces=True)
        vars(graph)["get_config"] = _config_with(graph, traced_class=type(layer).__name__)
        json.dumps(keras.saving.serialize_keras_object(graph))
        return graph


def _parts(model: Any) -> list[Any]:
    """Every layer and operation at any depth, once."""
    found: dict[int, Any] = {}
    waiting = [model]
    while waiting:
        holder = waiting.pop()
        inner = getattr(holder, "operations", None) or getattr(holder, "layers", None)
        for part in inner if isinstance(inner, Sequence) else ():
            if id(part) not in found and hasattr(part, "call"):
                found[id(part)] = part
                waiting.append(part)
    return list(found.values())


def _config_with(layer: Any, **settings: object) -> Callable[[], dict[str, Any]]:
    own = layer.get_config
    return lambda: {**own(), **settings}


@contextlib.contextmanager
def _patched(target: object, **attributes: object) -> Iterator[None]:
    """Sets attributes for a while, unseen by Keras's tracking."""
    own = vars(target)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)
