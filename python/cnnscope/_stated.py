"""What a live timm or transformers model says about its input and its classes."""

import json
import sys
from pathlib import Path
from typing import Any

PROCESSOR_FILE = "preprocessor_config.json"


def stated_files(module: Any) -> dict[str, str]:
    """The texts of the files that its library would save beside it. Nothing is downloaded."""
    if isinstance(timm := getattr(module, "pretrained_cfg", None), dict):
        return {"config.json": json.dumps({"pretrained_cfg": timm}, default=str)}
    config: Any = getattr(module, "config", None)
    if not hasattr(config, "name_or_path"):
        return {}
    files = {"config.json": json.dumps({"id2label": getattr(config, "id2label", None)})}
    if path := _processor_file(str(config.name_or_path)):
        files[PROCESSOR_FILE] = path.read_text(encoding="utf-8")
    return files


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
