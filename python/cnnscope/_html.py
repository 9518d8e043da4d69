"""Text and tables for a notebook. Names come from files, so everything is escaped."""

import html
from collections.abc import Iterable, Sequence


def paragraph(lines: Iterable[str]) -> str:
    text = html.escape("\n".join(lines))
    return f'<p style="white-space:pre-wrap">{text}</p>'


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> str:
    """The columns in `numbers` are aligned to the right."""

    def row(tag: str, cells: Sequence[str]) -> str:
        tagged = (
            f'<{tag} style="text-align:{"right" if i in numbers else "left"}">'
            f"{html.escape(cell)}</{tag}>"
            for i, cell in enumerate(cells)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', titles)}</thead><tbody>{body}</tbody></table>"
