"""docs/keras.md lists what the importer's tables hold. Run this file to rewrite the lists."""

import textwrap

from cnnscope import _core
from support import ROOT

PAGE = ROOT / "docs" / "keras.md"
MARK = "<!-- Generated from the importer's tables. -->\n"


def current_page():
    page = PAGE.read_text().partition(MARK)[0] + MARK
    for title, names in _core.supported_layers("keras"):
        listing = textwrap.fill(", ".join(f"`{name}`" for name in names), 100)
        page += f"\n### {title}\n\n{listing}\n"
    return page


def test_the_page_lists_the_tables():
    assert PAGE.read_text() == current_page(), f"run {__file__} to rewrite the lists"


if __name__ == "__main__":
    PAGE.write_text(current_page())
