"""Algorithm 2 as a whole: the same growing, answered by the trustees in a run and by the files in `verify`."""

from collections.abc import Mapping, Sequence

from fedanon.core.outputs.view.algorithm import TreeRows, ViewAlgorithm
from fedanon.core.outputs.view.state.classes import ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.v1.replay import check_view
from fedanon.core.outputs.view.v2.grow import grow
from fedanon.core.outputs.view.v2.replay import LayerReplay
from fedanon.core.outputs.view.v2.trustees import LayerTrustees
from fedanon.core.protocol.context import Context, Opening
from fedanon.core.protocol.tally import Tally
from fedanon.core.spec.release import Release


class Version2(ViewAlgorithm):
    async def grow(self, ctx: Context, layout: ViewLayout, tally: Tally, rows: TreeRows | None) -> Partition:
        return await grow(layout, LayerTrustees(ctx, layout, tally, rows))

    def replay(self, release: Release, sites: Sequence[str], files: Mapping[str, bytes]) -> list[Opening]:
        return check_view(release, sites, files, LayerReplay)
