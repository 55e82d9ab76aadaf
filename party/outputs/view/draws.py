"""A site's randomised response: each person's draw, and what the draws cost.

A draw is a pseudorandom function of the column's definition, the person and the true value, under the ledger's key.
So the ledger keeps every draw without listing any: dropped rows, or a restore from an older backup, change none.
"""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.follow_up.columns import definition_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.spec.response import Response
from fedanon.crypto.prg import derive
from fedanon.party.books.budget import DRAWS, Cost
from fedanon.party.outputs.view.tokens import keyed
from fedanon.party.tables.table import Table, fingerprints


def randomized(release: Release, table: Table, key: bytes) -> Table:
    """The table with a draw in place of each true value of the release's randomised columns."""
    if not release.randomized:
        return table
    assert table.ids is not None
    persons = fingerprints(table.ids)
    draws = {one.name: drawn(one, persons, table.codes[one.name], key) for one in release.randomized}
    return replace(table, codes=table.codes | draws)


def drawn(column: Column, persons: NDArray[np.bytes_], codes: NDArray[np.int32], key: bytes) -> NDArray[np.int32]:
    """A changed value must draw afresh. Under the same ticket, a swap would move with it and show the change."""
    response, own_key = Response.of(column), derive(key, f"randomize {definition_of(column)}")
    # CBC-MAC of two blocks: the person, and then the value.
    chained = keyed(own_key, persons).copy()
    chained[:, 0] ^= codes.astype(np.uint64)
    ticket = keyed(own_key, chained)[:, 0]
    # Each other value has one run of tickets, and the true one has all the rest.
    run = np.minimum(ticket // np.uint64(response.tickets), response.values - 1).astype(np.int32)
    return np.asarray((codes + 1 + run) % response.values, np.int32)


def costs_of_draws(release: Release, overriding_view: str = "") -> list[Cost]:
    """One for each randomised column. Without an override no person is in two views, so all views share one charge.

    A view that overrides a ledger pays again, whatever the rows. A value may have changed, which a charge must not
    tell the others, or another site may now supply the person, which no site is told.
    """
    return [
        Cost(
            hashlib.sha256(f"draws of {definition_of(column)} in {overriding_view}".encode()).digest(),
            release.name,
            DRAWS,
            Response.of(column).epsilon,
            0,
        )
        for column in release.randomized
    ]
