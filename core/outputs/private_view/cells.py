"""The fixed generalization. A cell is one label of every column, the sensitive ones included."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import InputError
from fedanon.core.outputs.view.settings import PrivateSettings
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import MISSING_LABEL, ROOT, CategoryDomain, NumberDomain
from fedanon.core.spec.limits import MAX_VALUES
from fedanon.core.spec.model import suggestion
from fedanon.core.spec.release import Release
from fedanon.core.text import excerpt

MAX_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class Recoding:
    """One column's groups: a category's nodes at `level`, or a number's bins from each of `starts` on.

    Missing is one more group. With neither level nor starts, the only group is `*`.
    """

    column: Column
    level: int | None = None
    starts: Ints | None = None

    def __len__(self) -> int:
        return len(self.widths)

    @cached_property
    def widths(self) -> Ints:
        """How many known values each group stands for."""
        domain = self.column.domain
        if self.starts is not None:
            return np.append(np.diff(self.starts, append=domain.size), 0)
        if isinstance(domain, CategoryDomain) and self.level is not None:
            return np.append(np.bincount(domain.ancestors[self.level]), 0)
        return np.array([domain.size])

    def groups(self, codes: Ints) -> Ints:
        domain = self.column.domain
        if self.starts is not None:
            return np.searchsorted(np.append(self.starts, domain.size), codes, "right") - 1
        if isinstance(domain, CategoryDomain) and self.level is not None:
            return np.append(domain.ancestors[self.level], len(self) - 1)[codes]
        return np.zeros_like(codes)

    def label(self, group: int) -> str:
        domain = self.column.domain
        if group == len(self) - 1:
            return MISSING_LABEL if group else ROOT
        if isinstance(domain, CategoryDomain):
            return domain.names[self.level or 0][group]
        assert self.starts is not None
        return domain.span_label(int(self.starts[group]), int(self.starts[group] + self.widths[group]) - 1)


class Cells:
    """Numbered in the order of view.csv: by quasi-identifiers, then by sensitive columns."""

    def __init__(self, release: Release) -> None:
        private, columns = release.view.private, {column.name: column for column in release.quasi + release.sensitive}
        _check_names(private, columns)
        self.recodings = [_recoding(column, private) for column in columns.values()]
        self.shape = tuple(map(len, self.recodings))
        self.size, self.per_class = math.prod(self.shape), math.prod(self.shape[len(release.quasi) :])
        if self.size > MAX_CELLS:
            raise InputError(
                f"view.private: the columns' labels make {self.size:,} combinations, and the most is {MAX_CELLS:,}. "
                "Raise levels, give fewer edges, or leave out a column."
            )

    def of(self, codes: Mapping[str, Ints]) -> Ints:
        return self.join([recoding.groups(codes[recoding.column.name]) for recoding in self.recodings])

    def join(self, groups: list[Ints]) -> Ints:
        cells = np.zeros(len(groups[0]), np.int64)
        for size, group in zip(self.shape, groups, strict=True):
            cells = cells * size + group
        return cells

    def split(self, cells: Ints) -> list[Ints]:
        return [cells // math.prod(self.shape[place + 1 :]) % size for place, size in enumerate(self.shape)]


def _check_names(private: PrivateSettings, columns: Mapping[str, Column]) -> None:
    for key, names, kind, other in (
        ("levels", private.levels, CategoryDomain, "a number or date. Give it edges"),
        ("edges", private.edges, NumberDomain, "a category. Give it a level under levels"),
    ):
        for name in names:
            place = f"view.private.{key}.{excerpt(name)}"
            if name not in columns:
                raise InputError(f"{place}: the view has no such column. {suggestion(name, columns)}")
            if not isinstance(columns[name].domain, kind):
                raise InputError(f"{place}: this is {other} instead.")


def _recoding(column: Column, private: PrivateSettings) -> Recoding:
    name, domain = column.name, column.domain
    if isinstance(domain, CategoryDomain):
        level, top = private.levels.get(name, 0), len(domain.names) - 1
        if not 0 <= level <= top:
            raise InputError(f"view.private.levels.{name}: must be from 0 (the values) to {top} (only *).")
        return Recoding(column, level if level < top else None)
    if name not in private.edges:
        if domain.size > MAX_VALUES:
            raise InputError(f"view.private.edges.{name}: the column has over {MAX_VALUES:,} bins. Give it edges.")
        return Recoding(column, starts=np.arange(domain.size))
    starts = [0]
    for edge in private.edges[name]:
        try:
            code = domain.code_at(edge)
        except ValueError:
            code = 0
        if not starts[-1] < code < domain.size:
            raise InputError(
                f"view.private.edges.{name}: {excerpt(repr(edge))} does not fit. List, in rising order, where each "
                f"interval after the first starts: lower edges of bins, such as {domain.edge(domain.size // 2)!r}."
            )
        starts.append(code)
    return Recoding(column, starts=np.array(starts) if starts[1:] else None)
