"""Builds a checkpoint's network with timm or transformers, and runs no code from it."""

import json
import os
from pathlib import Path
from typing import Any

from ._core import Error
from ._quiet import failing_as

HUB_PREFIX = "hf:"
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_DOWNLOADS = ["config.json", "preprocessor_config.json", "model-*.safetensors", *_WEIGHTS]


def is_checkpoint(model: object) -> bool:
    """Whether it names a timm or transformers checkpoint, on the Hub or in a folder."""
    if isinstance(model, str) and model.startswith(HUB_PREFIX):
        return True
    return isinstance(model, str | os.PathLike) and _is_complete(Path(os.fsdecode(model)))


def _is_complete(folder: Path) -> bool:
    holds = [os.path.isfile(folder / name) for name in ("config.json", *_WEIGHTS)]
    return holds[0] and any(holds[1:])


def checkpoint_module(checkpoint: Any) -> tuple[Any, str]:
    """The PyTorch module, and a name for it."""
    given = os.fsdecode(checkpoint)
    on_hub = isinstance(checkpoint, str) and given.startswith(HUB_PREFIX)
    try:
        with failing_as(given):
            from unittest import mock

            import huggingface_hub.constants

            folder = Path(given)
            if on_hub:
                folder = Path(
                    huggingface_hub.snapshot_download(
                        given.removeprefix(HUB_PREFIX), allow_patterns=_DOWNLOADS
                    )
                )
            if not _is_complete(folder):
                raise Error(
                    f"{given}: it has no config.json and model.safetensors, so it is no checkpoint "
                    "that can be read safely. Load it with its own library, and pass the module"
                )
            config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
            # A configuration may name other repositories, for a backbone or for kernels.
            with mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True):
                build = _timm_module if "architecture" in config else _transformers_module
                module = build(folder, config)
    except Error as error:
        if isinstance(error.__cause__, ImportError):
            raise Error(f"{error}. Run: pip install 'cnnscope[hub]'") from error.__cause__
        raise
    return module, given.rpartition("/")[2].removeprefix(
        HUB_PREFIX
    ) if on_hub else folder.resolve().name


def _timm_module(folder: Path, _config: object) -> Any:
    import timm

    # timm would otherwise fall back on a pickle.
    if not (folder / _WEIGHTS[0]).is_file():
        raise ValueError(f"timm's weights must be in {_WEIGHTS[0]}")
    return timm.create_model(f"local-dir:{folder.resolve()}", pretrained=True)


def _transformers_module(folder: Path, config: dict[str, Any]) -> Any:
    import torch
    import transformers

    name = (config.get("architectures") or ["AutoModel"])[0]
    kind: Any = getattr(transformers, name, None)
    if name != "AutoModel" and not (
        isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    ):
        raise ValueError(
            f"transformers has no {name}, and a checkpoint's own code is never run. Upgrade "
            "transformers, or load the model yourself and pass the module"
        )
    module, found = kind.from_pretrained(
        folder,
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=False,
        attn_implementation="eager",
        output_loading_info=True,
    )
    # transformers fills these with random numbers.
    if absent := sorted(key for key in found["missing_keys"] if "num_batches_tracked" not in key):
        raise ValueError(f"it has no weights for {absent[0]}, which {name} needs")
    if module.main_input_name != "pixel_values":
        raise ValueError(
            f"{name} takes {module.main_input_name}, not a picture. Load it yourself, and pass the "
            "part that does, such as its vision_model"
        )
    return module.to(torch.float32)
