"""A trustee adds made-up persons to its shares, so that every class seems large, and subtracts them afterwards."""

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.run import make_view
from fedanon.core.outputs.view.state.classes import Splits, ViewLayout
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.tally import Grid, Tally
from fedanon.crypto.shares import Sums
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.altered import FINISHED, SEATS, STOPPED, supplied_table, table_of, unless_stopped
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage


def attack(stage: Stage) -> Result:
    stage, targets = stage.with_view(insiders=1, layer=False), np.count_nonzero(stage.truth.supplier)
    rows = {name: _run(stage, four_seats, offsets=True) for name, four_seats in SEATS.items()}
    return Result(
        f"The first site holds a seat and runs altered software. For each of the other sites' {targets:,} patients "
        f"it makes up {_copies(stage)} with the same quasi-identifiers, and adds those to its shares of every count. "
        "From the view it subtracts them and its own patients.",
        ("the run", f"among under {stage.k}", "value found"),
        rows | {"four seats, given as its rows": _run(stage, four_seats=True, offsets=False)},
        "In the last line it passes the made-up patients off as its own. No check can see that, but with insiders = 1 "
        "every class must hold without them.",
    )


def _copies(stage: Stage) -> int:
    return max(stage.k, stage.ell)


def _made_up(stage: Stage) -> dict[str, Ints]:
    """The attacker knows no sensitive value, and deals them out in turn."""
    is_target = stage.truth.supplier > 0
    codes = {name: np.repeat(column[is_target], _copies(stage)) for name, column in stage.truth.codes.items()}
    turns = np.arange(is_target.sum() * _copies(stage))
    return codes | {column.name: turns % column.domain.size for column in stage.release.sensitive}


def _run(stage: Stage, four_seats: bool, offsets: bool) -> tuple[Cell, ...]:
    truth, made_up = stage.truth, _made_up(stage)
    known = {name: np.concatenate([codes[truth.supplier == 0], made_up[name]]) for name, codes in truth.codes.items()}

    async def member(ctx: Context) -> dict[str, bytes]:
        table, added = supplied_table(stage, ctx.me), SiteRows(table_of(made_up))
        rows = None if table is None else SiteRows(table)
        if is_altered := table is not None and ctx.me == ctx.seating.sites[0]:
            rows = _Altered(table, added) if table and offsets else SiteRows(table_of(known))
        tally = model_of(ctx).row_tally(ctx, 1, rows)
        if is_altered and offsets:
            _add_to_shares(tally, added)
        return await make_view(ctx, stage.release, tally, rows)

    try:
        files = unless_stopped(stage, member, four_seats)
    except RootRefusal:
        return REFUSED
    if files is None:
        return STOPPED, Share(0, 1), Share(0, 1)
    view = Reader(stage.release, files)
    known_cells = view.cells(view.classes(known), known[stage.secret])
    left = view.counts - np.bincount(known_cells, minlength=len(view.counts))
    classes = view.classes(truth.codes)[truth.supplier > 0]
    few, found = np.bincount(view.cell_class, left) < stage.k, np.bincount(view.cell_class, left > 0) == 1
    return FINISHED, Share.where(few[classes]), Share.where(found[classes])


def _add_to_shares(tally: Tally, made_up: SiteRows) -> None:
    """From now on, this trustee adds the made-up rows to one of its shares of all that it gathers."""
    honest = tally.gather

    async def gather(ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums:
        histogram = await honest(ctx, grid, dtype, remainders, most)
        assert histogram is not None
        *others, last = histogram.shares
        return Sums(histogram.seat, *others, last + made_up.histogram(grid).astype(last.dtype))

    tally.gather = gather  # type: ignore[method-assign]


class _Altered(SiteRows):
    """The site's true rows, with made-up ones that go down the tree beside them."""

    def __init__(self, table: Table, made_up: SiteRows) -> None:
        super().__init__(table)
        self._made_up = made_up

    def follow(self, layout: ViewLayout, splits: Splits) -> None:
        super().follow(layout, splits)
        self._made_up.follow(layout, splits)
