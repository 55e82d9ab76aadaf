"""One member's part in making a view."""

from fedanon.core.parts.view.files.write import write_view
from fedanon.core.parts.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.parts.view.v1.grow import RootRefusal, grow
from fedanon.core.parts.view.v1.trustees import SiteRows, Trustees
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import Tally
from fedanon.core.spec.release import Release

__all__ = ["ALGORITHM", "RootRefusal", "SiteRows", "make_view"]

# Any change to which cuts are offered or chosen, to the batches, or to what is opened is a new version.
ALGORITHM = 1


async def make_view(ctx: Context, release: Release, tally: Tally, rows: SiteRows | None) -> dict[str, bytes]:
    """The view's files. Every member awaits this, and gets the same bytes."""
    layout = ViewLayout.of(release)
    if rows is not None:
        rows.start(MOST_PERSONS // len(ctx.seating.sites))
    return write_view(layout, await grow(layout, Trustees(ctx, layout, tally, rows)))
