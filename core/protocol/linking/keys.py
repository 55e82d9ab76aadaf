"""Linking without a shared id: each row has a token for each match key, and rows that share one are one person.

A row travels as its tokens, in no order and without labels, and then a *rank*. Where a site has two rows of one person,
the lower rank supplies. Ranks are drawn afresh for each run, but in the same order whenever a view is repeated, or two
runs of it would publish different rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.protocol.linking.matching import Linker, number_tokens


class ByKeys(Linker):
    """A site's rows are (persons, 2 * keys + 1), and its released persons one flat list of tokens."""

    joins_own_rows = True

    def __init__(self, keys: int) -> None:
        self.width = 2 * keys + 1

    def persons(self, offered: Sequence[NDArray[Any]], others: Sequence[NDArray[Any]]) -> tuple[list[Ints], list[Mask]]:
        """Persons are numbered below the number of rows. The others join no rows together."""
        ends = np.cumsum([len(rows) for rows in offered])
        keys = offered[0].shape[1] // 2
        tokens = np.concatenate([*(rows[:, :-1].reshape(-1, 2) for rows in offered), *others])
        places, numbers = _repeated(tokens)
        bounds = np.searchsorted(places, np.cumsum([ends[-1] * keys, *map(len, others)]))
        rows, row_numbers = places[: bounds[0]] // keys, numbers[: bounds[0]]
        one_row_of = np.zeros(len(numbers), np.int64)
        one_row_of[row_numbers] = rows
        persons = components(int(ends[-1]), rows, one_row_of[row_numbers])
        touched = np.zeros((len(others), ends[-1]), np.bool_)
        for own, start, stop in zip(touched, bounds, bounds[1:], strict=False):
            own[persons[rows[np.isin(row_numbers, numbers[start:stop])]]] = True
        return np.split(persons, ends[:-1]), list(touched)

    def one_row_each(self, weights: Mask, persons: Ints, rows: NDArray[Any]) -> Mask:
        """The row with the lowest rank keeps its weights."""
        by_rank = np.argsort(rows[:, -1], kind="stable")
        is_first = np.zeros(len(persons), np.bool_)
        is_first[by_rank[np.unique(persons[by_rank], return_index=True)[1]]] = True
        return weights & is_first


def components(size: int, left: Ints, right: Ints) -> Ints:
    """For each of `size` points, the lowest point that the edges from `left` to `right` connect it with."""
    lowest = np.arange(size)
    while (apart := lowest[left] != lowest[right]).any():
        left, right = lowest[left[apart]], lowest[right[apart]]
        np.minimum.at(lowest, np.maximum(left, right), np.minimum(left, right))
        while ((higher_up := lowest[lowest]) != lowest).any():
            lowest = higher_up
    return lowest


def _repeated(tokens: NDArray[Any]) -> tuple[Ints, Ints]:
    """The places, in order, of the tokens whose first half occurs twice, and equal numbers for equal tokens.

    Most tokens occur once, and one word is much quicker to sort than two.
    """
    order = np.argsort(tokens[:, 0])
    ranked = tokens[order, 0]
    pairs = np.flatnonzero(ranked[1:] == ranked[:-1])
    places = np.union1d(order[pairs], order[pairs + 1])
    return places, number_tokens(tokens[places])
