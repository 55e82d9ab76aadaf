"""view.csv as numbers in each column's own units, for a statistics package."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.corrected import labels_of, matrix_of, shares_of
from fedanon.core.outputs.view.files.figures import Figures, Span, figures_of_view
from fedanon.core.outputs.view.files.read import View
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import MISSING_LABEL, CategoryDomain, DateDomain, NumberDomain
from fedanon.core.spec.release import Release
from fedanon.core.spec.response import Response
from fedanon.core.spec.view import radius_heading
from fedanon.core.text import as_text

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_PERIODS_IN_A_YEAR = {"month": 12, "quarter": 4, "year": 1}
_DAY_OF_1970 = 719163
_GOLDEN_RATIO = 0.6180339887498949  # its multiples fall evenly between 0 and 1

Columns = Iterator[tuple[str, Any]]


def numeric_view(view: View) -> pd.DataFrame:
    """The numeric table of a view made by cuts."""
    numbers = [column for column in view.release.sensitive if isinstance(column.domain, NumberDomain)]
    bins = {column.name: bins_of(column, view.codes[column.name]) for column in numbers}
    codes = {column.name: view.codes[column.name] for column in view.release.randomized}
    return numeric_table(view.release, view.table, figures_of_view(view), bins, codes)


def corrections_of(view: View) -> dict[str, pd.DataFrame]:
    """The shares and the matrix of every randomised column."""
    columns = view.release.randomized
    tables = {
        "shares": pd.DataFrame([share for column in columns for share in shares_of(view, column)]),
        "matrix": pd.DataFrame([cell for column in columns for cell in matrix_of(column)]),
    }
    return {
        name: one.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell) for name, one in tables.items()
    }


def bins_of(column: Column, codes: Ints) -> Floats:
    """A number's codes, with NaN for missing."""
    return np.where(codes < column.domain.size, codes, np.nan)


def numeric_table(
    release: Release,
    view_csv: bytes,
    by_class: Mapping[str, Figures],
    by_row: Mapping[str, Floats],
    drawn: Mapping[str, Ints] | None = None,
) -> pd.DataFrame:
    """view.csv with figures in place of labels. `by_class` has quasi-identifiers', and `by_row` sensitive bins.

    `drawn` has the codes of randomised columns.
    """
    text = pd.read_csv(io.BytesIO(view_csv), dtype=str, keep_default_na=False)
    class_of = text.pop("class").to_numpy(np.int64)
    declared = {as_text(name): column for name, column in release.columns.items()}
    radii = {as_text(radius_heading(column.name)) for column in release.quasi} - declared.keys()
    table: dict[str, Any] = {"class": class_of}

    def add(columns: Columns, own_heading: str) -> None:
        for name, values in columns:
            heading = as_text(name)
            # A release may itself have a column called age_low, which keeps its name.
            while heading != own_heading and (heading in table or heading in text):
                heading += "_"
            table[heading] = values

    for heading in text.columns:
        column, labels = declared.get(heading), text[heading]
        if heading in radii or (column and column.role == "sensitive" and _holds_whole_numbers(column)):
            table[heading] = pd.to_numeric(labels.mask(labels == MISSING_LABEL))
        elif column is None or isinstance(column.domain, DateDomain) or column.name not in {*by_class, *by_row}:
            table[heading] = labels
        if column and column.name in by_class:
            add(_quasi(column, by_class[column.name], class_of), heading)
        elif column and column.name in by_row:
            add(iter([(number_heading(column), middle_of(column, by_row[column.name]))]), heading)
        elif column and drawn and column.name in drawn:
            add(_corrected(column, drawn[column.name]), heading)
    return pd.DataFrame(table)


def _corrected(column: Column, codes: Ints) -> Columns:
    """For each value, a number whose expectation is 1 if that is the person's true value, and otherwise 0."""
    response = Response.of(column)
    for code, label in enumerate(labels_of(column)):
        yield f"{column.name}={label}", np.where(codes == code, response.corrected(1), response.corrected(0))


def number_heading(column: Column) -> str:
    """A date keeps its label, so its number needs another name."""
    return f"{column.name}_year" if isinstance(column.domain, DateDomain) else column.name


def middle_of(column: Column, bins: Floats) -> Floats:
    """Bins, whole or not, in the column's units. A bin counts as its middle, and a whole number as itself."""
    domain = column.domain
    assert isinstance(domain, NumberDomain)
    return _in_units(domain, bins + _bin_width(domain) / 2)


def _quasi(column: Column, figures: Figures, class_of: Ints) -> Columns:
    """By row."""
    domain = column.domain
    if not isinstance(figures, Span):
        values = domain.size + bool(figures[:, -1].any())
        yield from ((f"{column.name}={domain.label(code)}", figures[class_of, code]) for code in range(values))
        return
    assert isinstance(domain, NumberDomain)
    name, is_unknown = number_heading(column), np.isnan(figures.centre)
    is_open = domain.top_coded & (figures.last == domain.size - 1)
    high = np.where(is_open, np.inf, _in_units(domain, figures.last + _bin_width(domain)))
    yield name, np.where(_blanks(figures.missing, class_of), np.nan, middle_of(column, figures.centre)[class_of])
    yield f"{name}_low", np.where(is_unknown, np.nan, _in_units(domain, figures.first))[class_of]
    yield f"{name}_high", np.where(is_unknown, np.nan, high)[class_of]
    if figures.missing.any():
        yield f"{column.name}={MISSING_LABEL}", figures.missing[class_of]


def _blanks(missing: Floats, class_of: Ints) -> Mask:
    """By row, whether a number is left empty: so many of each class as lack it, and the right number in all.

    Which persons those are is not known. A class's rows are sorted, so they are taken at even distances.
    """
    share, place = np.nan_to_num(missing)[class_of], unroll(np.bincount(class_of))[1]
    blank: Mask = (class_of * _GOLDEN_RATIO + place * share) % 1 < share
    return blank


def _holds_whole_numbers(column: Column) -> bool:
    """As an event of 0 and 1 does. A code with a leading zero is no number."""
    return isinstance(column.domain, CategoryDomain) and all(map(_WHOLE.fullmatch, column.domain.values))


def _bin_width(domain: NumberDomain) -> int:
    return int(domain.stepped or isinstance(domain, DateDomain))


def _in_units(domain: NumberDomain, steps: NDArray[Any]) -> Floats:
    """The points so many steps above the minimum."""
    if isinstance(domain, DateDomain):
        return _years(domain, float(domain.minimum) + steps)
    # Counting in the last decimal keeps 0.1 + 0.2 at 0.3.
    scale = 10 ** max(0, *(-int(number.as_tuple().exponent) for number in (domain.minimum, domain.step)))
    points: Floats = (float(domain.minimum * scale) + float(domain.step * scale) * steps) / scale
    return points


def _years(domain: DateDomain, periods: Floats) -> Floats:
    """Numbers of periods as years with a fraction, so that 2020.5 is the middle of 2020."""
    if domain.unit in _PERIODS_IN_A_YEAR:
        return periods / _PERIODS_IN_A_YEAR[domain.unit]
    days = (periods * 7 + 1 if domain.unit == "week" else periods) - _DAY_OF_1970
    years = np.arange(domain.first_day(0).year, domain.first_day(domain.size).year + 2)
    new_years_days = (years - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64)
    found: Floats = np.interp(days, new_years_days, years)
    return found
