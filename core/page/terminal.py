"""Tables for a terminal."""

from collections.abc import Iterable, Sequence

from fedanon.core.text import printable


def aligned(rows: Iterable[Sequence[str]], sides: Sequence[str] = (), indent: str = "") -> list[str]:
    """A line for each row. `sides` is "left" or "right" for each column. A cell stays text, even "007" or "1e3"."""
    from tabulate import tabulate

    if not (cells := [[printable(cell) for cell in row] for row in rows]):
        return []
    table = tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=sides or None)
    return [indent + line for line in table.split("\n")]
