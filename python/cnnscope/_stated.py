"""What a live timm or transformers model says about its input and its classes."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ._quiet import failing_as

PROCESSOR_FILE = "preprocessor_config.json"


def stated_files(module: Any) -> dict[str, str]:
    """The texts of the files that its library would save beside it. Nothing is downloaded."""
    if isinstance(timm := getattr(module, "pretrained_cfg", None), dict):
        own = timm | {"input_size": _timm_shape(module)}
        return {"config.json": json.dumps({"pretrained_cfg": own}, default=str)}
    config: Any = getattr(module, "config", None)
    if not hasattr(config, "name_or_path"):
        return {}
    files = {"config.json": json.dumps({"id2label": getattr(config, "id2label", None)})}
    if path := _processor_file(str(config.name_or_path)):
        files[PROCESSOR_FILE] = path.read_text(encoding="utf-8")
    return files


def stated_shapes(module: Any) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Shapes to export it at, best first, each with the axes to leave open. Empty if unknown."""
    if isinstance(getattr(module, "pretrained_cfg", None), dict):
        return [((1, *_timm_shape(module)), ())]
    config: Any = getattr(module, "config", None)
    if getattr(module, "main_input_name", "") != "pixel_values" or config is None:
        return []
    if not (path := _processor_file(str(config.name_or_path))):
        size = _pair(getattr(config, "image_size", 224))
        return [((1, getattr(config, "num_channels", 3), *size), ())]
    wide, tall = _processed_shapes(path.parent)
    # Where the size follows the picture's, a small example is quicker to check.
    return [(wide, ())] if wide == tall else [((1, wide[1], 256, 352), (2, 3)), (wide, ())]


def _timm_shape(module: Any) -> tuple[int, ...]:
    # The configuration is that of the published weights, whatever `create_model` was told.
    channels, *size = module.pretrained_cfg.get("input_size", (3, 224, 224))
    size = getattr(getattr(module, "patch_embed", None), "img_size", None) or size
    first = next((part for part in module.modules() if hasattr(part, "kernel_size")), None)
    return (getattr(module, "in_chans", getattr(first, "in_channels", channels)), *_pair(size))


def _pair(size: Any) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)


def _processed_shapes(folder: Path) -> list[tuple[int, ...]]:
    """What transformers makes of a wide picture and of a tall one."""
    import transformers

    with failing_as(f"{folder / PROCESSOR_FILE}: transformers cannot use it"):
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
        pictures = (np.zeros((*size, 3), np.uint8) for size in ((480, 640), (640, 480)))
        return [tuple(processor(x, return_tensors="pt")["pixel_values"].shape) for x in pictures]


def _processor_file(name_or_path: str) -> Path | None:
    if not name_or_path:
        return None
    path = Path(name_or_path, PROCESSOR_FILE)
    hub = sys.modules.get("huggingface_hub")
    if hub is not None and not path.parent.is_dir():
        try:
            path = Path(str(hub.try_to_load_from_cache(name_or_path, PROCESSOR_FILE)))
        except ValueError:  # It is no repository's name, but a folder that has gone.
            return None
    return path if path.is_file() else None
