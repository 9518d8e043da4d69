"""Puts a file of weights into the network of torchvision or timm that the user names."""

import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._core import UsageError
from ._quiet import failing_as

# Where training scripts keep the weights.
_NESTINGS = ("state_dict", "model_state_dict", "model")


def architecture_module(path: Path, architecture: str) -> tuple[Any, Any]:
    """The module, and an example of its usual size."""
    problem = f"neither torchvision nor timm is installed with a network named '{architecture}'"
    with failing_as(str(path)):
        weights = _weights_in(path)
        for build, size in _builders(architecture):
            module = build()
            # Where the weights differ from the usual network's, it is in the number of classes.
            for key, usual in reversed(module.state_dict().items()):
                if usual.ndim > 0 and key in weights and weights[key].shape[:1] != usual.shape[:1]:
                    module = build(num_classes=len(weights[key]))
                    break
            try:
                module.load_state_dict(weights)
            except RuntimeError as error:
                cause = " ".join(str(error).split("\n")[1].split())
                problem = f"its weights do not fit {architecture}: {cause[:200]}"
                continue
            # timm's preprocessing is that of its own weights, not of these.
            module.pretrained_cfg = None
            return module, next(module.parameters()).new_zeros(1, 3, *size)
    raise UsageError(f"{path}: {problem}")


def _weights_in(path: Path) -> Mapping[str, Any]:
    import torch

    if path.suffix == ".safetensors":
        import safetensors.torch

        weights = safetensors.torch.load_file(path)
    else:  # This loader builds tensors and containers, and nothing else.
        weights = torch.load(path, "cpu", weights_only=True)
    weights = next((weights[key] for key in _NESTINGS if key in weights), weights)
    return {key.removeprefix("module.").removeprefix("_orig_mod."): x for key, x in weights.items()}


def _builders(name: str) -> Iterator[tuple[Any, tuple[int, ...]]]:
    if importlib.util.find_spec("torchvision"):
        from torchvision import models

        if name in models.list_models(models):
            side = models.get_model_weights(name).DEFAULT.transforms().crop_size[0]
            yield lambda **options: models.get_model(name, **options), (side, side)
    if importlib.util.find_spec("timm"):
        import timm

        if timm.is_model(name):
            size = getattr(timm.get_pretrained_cfg(name), "input_size", (3, 224, 224))[1:]
            yield lambda **options: timm.create_model(name, **options), size
