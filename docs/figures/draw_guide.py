"""Runs the commands in the manual's `console` blocks, pastes in what they print, and redraws
docs/images/guide-*. tests/python/test_guide.py checks the pages with the same functions.

usage: .venv/bin/python docs/figures/draw_guide.py [WORD]

With WORD, only the sections whose headings hold it are run. Those that convert a model from the Hub
need CNNSCOPE_TORCH_PYTHON to name an interpreter with timm and transformers.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import cnnscope
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("CNNSCOPE_PROGRAM", str(ROOT / "build" / "cnnscope"))
PAGES = [ROOT / "docs" / name for name in ("guide.md", "preprocessing.md", "summary.md")]
PICTURES = {
    "guide-why.jpg": "why.png",
    "guide-channels.jpg": "channels.png",
    "guide-shortcut.jpg": "scan/shortcut_1.png",
    "guide-boxes.jpg": "boxes.png",
    "guide-spoon.jpg": "spoon.png",
    "guide-attention.jpg": "eye.png",
    "guide-tokens.png": "tokens/*.png",
    "guide-scored.jpg": "scored.png",
    "guide-diff.jpg": "diff.png",
}
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
PROGRESS = re.compile(r"^\d+/\d+ .*(done in|left).*\n", re.MULTILINE)
CUT = "...\n"
DIFF_FOUND_A_DIFFERENCE = 4


def sections(page: Path) -> list[str]:
    """The parts of a page that have commands. Each starts in an empty folder."""
    return [part for part in re.split(r"(?m)^(?=## )", page.read_text()) if COMMAND.search(part)]


def heading(section: str) -> str:
    return section.partition("\n")[0].lstrip("# ")


def run(command: str, folder: Path) -> str:
    program, *arguments = shlex.split(command)
    python = os.environ["CNNSCOPE_TORCH_PYTHON"] if " hf:" in command else sys.executable
    done = subprocess.run(
        [{"cnnscope": PROGRAM, "python": python}[program], *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path(cnnscope.__file__).parents[1])},
        stdout=subprocess.PIPE,
        # The frameworks log to standard error, where the program has its notes.
        stderr=subprocess.STDOUT if program == "cnnscope" else None,
        text=True,
    )
    if done.returncode != (DIFF_FOUND_A_DIFFERENCE if arguments[0] == "diff" else 0):
        raise RuntimeError(f"{command} ended with status {done.returncode}:\n{done.stdout}")
    return PROGRESS.sub("", done.stdout)


def cut_like(shown: str, printed: str) -> str:
    """Where the page shows only the first or the last lines, as many of those that were printed."""
    lines, count = printed.splitlines(keepends=True), shown.count("\n") - 1
    if shown.endswith(CUT):
        return "".join(lines[:count]) + CUT
    if shown.startswith(CUT):
        return CUT + "".join(lines[-count:])
    return printed


def with_real_output(section: str, folder: Path) -> str:
    (folder / "examples").symlink_to(ROOT / "examples")
    return COMMAND.sub(lambda m: f"$ {m[1]}\n{cut_like(m[2], run(m[1], folder))}", section)


def refresh(page: Path, section: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fresh = with_real_output(section, Path(folder))
        page.write_text(page.read_text().replace(section, fresh))
        for name in re.findall(r"images/(guide-[\w.]+)", section):
            [drawn] = Path(folder).glob(PICTURES[name])
            picture = Image.open(drawn).convert("RGB")
            picture.save(ROOT / "docs" / "images" / name, quality=80, optimize=True)


if __name__ == "__main__":
    for page in PAGES:
        for section in sections(page):
            if "".join(sys.argv[1:]) in heading(section):
                refresh(page, section)
