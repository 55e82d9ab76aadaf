"""How a class's values are spelled in view.csv."""

import csv
from collections.abc import Callable, Iterable
from decimal import Decimal
from types import SimpleNamespace

import numpy as np

from fedanon.core.arrays import Ints, Labels
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.domain import MISSING_LABEL, ROOT, DateDomain, plain
from fedanon.core.text import as_text


def csv_lines(rows: Iterable[Iterable[str]], spell: Callable[[str], str] = as_text) -> list[str]:
    """By row of labels, its line with the line feed. A view repeats its lines, so each is written only once."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n").writerows(map(spell, row) for row in rows)
    return lines


def csv_cells(labels: Iterable[str], spell: Callable[[str], str] = as_text) -> list[str]:
    """By label, what it adds to a line that has begun: a comma and its cell."""
    return [line.removesuffix("\n") for line in csv_lines((("", label) for label in labels), spell)]


# By category and then by class, the values in its set.
Sets = dict[str, list[list[str]]]

_HUNDREDTH = Decimal("0.01")


def spelled(spell: Callable[..., str], *keys: Ints) -> Labels:
    """`spell(*key)` for each key, worked out once for each distinct one."""
    mixed = np.ravel_multi_index(keys, [int(key.max()) + 1 for key in keys])
    _, first, inverse = np.unique(mixed, return_index=True, return_inverse=True)
    return np.array(list(map(spell, *(key[first].tolist() for key in keys))), object)[inverse]


def closure_labels(axis: Axis, region: Region) -> Labels:
    """The interval or the lowest node that covers each region."""
    if isinstance(axis, NumberAxis):
        return _with_missing(spelled(axis.domain.span_label, *region.hull), region)
    return _with_missing(spelled(axis.name_of, axis.ancestor(*region.hull)), region)


def set_labels(sets: list[list[str]], region: Region) -> Labels:
    """By class, the values of its set with bars between them."""
    return _with_missing(np.array(list(map("|".join, sets)), object), region)


def centroid_labels(axis: NumberAxis, region: Region, moments: Ints) -> tuple[Labels, Labels]:
    """Each class's mean, and how far from it a member can be. A bin counts as its middle, to a hundredth of a step."""
    domain = axis.domain
    half = Decimal("0.5") if domain.stepped else Decimal(0)

    def centroid(known: int, total: int, first: int, last: int) -> tuple[str, str]:
        if not known:
            return MISSING_LABEL, MISSING_LABEL
        dated = isinstance(domain, DateDomain)
        mean = (Decimal(total) / known).quantize(Decimal(1) if dated else _HUNDREDTH)
        radius = plain((max(mean - first, last - mean) + half) * domain.step)
        if domain.top_coded and last == domain.size - 1:
            radius = "inf"
        return domain.label(int(mean)) if dated else plain(domain.minimum + (mean + half) * domain.step), radius

    means, radii = np.array(list(map(centroid, *moments.tolist(), *(side.tolist() for side in region.hull))), object).T
    return _with_missing(means, region), radii


def _with_missing(labels: Labels, region: Region) -> Labels:
    perhaps = np.where(region.missing & (labels != ROOT), labels + f"|{MISSING_LABEL}", labels)
    return np.where(region.pieces > 0, perhaps, MISSING_LABEL)
