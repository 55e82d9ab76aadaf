"""What reading a site's source brought to light. It quotes cells and counts, so only the site's operator sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.model import quoted
from fedanon.party.sources.cells import Cells, Extract

VALUES_SHOWN, ROWS_SHOWN, ROWS_LISTED = 5, 3, 1000


@dataclass(frozen=True)
class Fault:
    """One kind of fault, in words that follow the value: "abc" `cause`. `advice`."""

    cause: str
    advice: str


TOO_LONG = Fault("is longer than the limit of 1,000 characters", "Check that this is the right column.")


@dataclass(frozen=True)
class Problem:
    """All the rows of one column that have one fault."""

    source: str
    column: str
    fault: Fault
    rows: int
    values: int
    examples: list[tuple[str, str, str | None]] = field(repr=False)  # a value, where it is, the nearest known one
    numbers: tuple[int, ...] = field(default=(), repr=False)  # of the first ROWS_LISTED rows. A database has none

    def __str__(self) -> str:
        lines = []
        for value, where, near in self.examples:
            hint = f" The nearest known value is {quoted(near)}." if near else ""
            lines.append(f"{self.source}{where}, {self.column}: {quoted(value)} {self.fault.cause}.{hint}")
        if self.values > 1:
            lines.append(f"  In all, {self.rows:,} rows with {self.values:,} different values.")
        return "\n".join(lines) + f" {self.fault.advice}"

    def notice(self, outcome: str) -> str:
        """Without the values, since a notice is written to the node's log."""
        cells = "1 cell" if self.rows == 1 else f"{self.rows:,} cells"
        return f"{self.source}, {self.column}: {cells} {outcome}. Each {self.fault.cause}. `fedanon check` says more."


def problem(
    found: Extract,
    column: str,
    cells: Cells,
    faulty: NDArray[np.bool_],
    fault: Fault,
    near: Callable[[str], str | None] | None = None,
) -> Problem:
    """`faulty` marks the distinct texts that have the fault. The most frequent are the examples."""
    rows = np.flatnonzero(faulty[cells.index])
    held = cells.index[rows]
    counts = np.bincount(held, None if found.counts is None else found.counts[rows]).astype(np.int64)
    examples = []
    for place in np.argsort(-counts, kind="stable")[: min(VALUES_SHOWN, np.count_nonzero(counts))].tolist():
        text, count = cells.texts[place].as_py(), int(counts[place])
        if found.numbers is None:
            where = f" ({count:,} row{'s' * (count > 1)})"
        else:
            shown = np.sort(found.numbers[rows[held == place]])[:ROWS_SHOWN].tolist()
            more = f" and {count - len(shown):,} more" if count > len(shown) else ""
            where = f" row{'s' * (count > 1)} {', '.join(map(str, shown))}{more}"
        examples.append((text, where, near(text) if near else None))
    numbers = () if found.numbers is None else tuple(np.sort(found.numbers[rows])[:ROWS_LISTED].tolist())
    return Problem(found.name, column, fault, int(counts.sum()), int(np.count_nonzero(counts)), examples, numbers)


@dataclass
class Findings:
    """`explain` asks for near spellings, and for examples of tolerated cells. A run must not spend time on them."""

    explain: bool = True
    errors: list[str] = field(default_factory=list, repr=False)
    refused: list[Problem] = field(default_factory=list, repr=False)  # those of the errors that are about cells
    tolerated: list[tuple[Problem, str]] = field(default_factory=list, repr=False)  # and what became of the cells
    remarks: list[str] = field(default_factory=list, repr=False)
    lacking: list[str] = field(default_factory=list, repr=False)  # the columns that the source does not have

    def record(self, found: Problem, outcome: str | None) -> None:
        """Without an `outcome`, the problem stops the release."""
        if outcome is not None:
            self.tolerated.append((found, outcome))
        elif (error := str(found)) not in self.errors:
            self.errors.append(error)
            self.refused.append(found)
