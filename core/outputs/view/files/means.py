"""means.json: each class's rounded means and shares, in whole steps, and the numbers that they stand for."""

import json
from collections.abc import Mapping

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.means import Means, has_means, steps_of
from fedanon.core.outputs.view.state.region import Region

MEANS = "means.json"
MEANS_FORMAT = 1


def write_means(axes: tuple[Axis, ...], sizes: Ints, means: Means) -> bytes:
    """The file's bytes, with a line for each column."""
    lines = []
    for axis in filter(has_means, axes):
        own = means[axis.name].T.tolist()
        entry = own if isinstance(axis, NumberAxis) else dict(zip(_labels(axis), own, strict=True))
        lines.append(f"{_compact(axis.name)}: {_compact(entry)}")
    steps, columns = _compact(steps_of(sizes).tolist()), ",\n".join(lines)
    return f'{{"format": {MEANS_FORMAT}, "steps": {steps}, "columns": {{\n{columns}\n}}}}\n'.encode()


def read_steps(axes: tuple[Axis, ...], files: Mapping[str, bytes]) -> Means:
    """The means in whole steps. Whether they fit the view is for `verify` to say."""
    document = json.loads(files[MEANS])
    if document["format"] != MEANS_FORMAT:
        raise VerificationError(f"{MEANS} has a format that this version cannot read. Upgrade fedanon.")
    means: Means = {}
    for axis in filter(has_means, axes):
        entry = document["columns"][axis.name]
        own = entry if isinstance(axis, NumberAxis) else [entry[label] for label in _labels(axis)]
        means[axis.name] = np.array(own, np.int64).T
    return means


def as_numbers(axis: Axis, closure: Region, sizes: Ints, means: Ints) -> Floats:
    """One column's means, with NaN for a class that is too small to have any, or has no known value of a number.

    A number's is by class, in its own units, and a bin counts as its middle. A date's is a period's number, as
    `DateDomain.minimum` is. A category's shares are (classes, values + 1), with missing last, and add up to 1.
    """
    steps = steps_of(sizes)
    if isinstance(axis, CategoryAxis):
        shares: Floats = means / np.where(steps > 0, steps, np.nan)[:, None]
        return shares
    domain = axis.domain
    bins = axis.along(*closure.hull, means / np.maximum(steps, 1)) + domain.stepped / 2
    return np.where((closure.pieces > 0) & (steps > 0), float(domain.minimum) + float(domain.step) * bins, np.nan)


def _labels(axis: CategoryAxis) -> list[str]:
    return [axis.domain.label(code) for code in range(axis.size + 1)]


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
