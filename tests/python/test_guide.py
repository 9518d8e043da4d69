"""The manual's commands print what it shows, and its links lead somewhere.

docs/figures/draw_guide.py pastes in the output after a message has changed.
"""

import re
import runpy

import pytest
from support import ROOT

GUIDE = runpy.run_path(ROOT / "docs" / "figures" / "draw_guide.py")
SECTIONS = [
    pytest.param(
        section, id=GUIDE["heading"](section), marks=[pytest.mark.slow] * (" hf:" in section)
    )
    for page in GUIDE["PAGES"]
    for section in GUIDE["sections"](page)
]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
FRACTION = re.compile(r"(\d+\.\d+)")


def allowing_for_rounding(printed, shown):
    """A last decimal may be one off on another processor. Such a number becomes the one shown."""
    got, wanted = FRACTION.split(printed), FRACTION.split(shown)
    for i in range(1, min(len(got), len(wanted)), 2):
        last_decimal = 10 ** -len(wanted[i].partition(".")[2])
        if abs(float(got[i]) - float(wanted[i])) < 1.5 * last_decimal:
            got[i] = wanted[i]
    return "".join(got)


@pytest.mark.parametrize("section", SECTIONS)
def test_the_commands_print_what_is_shown(section, tmp_path, request):
    if " hf:" in section:
        request.getfixturevalue("torch_python")
    printed = GUIDE["with_real_output"](section, tmp_path)
    assert allowing_for_rounding(printed, section) == section, "run docs/figures/draw_guide.py"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    """Each link within the repository, as a file and a heading's anchor."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors(file), f"{file} has no heading #{anchor}"


def test_every_page_and_picture_is_linked_to():
    linked = {file for page in PAGES for file, _ in links(page) if file != page}
    assert {*ROOT.glob("docs/*.md"), *ROOT.glob("docs/images/*")} - linked == set()
