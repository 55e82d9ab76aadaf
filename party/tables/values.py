"""Each row's value in one declared column, and what becomes of the cells that do not fit.

A value may be worked out from a row's cells: a flag, the days between two dates, or an age. It rests on its own row
alone, so it is as private as a cell that held it would be.
"""

from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.column import Column, NumberSettings, make_column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.shadows import is_many, unfit_name
from fedanon.party.sources.cells import Cells, Extract, as_arrow
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import encode
from fedanon.party.tables.flags import SEVERAL, Flag
from fedanon.party.tables.problems import Fault, Findings, Problem, problem
from fedanon.party.tables.remarks import remarks_on, stand_ins_in

COUNT_OUTSIDE = Fault(
    "is a person's count, and is outside min and max", "Ask for wider bounds or top_coded = true in the release file."
)
SPAN_OUTSIDE = Fault(
    "is worked out from a row's two dates, and is outside min and max",
    'Fix the dates, or ask for wider bounds or outside = "missing" in the release file.',
)
_FIRST_DAY = date(1000, 1, 1)


@dataclass(frozen=True)
class Values:
    """Reads columns for one output of a release.

    Unless `strict`, no cell fails and none bears on another: under differential privacy a refusal would be an exact
    answer, and the noise allows for one person changing only their own row.
    """

    mapping: Mapping
    findings: Findings
    output: str  # its table in the release file, for messages
    strict: bool

    def codes(self, found: Extract, column: Column) -> NDArray[np.int32]:
        """A code for each row. The domain's size stands for missing."""
        if column.shadow_of:
            return self._shadow(found, column, column.shadow_of)
        heading, missing = self.mapping.heading(column.source), column.domain.size
        if any(self.mapping.heading(name) not in found.columns for name in column.sources):
            return np.full(found.size, missing, np.int32)
        if column.derivation == "flag":
            return self._flags(found, heading, column)
        if column.derivation:
            return self._between_dates(found, column)
        encoder = self.encoder(found, column)
        encoded = encoder.encode(found.columns[heading])
        if column.settings.outside == "missing":
            encoded.codes[encoded.faults != 0] = missing
        if self.strict or self.findings.explain:
            self._explain(found, heading, encoder, encoded)
        else:
            self._count(found, heading, encoded, excused=column.settings.outside == "missing")
        self.findings.remarks += remarks_on(found, heading, encoder, encoded)
        if not self.findings.explain:  # `check` quotes them
            self.findings.remarks += stand_ins_in(found, heading, encoder, encoded)
        if found.size and not encoded.faults.any() and (encoded.codes == missing).all():
            self.findings.remarks.append(f"{found.name}, {heading}: every value is missing.")
        return encoded.codes.take(encoded.cells.index)

    def known(self, found: Extract, column: Column) -> NDArray[np.bool_]:
        """For each row, whether its cell holds anything but a blank or a listed word for missing."""
        heading = self.mapping.heading(column.source)
        if heading not in found.columns:
            return np.zeros(found.size, np.bool_)
        encoded = self.encoder(found, column).encode(found.columns[heading])
        known: NDArray[np.bool_] = (encoded.codes != column.domain.size) | (encoded.faults != 0)
        return known[encoded.cells.index]

    def of_whole_numbers(self, found: Extract, column: Column, numbers: NDArray[np.int64]) -> NDArray[np.int32]:
        """A code for each count, days or age. One outside the domain is treated as a cell that held it would be.

        `found` has a row for each number, to say where it is.
        """
        domain = column.domain
        assert isinstance(domain, NumberDomain)
        distinct, index = np.unique(numbers, return_inverse=True)
        bins = np.array([min(max(domain.bin(Decimal(one)), -1), domain.size) for one in distinct.tolist()], np.int32)
        outside = (bins < 0) | ((bins == domain.size) & (not domain.top_coded))
        codes = bins.clip(0, domain.size - 1)
        if outside.any() and not column.shadow_of:
            cells = Cells(as_arrow(list(map(str, distinct.tolist()))), index.astype(np.int32))
            faults = problem(found, column.name, cells, outside, SPAN_OUTSIDE if column.derivation else COUNT_OUTSIDE)
            self.findings.record(faults, self._outcome(encode.OUTSIDE, column.settings.outside == "missing"))
        if self.strict or column.settings.outside == "missing":
            codes[outside] = domain.size
        return codes[index]

    def is_many(self, faults: Problem, found: Extract) -> bool:
        """Whether `check` fails on cells that a run would lose."""
        rows = found.size if found.counts is None else int(found.counts.sum())
        return self.findings.explain and is_many(faults.rows, rows)

    def encoder(self, found: Extract, column: Column) -> encode.Encoder:
        """What turns the column's texts into codes for this output. It records nothing."""
        if column.is_reduced:
            return encode.Encoder(column, Mapping(), point=True, mixed=False, alone=True)
        return encode.Encoder(column, self.mapping, found.point, found.mixed, alone=not self.strict)

    def _shadow(self, found: Extract, shadow: Column, column: Column) -> NDArray[np.int32]:
        """Its findings are the column's own. `unfit` is 1 for any cell that is not blank, until persons have codes."""
        quiet = replace(self, findings=Findings(explain=False))
        if shadow.name != unfit_name(column):
            return quiet.codes(found, replace(shadow, name=column.name, shadow_of=None))
        if column.derivation == "flag":  # a blank is a no
            return np.ones(found.size, np.int32)
        cells = [day_column(name, column, self.mapping) for name in column.sources] if column.derivation else [column]
        return np.asarray(np.all([quiet.known(found, one) for one in cells], axis=0), np.int32)

    def _flags(self, found: Extract, heading: str, column: Column) -> NDArray[np.int32]:
        cells = found.columns[heading].unlabelled()  # under a value label, the stored code is what is tested
        raises, is_doubtful = Flag(column, self.mapping).read(cells)
        raised = raises[cells.index]
        if is_doubtful.any():
            # `check` fails on it for every output, though no cell may stop a private one in a run.
            outcome = None if self.findings.explain else self._outcome(SEVERAL, excused=False)
            self.findings.record(problem(found, heading, cells, is_doubtful, SEVERAL), outcome)
        if found.size and not raised.any():
            self.findings.remarks.append(
                f"{found.name}, {heading}: no row raises the flag {column.name}. Check that it has the codes meant."
            )
        return np.where(is_doubtful, column.domain.size, raises).astype(np.int32)[cells.index]

    def _between_dates(self, found: Extract, column: Column) -> NDArray[np.int32]:
        """Missing where either date is."""
        days = [day_column(name, column, self.mapping) for name in column.sources]
        start, end = (self.codes(found, day) for day in days)
        rows = np.flatnonzero(np.maximum(start, end) < days[0].domain.size)
        numbers = elapsed(column, start[rows], end[rows], self.mapping)
        codes = np.full(found.size, column.domain.size, np.int32)
        codes[rows] = self.of_whole_numbers(replace(found, columns={}).at(rows), column, numbers)
        return codes

    def _outcome(self, fault: Fault, excused: bool) -> str | None:
        if self.strict:
            return "counted as missing in the view" if excused else None
        return f"{'clamped' if fault is encode.OUTSIDE and not excused else 'counted as missing'} in the {self.output}"

    def _explain(self, found: Extract, heading: str, encoder: encode.Encoder, encoded: encode.Encoded) -> None:
        for number, fault in enumerate(encode.FAULTS):
            if fault is None or not (faulty := encoded.faults == number).any():
                continue
            # The search grows with a list that the launcher wrote, so in a run its time would give the cell away.
            near = encoder.near if self.findings.explain else None
            faults = problem(found, heading, encoded.cells, faulty, fault, near)
            excused = encoder.settings.outside == "missing" and fault not in encode.ALWAYS_REFUSED
            if fault in encode.UNREADABLE and faults.rows >= 10 and not (encoded.codes < encoder.missing).any():
                excused = False  # not one cell could be read, so the column is misunderstood
            if self.strict:
                encoded.codes[faulty] = encoder.missing
            if faults.rows:
                fails = not excused and fault is not encode.OUTSIDE and self.is_many(faults, found)
                self.findings.record(faults, None if fails else self._outcome(fault, excused))

    def _count(self, found: Extract, heading: str, encoded: encode.Encoded, excused: bool) -> None:
        """The same passes over the rows whether or not a cell fits, since others can see how long a node takes."""
        rows = np.bincount(encoded.faults[encoded.cells.index], found.counts, len(encode.FAULTS))
        values = np.bincount(encoded.faults, minlength=len(encode.FAULTS))
        for number, fault in enumerate(encode.FAULTS):
            if fault is not None and rows[number]:
                faults = Problem(found.name, heading, fault, int(rows[number]), int(values[number]), [])
                self.findings.record(faults, self._outcome(fault, excused))


