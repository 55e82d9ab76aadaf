"""means.json: each class's rounded means and shares, in whole steps, and the numbers that they stand for."""

import json
from collections.abc import Mapping

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.means import NO_FIGURE, Means, has_means, steps_of
from fedanon.core.outputs.view.state.region import Region

MEANS = "means.json"
# A file that has a number's share of missing values has a format of its own.
MEANS_FORMAT, FORMAT_WITH_MISSING = 1, 2


def write_means(axes: tuple[Axis, ...], sizes: Ints, means: Means) -> bytes:
    """The file's bytes, with a line for each column."""
    columns, missing = dict[str, object](), dict[str, object]()
    for axis in (axis for axis in axes if axis.name in means):
        own = means[axis.name].T.tolist()
        columns[axis.name] = own[0] if isinstance(axis, NumberAxis) else dict(zip(_labels(axis), own, strict=True))
        if isinstance(axis, NumberAxis) and max(own[1]) > NO_FIGURE:
            missing[axis.name] = [None if share == NO_FIGURE else share for share in own[1]]
    head = (
        f'"format": {FORMAT_WITH_MISSING if missing else MEANS_FORMAT}, "steps": {_compact(steps_of(sizes).tolist())}'
    )
    tail = f', "missing": {_by_line(missing)}' if missing else ""
    return f'{{{head}, "columns": {_by_line(columns)}{tail}}}\n'.encode()


def read_steps(axes: tuple[Axis, ...], files: Mapping[str, bytes]) -> Means:
    """The means in whole steps, of those columns that the file has. Whether they fit is for `verify` to say."""
    document = json.loads(files[MEANS])
    if document["format"] not in (MEANS_FORMAT, FORMAT_WITH_MISSING):
        raise VerificationError(f"{MEANS} has a format that this version cannot read. Upgrade fedanon.")
    means: Means = {}
    for axis in (axis for axis in axes if has_means(axis) and axis.name in document["columns"]):
        entry = document["columns"][axis.name]
        if isinstance(axis, NumberAxis):
            missing = document.get("missing", {}).get(axis.name, [None] * len(entry))
            own = [entry, [NO_FIGURE if share is None else share for share in missing]]
        else:
            own = [entry[label] for label in _labels(axis)]
        means[axis.name] = np.array(own, np.int64).T
    return means


def as_numbers(axis: Axis, closure: Region, steps: Ints, means: Ints) -> Floats:
    """One column's means, with NaN for a class that is too small to have any, or has no known value of a number.

    A number's is by class, in its own units, and a bin counts as its middle. A date's is a period's number, as
    `DateDomain.minimum` is. A category's shares are (classes, values + 1), with missing last, and add up to 1.
    """
    if isinstance(axis, CategoryAxis):
        shares: Floats = means / np.where(steps > 0, steps, np.nan)[:, None]
        return shares
    domain = axis.domain
    bins = axis.along(*closure.hull, means[:, 0] / np.maximum(steps, 1)) + domain.stepped / 2
    return np.where((closure.pieces > 0) & (steps > 0), float(domain.minimum) + float(domain.step) * bins, np.nan)


def _labels(axis: CategoryAxis) -> list[str]:
    return [axis.domain.label(code) for code in range(axis.size + 1)]


def _by_line(entries: Mapping[str, object]) -> str:
    lines = ",\n".join(f"{_compact(name)}: {_compact(entry)}" for name, entry in entries.items())
    return f"{{\n{lines}\n}}"


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
