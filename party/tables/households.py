"""Two of a site's records that share a match key: one patient who was registered twice, or two of one household.

The site sends such a key, and the linker joins the records. The exception is where the site's own fields show two
persons, as they do for twins or for a father and his son. The key would then cost one of them their row.
"""

from collections.abc import Callable

import numpy as np
from jellyfish import damerau_levenshtein_distance, soundex
from numpy.typing import NDArray

from fedanon.core.spec.match import MatchField
from fedanon.party.sources.cells import Cells, as_arrow, take
from fedanon.party.tables.match_fields import Fields, main_words

Hashes = NDArray[np.uint64]
Places = NDArray[np.intp]
Marked = NDArray[np.bool_]


def kept_apart(hashes: Hashes, fields: Fields, owner: NDArray[np.int32]) -> Hashes:
    """The hashes, as (persons, keys), with 0 for a key that different persons share. Nobody loses their last key."""
    flat = hashes.ravel()
    order = np.argsort(flat)
    ranked = flat[order]
    is_pair = (ranked[1:] == ranked[:-1]) & (ranked[1:] != 0)
    shared = np.union1d(order[1:][is_pair], order[:-1][is_pair])
    shared = shared[np.argsort(flat[shared], kind="stable")]  # so that the pairs are the same in every run
    pairs = np.flatnonzero(flat[shared[1:]] == flat[shared[:-1]])
    left, right = shared[pairs] // hashes.shape[1], shared[pairs + 1] // hashes.shape[1]
    are_two = _Pairs(fields, owner, left, right).are_two()
    parted = flat.copy()
    parted[shared[np.isin(flat[shared], flat[shared[pairs[are_two]]])]] = 0
    by_person = parted.reshape(hashes.shape)
    return np.where(by_person.any(axis=1, keepdims=True), by_person, hashes)


class _Pairs:
    """The persons `left[i]` and `right[i]`, for each i."""

    def __init__(self, fields: Fields, owner: NDArray[np.int32], left: Places, right: Places) -> None:
        self._fields, self._owner, self._left, self._right = fields, owner, left, right

    def are_two(self) -> Marked:
        """A slip of the keyboard does not make two persons, and neither does anything under one id."""
        other_name, other_id = self._test("given", str.__ne__), self._test("id_end", str.__ne__)
        are_two = self._test("given", _are_unlike) | self._test("birth_date", _are_other_days)
        are_two |= other_name & (other_id | self._test("sex", str.__ne__))
        are_two |= other_name & self._test("family", _are_unlike)
        is_swapped = self._test("given", str.__eq__, "family") & self._test("family", str.__eq__, "given")
        return are_two & ~is_swapped & ~self._test("id_end", str.__eq__)

    def _test(self, field: MatchField, test: Callable[[str, str], bool], other: MatchField | None = None) -> Marked:
        """Of the left person's `field` and the right one's, or their `other`. False unless both have a value."""
        one, two = self._of(field, self._left), self._of(other or field, self._right)
        both, index = np.unique(one.index.astype(np.int64) << 32 | two.index, return_inverse=True)
        texts = zip(take(one.texts, both >> 32).to_pylist(), take(two.texts, both % 2**32).to_pylist(), strict=True)
        return np.array([bool(a and b and test(a, b)) for a, b in texts], np.bool_)[index]

    def _of(self, field: MatchField, persons: Places) -> Cells:
        """Of the values on a person's rows the last in order, so that any value goes before none."""
        if field not in self._fields or not len(persons):
            return Cells(as_arrow([""]), np.zeros(len(persons), np.int32))
        rows = np.flatnonzero(np.isin(self._owner, persons))
        cells = self._fields[field].at(rows)
        cells, last = cells.in_order(cells.texts), np.zeros(persons.max() + 1, np.int32)
        np.maximum.at(last, self._owner[rows], cells.index)
        return Cells(cells.texts, last[persons])


def _are_unlike(one: str, other: str) -> bool:
    """Of names. Ann is like Anne, Ann Marie and Dr Ann, and Mary Kate is unlike Mary Jane."""
    short, long = sorted((main_words("given", name) for name in (one, other)), key=lambda words: len("".join(words)))
    one, other = "".join(short), "".join(long)
    sound_alike = one.isascii() and other.isascii() and soundex(one) == soundex(other)
    is_part = other.startswith(one) or set(short) <= set(long)
    if other == f"{one}a":  # Paul and Paula
        return True
    return not (sound_alike or is_part or (len(one) > 2 and damerau_levenshtein_distance(one, other) < 2))


def _are_other_days(one: str, other: str) -> bool:
    """Of birth dates: they differ in the year and in the day of the year, whichever of day and month is first."""
    return one[:-4] != other[:-4] and one[-4:] not in (other[-4:], other[-2:] + other[-4:-2])
