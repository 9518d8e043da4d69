"""The formats' pages list what their importers' tables hold. Run this file to rewrite the lists."""

import textwrap

import pytest
from cnnscope import _core
from support import ROOT

PAGES = {
    name: ROOT / "docs" / f"{page}.md"
    for name, page in {"keras": "keras", "pt2": "pytorch", "tflite": "tflite"}.items()
}
MARK = "<!-- Generated from the importer's tables. -->\n"


def current_page(name):
    page = PAGES[name].read_text().partition(MARK)[0] + MARK
    for title, names in _core.supported_layers(name):
        listing = textwrap.fill(", ".join(f"`{name}`" for name in names), 100)
        page += f"\n### {title}\n\n{listing}\n"
    return page


@pytest.mark.parametrize("name", PAGES)
def test_the_page_lists_the_tables(name):
    assert PAGES[name].read_text() == current_page(name), f"run {__file__} to rewrite the lists"


if __name__ == "__main__":
    for name, path in PAGES.items():
        path.write_text(current_page(name))
