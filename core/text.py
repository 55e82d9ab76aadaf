"""Other people's text, made harmless for a terminal, a log, a page or a spreadsheet."""

import re
from collections.abc import Iterable, Sequence

# Controls, line breaks, changes of writing direction and lone surrogates. They are listed because `str.isprintable`
# varies with Python's Unicode tables, and every member must write the same report.
_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"'*([=+@\t\r]|(?!-[0-9]+(\.[0-9]+)?(\|\?)?$)-)")


def printable(text: str) -> str:
    """Text that can neither steer a terminal, forge a line of a log, nor reorder its neighbours."""
    return _HIDDEN.sub(" ", text)


def excerpt(text: str, limit: int = 60) -> str:
    """The start of a text, for an error. What `printable` blanks is spelled out here, since it may be the fault."""
    start = text if len(text) <= limit else text[:limit] + "..."
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), start)


def as_text(label: str) -> str:
    """A label that no spreadsheet will run as a formula. One that looks quoted is quoted again, to stay distinct."""
    return f"'{label}" if _FORMULA.match(label) else label


def aligned(rows: Iterable[Sequence[str]], sides: Sequence[str] = (), indent: str = "") -> list[str]:
    """A line for each row. `sides` is "left" or "right" for each column. A cell stays text, even "007" or "1e3"."""
    from tabulate import tabulate

    if not (cells := [[printable(cell) for cell in row] for row in rows]):
        return []
    table = tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=sides or None)
    return [indent + line for line in table.split("\n")]
