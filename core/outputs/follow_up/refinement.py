"""Growing the earlier trees on. It is the view's algorithm, and this file has only what bars a cut besides.

- A cut must meet the earlier columns' rules on their stored values, or it would publish the very cuts that failed them.
- A class that holds someone who was not read today stays whole, since a cut would narrow their label. Like a coin's
  veto, that is decided in secret, and only "no cut" is opened.
- Under a rule, a published class takes no cut that an earlier view could have given it. Such a cut either broke the
  rule or was vetoed by a coin, and to ask again would tell which. Keeping the coin would not do: any new cut would then
  show that it had not fallen. So the new cuts have coins of their own, and no question is put to two.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.descent import READ
from fedanon.core.outputs.follow_up.stages import Refined, Start
from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.outputs.view.opening.grids import Codes, Slab
from fedanon.core.outputs.view.opening.opener import TreeRows
from fedanon.core.outputs.view.opening.slots import Slots, pools
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import Classes, Cuts
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.tree.choice import Choice
from fedanon.core.outputs.view.tree.grow import Growth
from fedanon.core.outputs.view.tree.offers import Offers
from fedanon.core.outputs.view.tree.trustees import Trustees
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import NOWHERE, Tally
from fedanon.crypto.circuits import all_of, either, is_zero, non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, pack


async def refine(
    ctx: Context,
    starts: Sequence[Start],
    tallies: Sequence[Tally],
    rows: Sequence[TreeRows | None],
    log: ViewLog,
    seeds: Sequence[bytes],
) -> list[Refined]:
    """Awaited by every member. All three lists are by tree. A site's rows finish in the new classes."""
    refined, root = [], 0
    for start, tally, own in zip(starts, tallies, rows, strict=True):
        if own is not None:
            start.place(own)
        trustees = _Refiners(ctx.step(start.name), start, tally, own, Draws(seeds).of(start.name).seeds)
        offers, leaves = _Further(start, trustees.sites), (start.cut_tree, start.classes)
        partition = _with_whole_classes(
            start, await Growth(start.layout, trustees, log, offers, start.step_in_log, leaves).grow()
        )
        log.publish_as(start.step_in_log, root + partition.tree.preorder())
        if own is not None:
            own.finish(partition.classes.nodes)
        refined.append(Refined(start, partition))
        root += partition.tree.size
    return refined


def _with_whole_classes(start: Start, new: Partition) -> Partition:
    """The new classes, and among them those that were not cut."""
    is_whole = ~np.isin(np.arange(len(start.classes)), start.origin(new.classes.nodes))
    classes = new.tree.left_to_right(Classes.join([start.classes.take(is_whole), new.classes]))
    place = np.cumsum(start.is_new(classes.nodes)) - 1
    return replace(new, classes=classes, means={name: own[place] for name, own in (new.means or {}).items()})


class _Further(Offers):
    def __init__(self, start: Start, sites: int) -> None:
        # Under linking each site has three remainders, where a view's has two.
        super().__init__(start.with_rules, 2 * sites if start.layout.release.linked else sites)
        self._start = start

    def cells_per_bin(self, classes: Classes) -> Ints:
        return super().cells_per_bin(self._start.with_held(classes))


class _Refiners(Trustees):
    def __init__(self, ctx: Context, start: Start, tally: Tally, rows: TreeRows | None, seeds: Sequence[bytes]) -> None:
        super().__init__(ctx, start.layout, tally, rows, seeds)
        self._start = start

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        """With the earlier columns' rules. Their counts in a new class are never opened, so any may be missing."""
        layout = replace(self._start.with_rules, settings=judge.layout.settings)
        columns = zip(layout.ruled, self._start.with_held(classes).held, layout.requirements, strict=True)
        slots = [Slots(column, held, pools(rules, layout.settings.k)) for column, held, rules in columns]
        overall = [one.overall for one in self._start.ruled]
        return await super().winners(step, Judge(layout, slots, judge.bound, overall), classes, cuts)

    def _choice(self, judge: Judge, classes: Classes, cuts: Cuts) -> Choice:
        if self._start.is_new(classes.nodes).all():
            return super()._choice(judge, classes, cuts)
        return _FirstCut(self._start, judge, classes, cuts, self._draws)


class _FirstCut(Choice):
    """Among classes of which some are published ones."""

    def __init__(self, start: Start, judge: Judge, classes: Classes, cuts: Cuts, draws: Draws) -> None:
        super().__init__(judge, classes, cuts, draws)
        self._start, self.grid = start, self.grid.beside(Slab(len(classes), _leavers))

    async def _vetoes(self, engine: Engine, histogram: Sums) -> Bits:
        """Each remainder is tested too, or a site that lies could offset another's leaver."""
        by_coin, has_none = await together(
            super()._vetoes(engine, histogram), is_zero(engine, self.grid.split(histogram)[-1], self._judge.bound)
        )
        return await either(engine, by_coin, ~await all_of(engine, has_none))

    async def _valid(self, engine: Engine, judge: Judge, sides: list[Sums], cuts: Cuts) -> Bits:
        is_valid = super()._valid(engine, judge, sides, cuts)
        k = followed_by(judge.layout.release).settings["k"]
        assert isinstance(k, int)
        is_old = _was_offered(self._start)[cuts.column] & ~self._start.is_new(self._classes.nodes[cuts.class_of])
        if not is_old.any() or judge.bound < 2 * k:
            return await is_valid
        valid, had_room = await together(is_valid, non_negative(engine, sides[0].sum()[:2] - k, judge.bound))
        return await engine.both(valid, ~(await all_of(engine, had_room) & pack(is_old)))


def _leavers(class_of: Ints, codes: Codes) -> Ints:
    return np.where(codes[READ] > 0, NOWHERE, class_of)


def _was_offered(start: Start) -> Mask:
    """By axis, whether an earlier view may have tested cuts on it against a rule, in this tree."""
    followed = followed_by(start.layout.release)
    # Which view grew a later tree is not known here, so any may have.
    last_cut = followed.views if start.number else max(followed.refined_in, 1)
    has_rule = any(followed.added_in(one.column.name) <= last_cut for one in start.ruled)
    return np.array([has_rule and followed.added_in(axis.name) <= last_cut for axis in start.layout.axes])
