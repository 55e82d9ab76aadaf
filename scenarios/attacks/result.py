"""What an attack prints."""

import textwrap
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fedanon.core.text import aligned


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @classmethod
    def where(cls, hits: ArrayLike) -> "Share":
        return cls(int(np.count_nonzero(hits)), int(np.size(hits)))

    def __str__(self) -> str:
        return f"{self.count:,} ({self.count / self.of:.1%})" if self.count else "0"


Cell = Share | int | float | str


@dataclass(frozen=True)
class Result:
    """The first row has no defence, and the rows after it have one."""

    story: str
    headings: tuple[str, ...]
    rows: dict[str, tuple[Cell, ...]]
    remark: str = ""

    def __str__(self) -> str:
        lines = [("", *self.headings)]
        for name, cells in self.rows.items():
            texts = [format(cell, {int: ",", float: ".3f"}.get(type(cell), "")) for cell in cells]
            lines.append((name, *texts, *["-"] * (len(self.headings) - len(texts))))
        table = "\n".join(aligned(lines, ["left", *["right"] * len(self.headings)]))
        return "\n\n".join(filter(None, [textwrap.fill(self.story, 100), table, textwrap.fill(self.remark, 100)]))
