"""Checks the rules of docs/architecture.md on what each folder may include and do."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ["core", "kernels", "ops", "graph", "formats", "runtime", "media", "model", "render"]
FEATURE_HEADERS = {
    "diff",
    "maps",
    "ops",
    "predict",
    "scan",
    "serve",
    "sheet",
    "single_layer",
    "viewer",
}


def may_include(folder: tuple[str, ...], header: tuple[str, ...]) -> bool:
    """`folder` is from the root, and `header` as an #include names it."""
    if len(header) == 1:
        return folder[0] != "include"
    if header[0] == "cnnscope":
        is_shared = folder[0] == "src" and folder[1] in SHARED
        return not is_shared or Path(header[1]).stem not in FEATURE_HEADERS
    if folder[0] != "src" or folder[1] == "cli":
        return folder[1:] == header[:1] == ("cli",)
    if folder[1] == "features":
        return header[0] in SHARED or header[:2] == folder[1:3]
    return header[0] in SHARED[: SHARED.index(folder[1]) + 1]


def faults(file: Path) -> Iterator[str]:
    folder = file.parent.relative_to(ROOT).parts
    in_library = folder[0] == "src" and folder[1] != "cli"
    for number, line in enumerate(file.read_text().splitlines(), 1):
        place = f"{file.relative_to(ROOT)}:{number}"
        include = re.match(r'#include "(.+)"', line)
        if include and not may_include(folder, tuple(include[1].split("/"))):
            yield f"{place}: this folder may not include {include[1]}"
        asks_kind = re.search(r"dynamic_cast<const prim::|is_any_of<|primitive->name\(\) ==", line)
        if asks_kind and folder[:2] != ("src", "graph"):
            yield f"{place}: ask graph/kinds.h what kind a node is"
        # A command line of tf2onnx has that program's flags, which are the same for every front.
        if in_library and "tf2onnx" not in line and re.search(r'"[^"]*[ `\'"]--[a-z]{2}', line):
            yield f"{place}: name the option with option() from core/text.h"


if __name__ == "__main__":
    found = [
        fault
        for top in ("include", "src", "python")
        for file in sorted((ROOT / top).rglob("*"))
        if file.suffix in (".h", ".cpp")
        for fault in faults(file)
    ]
    sys.exit("\n".join(found) or None)
