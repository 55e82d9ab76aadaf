"""Shadows: what a column's code leaves out of a cell. A site reads them beside the column, like any other.

An output lists those that it needs in `Demands.shadows`, and finds their codes in its table. Each rests on the person's
own rows alone. A table of bare codes, as an evaluation makes them, has none: every cell then fitted, at its bin's edge.
"""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.spec.column import Column, NumberSettings
from fedanon.core.spec.domain import NumberDomain

# No declared name holds a tab.
_AS_READ, _UNFIT = "\tas read", "\tunfit"
# A number is read to a power of ten, of which its bounds hold at most so many, unless they are spelled more finely.
_UNITS, _MOST_UNITS = 2**21, 2**30
# More than one in so many is many.
MANY = 20

Codes = Mapping[str, NDArray[Any]]


def values_of(column: Column) -> NumberDomain:
    """The values that a number counts as once it is clamped: from its min to its max, in the unit of `units_read`."""
    domain, settings = column.domain, column.settings
    assert isinstance(domain, NumberDomain)
    if not domain.stepped:
        return domain
    assert isinstance(settings, NumberSettings)
    top, end = Decimal(str(settings.max)), domain.lower(domain.size)
    spelled = [int(one.normalize().as_tuple().exponent) for one in (domain.minimum, top, domain.step) if one]
    unit = Decimal(1).scaleb(min((max(-domain.minimum, end) / _UNITS).adjusted() + 1, *spelled))
    if (end - domain.minimum) / unit > _MOST_UNITS:
        unit = domain.step
    return NumberDomain(domain.minimum, unit, int((top - domain.minimum) / unit) + 1)


def as_read(column: Column) -> Column:
    """A number or date to the nearest unit, with one more bin below its first and one for all that is past its last."""
    domain, unit = column.domain, values_of(column).step
    assert isinstance(domain, NumberDomain)
    start = domain.minimum - unit - (unit / 2 if domain.stepped else 0)
    wider = replace(domain, minimum=start, step=unit, size=units_to_end(column) + 2, top_coded=True)
    settings = column.settings.model_copy(update={"outside": "refuse"})
    return replace(column, name=column.name + _AS_READ, domain=wider, settings=settings, shadow_of=column)


def units_to_end(column: Column) -> int:
    """From a number's min to the end of its last bin."""
    domain = column.domain
    assert isinstance(domain, NumberDomain)
    return int(domain.size * domain.step / values_of(column).step)


def units_read(column: Column, codes: Codes) -> Ints:
    """By row, the units from min to its value: −1 for less, and at most `units_to_end`. Not for a missing value."""
    in_bins = codes[column.name].astype(np.int64) * (units_to_end(column) // column.domain.size)
    if (read := codes.get(column.name + _AS_READ)) is None:
        return in_bins
    # A cell such as 1,234 can have two readings that share a bin.
    return np.where(read > units_to_end(column) + 1, in_bins, read.astype(np.int64) - 1)


def unfit(column: Column) -> list[Column]:
    """Tells a cell that does not fit from a blank. There is none if all cells fit, or `outside` makes them blank."""
    settings = column.settings
    if (settings.take == "count" and not column.events) or settings.outside == "missing":
        return []
    of_any_row = settings.model_copy(update={"take": "max" if settings.take else None})
    flag = NumberDomain(Decimal(0), Decimal(1), 2)
    return [replace(column, name=unfit_name(column), domain=flag, settings=of_any_row, shadow_of=column)]


def unfit_name(column: Column) -> str:
    return column.name + _UNFIT


def is_unfit(column: Column, codes: Codes) -> Mask | bool:
    """By row, whether the person has no value in the column although a cell held something."""
    return np.asarray(codes[name] == 1) if (name := unfit_name(column)) in codes else False


def is_many(lost: int, everyone: int) -> bool:
    """Whether a site's `check` fails for them: over one in MANY, and more than a few slips."""
    return lost * MANY > everyone and lost >= 5
