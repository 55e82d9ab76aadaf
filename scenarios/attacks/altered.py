"""What the attacks by a member with altered software have in common. All other members run the real protocol."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import CheckFailed
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.memory import run_among
from fedanon.party.tables.table import Table, grouped
from fedanon.scenarios.attacks.stage import Stage

T = TypeVar("T")

SEATS = {"three seats": False, "four seats": True}
FINISHED, STOPPED = "finished", "stopped by a check"


def unless_stopped(stage: Stage, member: Callable[[Context], Awaitable[T]], four_seats: bool) -> T | None:
    """The first site's result, or None if a check stopped the run."""
    try:
        return run_among(tuple(stage.tables), member, four_seats)
    except CheckFailed:
        return None


def supplied_table(stage: Stage, member: str) -> Table | None:
    """A site's rows, less the persons whom an earlier site holds. So a view needs no linking."""
    if member not in stage.tables:
        return None
    is_own = stage.truth.supplier == list(stage.tables).index(member)
    return table_of({name: codes[is_own] for name, codes in stage.truth.codes.items()})


def table_of(codes: dict[str, Ints]) -> Table:
    """One person for each entry."""
    columns = {name: column.astype(np.int32) for name, column in codes.items()}
    return grouped(columns, len(next(iter(columns.values()))))
