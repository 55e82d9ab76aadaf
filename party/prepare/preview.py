"""The view that one site would get from its own rows alone. Nothing leaves the process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.run import make_view
from fedanon.core.protocol.context import Context, Seating
from fedanon.core.protocol.memory import run_in_memory
from fedanon.core.protocol.model import model_of
from fedanon.core.spec.release import Release
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.table import Table

# The site plays all three trustees, so that a preview follows the very rules of a real run.
_ALONE = Seating(("site",), ("site", "second seat", "third seat"), "third seat")


def local_view(release: Release, table: Table) -> dict[str, bytes]:
    """The files of the view, with insiders off. Raises RootRefusal if these rows cannot meet the requirements."""
    alone = release.with_keys("view", insiders=0)

    async def member(ctx: Context) -> dict[str, bytes]:
        rows = SiteRows(table) if ctx.me == "site" else None
        return await make_view(ctx, alone, model_of(ctx).row_tally(ctx, 0, rows), rows)

    # A thread of its own, since the caller may be inside a running event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run_in_memory(_ALONE, member)).result()["site"]


def previewed(release: Release, table: Table) -> str:
    """That view in one line."""
    try:
        view = read_view(release, local_view(release, table))
    except RefusedError:
        return "Preview  this site alone cannot meet the requirements. Together the sites may."
    return (
        f"Preview  {view.classes:,} class{'es' * (view.classes > 1)} and a loss of {view.loss:.3f}, "
        "for this site alone with insiders = 0. The joint view will differ."
    )
