"""`simulate --classes`: each site notes its rows' classes, so that an outside judge needs no tree of cuts."""

from pathlib import Path

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import DataError
from fedanon.core.outputs.ragged import unroll
from fedanon.core.spec.release import Release
from fedanon.party.sources.cells import Extract
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.tables.read import inspect_site
from fedanon.party.tables.table import Table

_ABSENT = -1


class SourceRows:
    """The rows of a site's file that stand for a person, and the row of the view's table that each became."""

    def __init__(self, release: Release, source: str | Path) -> None:
        reading = inspect_site(release, source)
        table, steps = reading.tables["view"], reading.steps["view"]
        rows = _places_in_file(steps.found, source)
        if steps.kept is not None:
            rows = rows[steps.kept if steps.meets is None else steps.kept[steps.meets]]
            in_table: Ints = np.arange(len(table))
        else:
            codes = [steps.values.codes(steps.found, release.columns[name]) for name in table.codes]
            in_table = _rows_alike(table, np.column_stack(codes))
            if steps.meets is not None:
                in_table[~steps.meets] = _ABSENT
        order = np.argsort(rows)
        order = order[in_table[order] != _ABSENT]
        self._rows, self._in_table = rows[order], in_table[order]

    def listing(self, classes: Ints, divided: Ints, moved: Ints, moved_to: Ints) -> str:
        """The site's CSV. `classes` is by row of the table, and the rest is what `SiteRows.elsewhere` gives."""
        listed, by_table_row = classes[self._in_table], np.argsort(self._in_table, kind="stable")
        # The persons of one row are alike, so the first so many stand for those who were moved.
        which, place = unroll(moved)
        first = np.searchsorted(self._in_table[by_table_row], divided)
        listed[by_table_row[first[which] + place]] = moved_to[which]
        is_in = listed >= 0  # a follow-up's new persons may have to wait
        return "row,class\n" + "".join(map("{},{}\n".format, self._rows[is_in].tolist(), listed[is_in].tolist()))


def _places_in_file(found: Extract, source: str | Path) -> Ints:
    """By row found, its place among the file's data rows, with those that the site's filter dropped."""
    if found.numbers is None:
        raise DataError(f"{found.name}: a database's rows have no numbers for --classes to list. Export it to a file.")
    place, mapping = resolve(source, None)
    unfiltered: Mapping = mapping.model_copy(update={"where": {}, "where_not": {}})
    numbers = extract(place, list(found.columns), unfiltered).numbers
    assert numbers is not None
    return np.searchsorted(numbers, found.numbers)


def _rows_alike(table: Table, codes: Ints) -> Ints:
    """By row of `codes`, the row of the table that has the same. Without ids, the table holds each combination once."""
    both = np.vstack([np.column_stack(list(table.codes.values())), codes])
    different, combination = np.unique(both, axis=0, return_inverse=True)
    in_table = np.full(len(different), _ABSENT)
    in_table[combination[: len(table)]] = np.arange(len(table))
    found: Ints = in_table[combination[len(table) :]]
    return found
