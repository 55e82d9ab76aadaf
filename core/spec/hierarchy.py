"""From the lines of a hierarchy, value first and root last, to a checked domain."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import InputError
from fedanon.core.spec.domain import MISSING_LABEL, ROOT, CategoryDomain
from fedanon.core.spec.limits import MAX_LEVELS, MAX_NAME, MAX_RELEASE_BYTES, MAX_VALUES
from fedanon.core.spec.model import UNPRINTABLE, quoted
from fedanon.core.spec.spelling import fold
from fedanon.core.spec.text_file import read_text

Lines = list[list[str]]
LineName = Callable[[int], str]


def category_domain(lines: Lines, place: str, line: LineName = lambda index: f"line {index + 1}") -> CategoryDomain:
    """Raises InputError unless the lines form one tree whose labels a reader cannot mistake."""
    if not 1 <= len(lines) <= MAX_VALUES:
        raise InputError(f"{place}: has {len(lines):,} values. Declare from 1 to {MAX_VALUES:,}.")
    depth = len(lines[0])
    if not 2 <= depth <= MAX_LEVELS:
        raise InputError(f"{place} {line(0)}: a line must have from 2 to {MAX_LEVELS} levels, as in value;parent;*")
    for index, path in enumerate(lines):
        if len(path) != depth:
            raise InputError(
                f"{place} {line(index)}: has {len(path)} levels, but {line(0)} has {depth}. "
                "Repeat a name to make the lines equally long."
            )
        if path[-1] != ROOT:
            raise InputError(f"{place} {line(index)}: must end with the root. Add * as its last level.")
    levels = list(zip(*lines, strict=True))
    names = tuple(tuple(dict.fromkeys(level)) for level in levels)
    places = [dict(zip(level, range(len(level)), strict=True)) for level in names]
    ancestors = np.array([list(map(at.__getitem__, level)) for at, level in zip(places, levels, strict=True)], np.int32)
    for level, distinct in zip(levels[:-1], names, strict=False):
        if (name := _unusable(distinct)) is not None:
            raise InputError(
                f"{place} {line(level.index(name))}: {quoted(name)} cannot be a name. A name is not empty, * or ?, "
                f"has no |, control character or outer space, and has at most {MAX_NAME} characters. Rename it."
            )
    _check_tree(lines, ancestors, place, line)
    _check_reuse(levels, places, ancestors, place, line)
    ancestors.flags.writeable = False
    return CategoryDomain(names, ancestors)


def coarsened(domain: CategoryDomain, finest: int) -> CategoryDomain:
    """The same tree without the levels under `finest`, whose names become spellings of their ancestors."""
    codes = domain.ancestors[finest]
    finer: dict[str, int] = {}
    for level in reversed(range(finest)):
        finer.update(zip(domain.names[level], codes[_firsts(domain.ancestors[level])].tolist(), strict=True))
    return CategoryDomain(domain.names[finest:], domain.ancestors[finest:, _firsts(codes)], finer)


def _firsts(nodes: NDArray[np.int32]) -> NDArray[np.intp]:
    """For each node of a level, the first line that has it."""
    return np.unique(nodes, return_index=True)[1]


def _unusable(names: Sequence[str]) -> str | None:
    for name in names:
        if name in ("", ROOT, MISSING_LABEL) or "|" in name or len(name) > MAX_NAME or name != name.strip():
            return name
    return next(filter(UNPRINTABLE.search, names)) if UNPRINTABLE.search("".join(names)) else None


def _check_tree(lines: Lines, ancestors: NDArray[np.int32], place: str, line: LineName) -> None:
    for level in range(len(ancestors) - 1):
        first = _firsts(ancestors[level])[ancestors[level]]
        for index in np.flatnonzero(ancestors[level + 1] != ancestors[level + 1][first])[:1].tolist():
            one, other = lines[first[index]], lines[index]
            raise InputError(
                f"{place}: {quoted(one[level])} has two parents, {quoted(one[level + 1])} in {line(first[index])} "
                f"and {quoted(other[level + 1])} in {line(index)}. Keep one."
            )
    for index in np.flatnonzero(ancestors[0] != np.arange(len(lines)))[:1].tolist():
        raise InputError(
            f"{place}: {quoted(lines[index][0])} is declared twice, in {line(ancestors[0, index])} "
            f"and {line(index)}. Keep one."
        )


def _check_reuse(
    levels: list[tuple[str, ...]],
    places: list[dict[str, int]],
    ancestors: NDArray[np.int32],
    place: str,
    line: LineName,
) -> None:
    """A name may recur above itself. In another branch it would make a label false for some reader."""
    for low in range(len(levels) - 2):
        firsts = _firsts(ancestors[low])
        for high in range(low + 1, len(levels) - 1):
            for name in sorted(places[low].keys() & places[high].keys()):
                index = firsts[places[low][name]]
                if levels[high][index] != name:
                    raise InputError(
                        f"{place}: {quoted(name)} names two different things, in {line(index)} "
                        f"and {line(levels[high].index(name))}. Rename one."
                    )


def read_hierarchy(path: Path) -> Lines:
    """In ARX's layout, as a spreadsheet or an editor leaves it. Checked here, so a fault names the file's lines."""
    text = read_text(path, MAX_RELEASE_BYTES)
    before_root = Counter(re.findall(r"""([;,\t|]) *"?\*+"? *[;,\t| ]*$""", text[:200_000], re.MULTILINE))
    # Not csv.Sniffer: it fails on a title above lines of uneven depth, and prefers a comma inside the names.
    rows = _rows(path, text, before_root.most_common(1)[0][0]) if before_root else _under_named_root(path, text)
    # A cell that holds ? is missing in every column, so it needs no line.
    rows = {number: cells for number, cells in rows.items() if cells[0] != MISSING_LABEL}
    # Titles and a row of headings are the lines at the top that do not end at the root.
    start = next((number for number, cells in rows.items() if len(cells) > 1 and _is_root(cells[-1])), None)
    if start is None:
        raise InputError(f"{path}: no line ends with the root. Write each as value;parent;...;*")
    above = [number for number in rows if number < start]
    names = {name for number, cells in rows.items() if number >= start for name in cells[1:]}
    for number in above:
        if names.intersection(rows[number][1:]) or len(above) > 10:
            raise InputError(f"{path} line {number}: must end with the root. Add * as its last level.")
    first_lines: dict[tuple[str, ...], int] = {}
    for number, cells in rows.items():
        if number >= start and (_is_root(cells[-1]) or not cells[0].startswith("#")):
            first_lines.setdefault(_padded(cells), number)
    lines, numbers = [list(cells) for cells in first_lines], list(first_lines.values())
    category_domain(lines, str(path), lambda index: f"line {numbers[index]}")
    return lines


def _under_named_root(path: Path, text: str) -> dict[int, list[str]]:
    """The rows with * in place of the one name that all lines end with, but for titles and headings, if any."""
    for separator in ";\t|,":
        rows = _rows(path, text, separator)
        lines = [cells for cells in rows.values() if len(cells) > 1]
        # A first line that ends otherwise is a row of headings only if two more agree on the root.
        ends = {fold(cells[-1]) for cells in lines[len(lines) > 2 :]}
        if len(ends) == 1:
            return {at: [*cells[:-1], ROOT] if fold(cells[-1]) in ends else cells for at, cells in rows.items()}
    return _rows(path, text, ";")


def _rows(path: Path, text: str, separator: str) -> dict[int, list[str]]:
    """The cells of each line that has any, by line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise InputError(f"{path} line {reader.line_num}: {error}. Check its quotes.") from None
    while rows and not any(cells[0] for cells in rows.values()):  # a table that starts in column B
        rows = {number: cells[1:] for number, cells in rows.items()}
    return rows


def _is_root(cell: str) -> bool:
    return bool(cell) and not cell.strip(ROOT)


def _padded(cells: list[str]) -> tuple[str, ...]:
    """A branch that reaches * early keeps its last name until the real root, since the label * means any value."""
    if _is_root(cells[-1]):
        cells[-1] = ROOT
        level = len(cells) - 1
        while level > 1 and _is_root(cells[level - 1]):
            level -= 1
        cells[level:-1] = [cells[level - 1]] * (len(cells) - 1 - level)
    return tuple(cells)