def day_column(source: str, column: Column, mapping: Mapping) -> Column:
    """One of the two dates of a derived number, as a column of days. It has the number's aliases and `missing`."""
    # The end decides the century of a year of two digits.
    last = "2068-12-31" if _has_short_years(mapping) else "2999-12-31"
    own = column.settings.model_dump(include={"aliases", "missing", "outside"})
    return make_column(source, own | {"role": "statistic", "type": "date", "min": str(_FIRST_DAY), "max": last}, None)


def elapsed(column: Column, start: NDArray[np.int32], end: NDArray[np.int32], mapping: Mapping) -> NDArray[np.int64]:
    """By row, the days or the completed years between two codes of a `day_column`."""
    assert isinstance(column.settings, NumberSettings)
    if mapping.layout == "omop" and mapping.heading(column.source).lower() == "birth_date":
        # Where only the year is known the birthday is assumed, and a newborn's first visit may come before it.
        end = np.where(_as_digits(end) // 10_000 == _as_digits(start) // 10_000, np.maximum(start, end), end)
    if column.settings.days:
        return end.astype(np.int64) - start
    # As YYYYMMDD, so that someone born on 29 February gains a year on 1 March.
    years = (_as_digits(end) - _as_digits(start)) // 10_000
    return years % 100 if _has_short_years(mapping) else years


def _has_short_years(mapping: Mapping) -> bool:
    return "%y" in (mapping.date_format or "")


def _as_digits(codes: NDArray[np.int32]) -> NDArray[np.int64]:
    days: NDArray[Any] = np.datetime64(_FIRST_DAY) + codes.astype("timedelta64[D]")
    months = days.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    digits: NDArray[np.int64] = year * 10_000 + month * 100 + (days - months).astype(np.int64)
    return digits
