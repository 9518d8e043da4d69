"""Writes the glyphs and colour maps that sheets are drawn with, so that drawing needs no files.

Needs Pillow, Matplotlib and the Inter typeface (Debian: fonts-inter):

    python scripts/make_drawing_tables.py [FOLDER_WITH_INTER]
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from PIL import ImageFont

RENDER = Path(__file__).resolve().parents[1] / "src" / "render"
ASCII = "".join(map(chr, range(0x20, 0x7F))) + "×−σ·∞…≤≥–"
LATIN_GREEK_CYRILLIC = [*range(0xC0, 0x100), *range(0x3B1, 0x3CA), *range(0x410, 0x450)]
FONTS = {
    "Label": ("Inter-Regular.otf", 13, ASCII),
    "Body": ("Inter-Regular.otf", 16, ASCII),
    "Title": ("Inter-SemiBold.otf", 24, ASCII + "".join(map(chr, LATIN_GREEK_CYRILLIC))),
}
COLOUR_MAPS = ["viridis", "magma", "inferno", "gray", "coolwarm", "RdBu_r"]
NOTICE = "// Written by scripts/make_drawing_tables.py. Terms: THIRD_PARTY.md.\n"


def glyph_row(font: ImageFont.FreeTypeFont, character: str) -> str:
    mask, (left, top) = font.getmask2(character, mode="L", anchor="ls")
    coverage = "".join(chr(ord("a") + round(value / 17)) for value in mask)
    width, height = mask.size
    advance = round(font.getlength(character))
    return f'{{{ord(character)}, {advance}, {left}, {top}, {width}, {height}, "{coverage}"}},\n'


def glyph_tables(folder: Path) -> str:
    text = NOTICE + "// Drawn from Inter, (c) The Inter Project Authors, Open Font License 1.1.\n"
    for name, (file, size, characters) in FONTS.items():
        font = ImageFont.truetype(folder / file, size, layout_engine=ImageFont.Layout.BASIC)
        rows = "".join(glyph_row(font, character) for character in sorted(set(characters)))
        text += f"constexpr Glyph k{name}Glyphs[] = {{\n{rows}}};\n"
    return text


def colour_tables() -> str:
    text = NOTICE + "// Matplotlib's colour maps, as 256 colours each.\n"
    for name in COLOUR_MAPS:
        colours = matplotlib.colormaps[name](np.arange(256), bytes=True)[:, :3]
        if name == "gray":  # Matplotlib's truncation leaves some greys one short of their level.
            colours = np.arange(256).repeat(3).reshape(256, 3)
        values = ",".join(f"0x{red:02x}{green:02x}{blue:02x}" for red, green, blue in colours)
        text += f'{{"{name}", {{{values}}}}},\n'
    return text


if __name__ == "__main__":
    inter = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/fonts/opentype/inter")
    (RENDER / "glyphs.inc").write_text(glyph_tables(inter))
    (RENDER / "colour_maps.inc").write_text(colour_tables())
