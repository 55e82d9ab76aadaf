"""Whom a query left out or clamped. Noisy counts decide what is said of it, and whether its result is withheld."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.statistics.calibration import NoisyQuery
from fedanon.core.outputs.statistics.counters import CLAMPED, LEFT_OUT, QueryLayout
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.queries.base import UNFIT
from fedanon.core.outputs.statistics.queries.blocks import Block
from fedanon.core.spec.shadows import MANY, Codes, is_many

# Over one in so many lost is worth a word.
_SOME = 100
# A count says nothing unless it is so many standard deviations of its noise. Noise alone is, once in 2,000 times.
_CLEAR = 5


@dataclass(frozen=True)
class _Count:
    value: int = 0
    variance: float = 0

    def __add__(self, other: "_Count") -> "_Count":
        return _Count(self.value + other.value, self.variance + other.variance)

    def exceeds(self, everyone: "_Count", one_in: int = MANY) -> bool:
        is_clear = self.value > 0 and self.value * self.value > _CLEAR * _CLEAR * self.variance
        return is_clear and self.value * one_in > everyone.value

    def among(self, everyone: "_Count") -> str:
        return f"about {self.value:,} of {max(everyone.value, self.value):,}"


def losses_of(query: NoisyQuery, raw: Sequence[int]) -> dict[str, Any]:
    """The query's keys `left_out`, `withheld` and `warnings` in statistics.json, from all its noisy counters."""
    layout, warnings = query.layout, []
    (as_read, clamped), (missing, lost) = _pair(query, raw, CLAMPED), _pair(query, raw, LEFT_OUT)
    used, ungrouped = _by_groups(query, raw) if layout.kind.starts_with_count else (as_read + clamped, _Count())
    everyone = used + missing + lost
    is_withheld = lost.exceeds(everyone)
    if not is_withheld and lost.exceeds(everyone, _SOME):
        warnings.append(f"{lost.among(everyone)} were left out, since they {_cause(layout)}.")
    if missing.exceeds(everyone):
        warnings.append(f"{missing.among(everyone)} were left out, since they have no value in {_lacking(layout)}.")
    if clamped.exceeds(used):
        names = " or ".join(column.name for column in layout.kind.clampable())
        warnings.append(f"{clamped.among(used)} lie beyond the min or max of {names}, and were clamped to it.")
    if ungrouped.exceeds(used):
        names = " or ".join(layout.query.by)
        warnings.append(f"{ungrouped.among(used)} are in a group for missing: their {names} is blank or does not fit.")
    left_out = {"missing": missing.value, "lost": lost.value} if LEFT_OUT in layout.blocks else {}
    found = {
        "left_out": left_out | ({"clamped": clamped.value} if CLAMPED in layout.blocks else {}),
        "withheld": is_withheld and f"{lost.among(everyone)} {_cause(layout)}. Have each site run `fedanon check`.",
        "warnings": warnings,
    }
    return {key: value for key, value in found.items() if value}


def _pair(query: NoisyQuery, raw: Sequence[int], block: Block) -> list[_Count]:
    """The two counts of a block that accounts for persons. They are zero if the query needs no such block."""
    start = 0
    for noisy in query.blocks:
        if noisy.block is block:
            sigma = deviation(noisy.noise)
            return [_Count(value, sigma * sigma) for value in raw[start : start + 2]]
        start += noisy.counters
    return [_Count(), _Count()]


def _by_groups(query: NoisyQuery, raw: Sequence[int]) -> tuple[_Count, _Count]:
    """From the first block: all who are used, and those of them who lack a value in a column of `by`."""
    first, shape = query.blocks[0], query.layout.shape
    table = np.array(raw[: first.counters], object).reshape(*shape, -1)
    known, sigma = table[tuple(slice(size - 1) for size in shape)], deviation(first.noise)
    used, ungrouped = (int(count) // first.block.layers for count in (table.sum(), table.sum() - known.sum()))
    return _Count(used), _Count(ungrouped, (table.size - known.size) * sigma * sigma)


def faults_in(layout: QueryLayout, codes: Codes, counts: Ints) -> list[str]:
    """What would get the result withheld or make it wrong, if every site's rows were like these."""
    faults = layout.kind.faults_in(codes)
    lost, everyone = int(counts[layout.fates(codes, len(counts)) == UNFIT].sum()), int(counts.sum())
    if is_many(lost, everyone):
        remedy = "Give the censored a time too: that of their last follow-up." if layout.query.time else "Correct them."
        faults.append(f"{lost:,} of {everyone:,} {_cause(layout)}, so the result would be biased or withheld. {remedy}")
    return [f"{layout.query.place}: {fault}" for fault in faults]


def _cause(layout: QueryLayout) -> str:
    query = layout.query
    names = " or ".join(dict.fromkeys([*query.own_columns, *(column.name for column in layout.deciding)]))
    blank = f"no {query.time} or no {query.event}, or " if query.time else ""
    return f"have {blank}a value of {names} that does not fit"


def _lacking(layout: QueryLayout) -> str:
    return " or ".join(layout.query.covariates if layout.query.time else layout.query.own_columns)
