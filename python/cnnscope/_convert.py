"""Saves a PyTorch model as one file that the program opens without Python."""

import os
import warnings
from pathlib import Path

from . import _core
from ._checkpoint import checkpoint_module, is_checkpoint
from ._inputs import FilePath


def convert(
    model: FilePath | object,
    output: FilePath,
    example: object = None,
    *,
    architecture: str = "",
) -> None:
    """Saves a checkpoint or a PyTorch module as a .pt2 file, with its preprocessing and classes.

    `model` and `example` are as for `load`. `model` may also be a .safetensors or .pth file of
    weights for the network of torchvision or timm that `architecture` names. The result is checked
    against PyTorch.
    """
    from ._architecture import architecture_module
    from ._live import checked_snapshot, live_model

    path = Path(os.fsdecode(output))
    if path.suffix != ".pt2":
        raise _core.UsageError(f"{path}: the output's name must end in .pt2")
    if not os.access(path.parent, os.W_OK):
        raise _core.Error(f"{path}: its folder does not exist, or cannot be written to")
    name = ""
    if architecture and isinstance(model, str | os.PathLike):
        model, usual = architecture_module(Path(os.fsdecode(model)), architecture)
        example = usual if example is None else example
    elif is_checkpoint(model):
        model, name = checkpoint_module(model)
    elif isinstance(model, str | os.PathLike):
        _core.Model.load(model, "", {}, "")  # It says what any other file is.
        raise _core.UsageError(f"{model}: this model needs no converting")
    snapshot = checked_snapshot(live_model(model, example, name, for_pt2=True), {})
    if skipped := snapshot.summary().data["skipped"]:
        warnings.warn(f"{path}: {skipped[0]['reason']}", stacklevel=2)
    part = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        part.write_bytes(_core.model_origin(snapshot._core)[-1])
        part.replace(path)
    except OSError as error:
        raise _core.Error(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        part.unlink(missing_ok=True)
