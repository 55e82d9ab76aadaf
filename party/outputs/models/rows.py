"""A site's rows as the models' questions see them: values, complete cases and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.outputs.models.basis import Basis, spline_piece
from fedanon.core.outputs.models.questions import Among
from fedanon.core.outputs.models.study import Regression, Study
from fedanon.core.outputs.models.terms import Factor, Level, Number, Piece
from fedanon.core.spec.column import Column
from fedanon.core.spec.shadows import as_read, is_unfit, units_read, units_to_end, values_of
from fedanon.party.tables.table import Table

Arrays = dict[str, Ints]
_FORMS = {"": np.positive, "log": np.log, "log1p": np.log1p}


def arrays_of(table: Table) -> Arrays:
    """A row for each person, in few bytes."""
    return {
        name: np.repeat(codes.astype(np.min_scalar_type(codes.max(initial=0))), table.counts)
        for name, codes in table.codes.items()
    }


def in_bins(table: Table, columns: Iterable[Column]) -> Table:
    """With each of these numbers at the middle of its bin, for a site that lets them be read no more finely."""
    codes = dict(table.codes)
    for column in columns:
        units, end = units_read(column, codes), units_to_end(column)
        width = end // column.domain.size
        middles = np.where((units < 0) | (units >= end), units, units // width * width + width // 2)
        codes[as_read(column).name] = (middles + 1).astype(np.int32)
    return replace(table, codes=codes)


class Rows:
    """Each method works on one row at a time, so no row bears on another's values."""

    def __init__(self, study: Study, codes: Mapping[str, Ints]) -> None:
        self._study, self._codes = study, codes

    def __len__(self) -> int:
        return len(next(iter(self._codes.values())))

    def has(self, level: Level) -> Mask:
        found: Mask = self._codes[level.column.name] == level.code
        return found

    def values(self, number: Number) -> Floats:
        """As they were read, and clamped to the column's bounds. NaN where it is missing."""
        column, domain = number.column, values_of(number.column)
        values = float(domain.minimum) + float(domain.step) * units_read(column, self._codes).clip(0, domain.size - 1)
        values[self._lacks(column)] = np.nan
        formed: Floats = _FORMS[number.form](values)
        return formed

    def factor(self, factor: Factor, basis: Basis) -> Floats:
        if isinstance(factor, Piece):
            return spline_piece(self.values(factor.number), basis.knots[factor.number], factor.index)
        return self.has(factor).astype(np.float64) if isinstance(factor, Level) else self.values(factor)

    @cached_property
    def is_complete(self) -> Mask:
        """One set serves all regressions. Else two of them would differ by the few persons who lack a covariate."""
        complete = np.ones(len(self), np.bool_)
        for model in self._study.regressions:
            for column in model.columns:
                complete &= ~self._lacks(column)
            complete &= self._has_follow_up(model)
        return complete

    @cached_property
    def complete(self) -> "Rows":
        return Rows(self._study, {name: codes[self.is_complete] for name, codes in self._codes.items()})

    @property
    def has_misfit(self) -> Mask:
        """Whether a cell held something that its column cannot be."""
        return self._any(is_unfit(column, self._codes) for column in self._study.columns)

    @property
    def has_clamped(self) -> Mask:
        """Whether a number is outside its bounds. Above them, that is as meant if it is top-coded or ends follow-up."""
        ends = {model.time.column for model in self._study.regressions if model.time and model.kind == "cox"}
        above = [one for one in self._study.numbers if one not in ends and not getattr(one.domain, "top_coded", False)]
        return self._any([*map(self._is_below, self._study.numbers), *map(self.is_above, above)])

    def is_above(self, column: Column) -> Mask:
        """Past the end of its last bin."""
        return (units_read(column, self._codes) >= units_to_end(column)) & ~self._lacks(column)

    def grouped(self, among: Among) -> tuple["Rows", Ints]:
        """The rows that a question draws on, and the place of each one's group in it. Other rows have len(among)."""
        if (table := among.table) is None:
            return self.complete, np.zeros(len(self.complete), np.intp)
        group = np.zeros(len(self), np.intp)
        for column, size in zip(table.by, table.shape, strict=True):
            group = group * size + self._codes[column.name]
        places = np.full(np.prod(table.shape, dtype=int), len(among))
        places[list(among.groups)] = 0 if among.is_pooled else np.arange(len(among))
        return self, places[group]

    def _has_follow_up(self, model: Regression) -> Mask | bool:
        """A clamped time would be a wrong one, but for a Cox model's that is too long: follow-up then ends there."""
        if model.time is None:
            return True
        column, time = model.time.column, self.values(model.time)
        if model.kind == "poisson":
            return (time > 0) & ~self._is_below(column) & ~self.is_above(column)
        if model.entry is None:
            return ~self._is_below(column)
        return ~self._is_below(column) & ~self.is_above(model.entry.column) & (time >= self.values(model.entry))

    def _lacks(self, column: Column) -> Mask:
        return self.has(Level(column, column.domain.size))

    def _is_below(self, column: Column) -> Mask:
        return (units_read(column, self._codes) < 0) & ~self._lacks(column)

    def _any(self, masks: Iterable[Mask | bool]) -> Mask:
        return reduce(np.logical_or, masks, np.zeros(len(self), np.bool_))
