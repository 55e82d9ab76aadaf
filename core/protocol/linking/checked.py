"""The sites' weighted histograms under four seats. The steps are those of `histogram.py`, taken by the seats.

They hold shares of the weights, and each site gives them two secret orders: its entries by cell, and then the markers.
A site that gives other orders only gets another histogram of its own, which the seats do not trust anyway.
"""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.histogram import cell_order, differences, length_of, with_markers
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.seats import four_seats_at
from fedanon.core.protocol.tally import Grid, Rows
from fedanon.crypto.engine import together
from fedanon.crypto.inputs import deal, shares_used_by
from fedanon.crypto.rearrange import Move, Order, rearrange
from fedanon.crypto.shares import Sums


async def weighted_histograms(
    ctx: Context, matching: Matching, rows: Rows | None, grid: Grid, dtype: DTypeLike, remainders: bool
) -> list[Sums]:
    """Awaited by every member. A seat gets each site's histogram as (vectors, cells), and any other member none."""
    by_cell, markers = {}, {}
    for site, size in matching.sizes.items():
        resting, length = shares_used_by(ctx, site), length_of(grid, size)
        # The second order begins with the seat that rests at the end of the first, which saves a round.
        by_cell[site], markers[site] = Order(resting, length, length), Order(resting[::-1], length, grid.cells)
    own_order = own_markers = None
    if rows is not None:
        assert matching.rows is not None and matching.slots is not None
        size = matching.sizes[ctx.me]
        order = cell_order(grid, size, rows.place(grid).take(matching.rows, axis=1), matching.slots)
        own_order = by_cell[ctx.me].split(order)
        own_markers = markers[ctx.me].split(np.flatnonzero(order >= grid.slabs * size))
    first = await deal(ctx, own_order, {site: order.sizes for site, order in by_cell.items()})
    second = await deal(ctx, own_markers, {site: order.sizes for site, order in markers.items()})
    if ctx.me not in ctx.trustees:
        return []
    engine = await four_seats_at(ctx)

    async def histogram(site: str) -> Sums:
        weights = matching.fixed[site] if remainders else matching.fixed[site][:1]
        entries = Sums(engine.seat, *(with_markers(grid, share.astype(dtype)) for share in weights.shares))
        moves: list[Move] = [
            *by_cell[site].moves(engine.seat, first[site]),
            (by_cell[site].resting[-1], partial(np.cumsum, axis=1, dtype=dtype)),
            *markers[site].moves(engine.seat, second[site]),
        ]
        return (await rearrange(engine, entries, moves, (len(weights), grid.cells))).map(differences)

    return await engine.run(together(*map(histogram, ctx.seating.sites)))
