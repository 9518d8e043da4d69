"""Opens a model that is in memory, through a file that its own framework writes."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _core


def load_live(model: Any, example: object, replace: Mapping[str, str]) -> _core.Model:
    """A snapshot of a Keras or PyTorch model."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    write: Callable[[Any, object, Path], None]
    # Keras comes first: on its PyTorch backend, its models are PyTorch modules too.
    if packages & {"keras", "tf_keras"} and hasattr(model, "save"):
        if example is not None:
            raise _core.UsageError("a Keras model knows its inputs. Leave the example out")
        file, write = f"{model.name}.keras", _save_keras
    elif "torch" in packages and hasattr(model, "named_modules"):
        from ._torch import export_onnx

        file, write = f"{type(model).__name__}.onnx", export_onnx
    else:
        raise TypeError(
            f"expected a path, a Keras model or a PyTorch module, not {type(model).__name__}"
        )
    # Loading copies the files, so their contents outlive their names.
    with tempfile.TemporaryDirectory(prefix="cnnscope-") as folder:
        write(model, example, Path(folder, file))
        return _core.Model.load(Path(folder, file), "", dict(replace), file)


def _save_keras(model: Any, example: object, path: Path) -> None:
    if not model.built:
        raise _core.Error(f"{model.name}: the model is not built. Start it with a keras.Input")
    try:
        model.save(str(path))
    except (NotImplementedError, TypeError, ValueError) as error:
        raise _core.Error(f"{model.name}: Keras cannot save this model: {error}") from error
