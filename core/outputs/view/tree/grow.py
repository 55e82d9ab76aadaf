"""Top-down partitioning, one level at a time. This is public work: it asks the opener, and logs what it learns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.ragged import batches
from fedanon.core.outputs.view.log import facts
from fedanon.core.outputs.view.log.facts import Asked, Fact
from fedanon.core.outputs.view.log.view_log import GROWN, ViewLog
from fedanon.core.outputs.view.opening.opener import NO_CUT, Opener
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.requirements import beyond_domain
from fedanon.core.outputs.view.settings import may_have_layer
from fedanon.core.outputs.view.state.classes import LAYER, Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.means import Means
from fedanon.core.outputs.view.state.partition import Contents, Partition, overall_counts
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.tree.contents import ask_contents
from fedanon.core.outputs.view.tree.learning import Learned
from fedanon.core.outputs.view.tree.offers import BATCH_CELLS, Offers
from fedanon.core.outputs.view.tree.pace import Pace
from fedanon.core.outputs.view.tree.states import ask_counts, ask_ends, counts_of
from fedanon.core.tuning import give_back_memory

# The persons whose contents are opened at once, which bounds the memory.
_PERSONS = 2**18


class RootRefusal(RefusedError):
    """All persons together do not meet the requirements. Only that one bit was opened."""


class Growth:
    """One tree in the making. It goes on from whatever its log holds, whichever algorithm wrote that.

    With `start`, a published tree and its leaves, it grows on from those. Nothing is opened of a leaf that stays whole,
    so the partition has only the new classes.
    """

    def __init__(
        self,
        layout: ViewLayout,
        opener: Opener,
        log: ViewLog | None = None,
        offers: Offers | None = None,
        step: str = GROWN,
        start: tuple[CutTree, Classes] | None = None,
    ) -> None:
        self._layout, self._opener, self._learned, log = layout, opener, Learned(layout, start), log or ViewLog()
        self._start: Classes | None = start[1] if start else None
        self._published_nodes = start[0].size if start else 0
        self._earlier, self._log = log.take_earlier(step), partial(log.add, step)
        self.tree, self._offers = self._learned.tree, offers or Offers(layout, opener.sites)

    async def grow(self) -> Partition:
        """Set a large site's layer apart if there is one, and split every class by its best valid cut."""
        leaves = await self._taken_up() if self._earlier else self._start or await self.root()
        if may_have_layer(self._layout.release) and Asked.LAYER not in self._learned.verdicts:
            leaves = await self._layers(leaves)
        overall, pace = overall_counts(self._layout, leaves), Pace(int(leaves.sizes.sum()), self._layout.settings.k)
        classes, final = leaves.take(~leaves.is_closed), [leaves.take(leaves.is_closed)]
        while len(classes):
            level, goes_on = int(classes.levels.min()) + 1, self._offers.goes_on(classes, final)
            if not goes_on.all():
                done = classes.take(~goes_on)
                final.append(self._note(done, [facts.closed(done.nodes, done.attempts)]))
            if not goes_on.any():
                break
            self._opener.progress(pace.at_level(level, classes.sizes[goes_on]))
            next_level = []
            for number, batch in enumerate(self._batches(classes, goes_on), 1):
                closed, still_open = await self._split(_batch_step(f"level {level}", number), batch, overall)
                final.append(closed)
                next_level += still_open
            classes, final = Classes.join(next_level), [Classes.join(final)]
        leaves, final = self.tree.left_to_right(Classes.join(final)), []
        if not len(leaves := leaves.take(leaves.nodes >= self._published_nodes)):
            return Partition(self.tree, leaves, Contents([], {}, {}))
        give_back_memory()
        return await self._finish(leaves)

    async def root(self) -> Classes:
        """Everyone as one class, with its state. Raises RootRefusal if that class does not meet the requirements."""
        root = Classes.root(self._layout)
        is_feasible = await self._opener.feasible("root", Judge.of(self._layout, root, None), root)
        self._note(root, [facts.verdict(Asked.FEASIBLE, is_feasible)])
        if not is_feasible:
            raise RootRefusal(_refusal(self._layout))
        return await self._with_states("root state", root)

    async def _taken_up(self) -> Classes:
        """The leaves of a stopped run. Nothing more is opened unless today's rows and weights still give them."""
        layout, opener, learned = self._layout, self._opener, self._learned
        *others, latest = learned.leaves_after(self._earlier)
        if learned.verdicts.get(Asked.FEASIBLE) is False:
            raise RootRefusal(_refusal(layout))
        if self._earlier[-1].question == Asked.FEASIBLE:
            _require_as_before(await opener.feasible("root", Judge.of(layout, latest, None), latest))
            return await self._with_states("root state", latest)
        parents, cuts = learned.uncounted or (latest, None)
        counted = Classes.join([*others, parents])
        if learned.verdicts.get(Asked.LAYER):
            opener.mark(int(counted.sizes.sum()))
        for splits in self.tree.splits[: None if cuts is None else -1]:
            opener.follow(splits)
        grid, counts = counts_of(layout, counted, with_sizes=self._offers.published_sizes(counted) is None)
        _require_as_before(not len(counts) or await opener.agrees("recount", grid, counts))
        if cuts is None:
            return counted
        # The cuts have won already, and new seats would toss other coins.
        without_coins = replace(layout, settings=layout.settings.model_copy(update={"randomness": 0}))
        judge = Judge.of(without_coins, parents, overall_counts(layout, counted))
        if LAYER in cuts.column:
            _require_as_before(await opener.has_layer("layer", judge, parents))
        else:
            _require_as_before(bool((await opener.winners("logged cuts", judge, parents, cuts) != NO_CUT).all()))
        opener.follow(self.tree.splits[-1])
        return Classes.join([*others, await self._with_states("logged cuts state", latest)])

    async def _layers(self, root: Classes) -> Classes:
        """Where no site is large, nobody is marked and the cut fails like any other."""
        self._opener.offer_layer(int(root.sizes[0]))
        judge = Judge.of(self._layout, root, overall_counts(self._layout, root))
        if not await self._opener.has_layer("layer", judge, root):
            return self._note(root, [facts.verdict(Asked.LAYER, False)])
        on_mark = Cuts.asking(*np.array([[LAYER], [0], [1], [2]]))
        cut = facts.cut(root.nodes, root.attempts, self._layout.axes, on_mark)
        layers = self._note(root, [facts.verdict(Asked.LAYER, True), cut])
        self._opener.follow(self.tree.splits[-1])
        return await self._with_states("layer state", layers)

    def _batches(self, classes: Classes, wanted: Mask) -> Iterator[Classes]:
        """The wanted classes in batches that fit in memory: by size, so that small ones get narrow shares."""
        by_size = np.flatnonzero(wanted)[np.argsort(classes.sizes[wanted], kind="stable")]
        for batch in batches(self._offers.costs(classes)[by_size], BATCH_CELLS):
            yield classes.take(by_size[batch])

    async def _split(self, step: str, classes: Classes, overall: list[Ints]) -> tuple[Classes, list[Classes]]:
        """Offer each class its cuts. Returns the classes that are closed, and those for the next level."""
        cuts, winners = self._offers.candidates(self.tree, classes), np.full(len(classes), NO_CUT, np.int64)
        if len(cuts):
            judge = Judge.of(self._layout, classes, overall)
            winners[:] = await self._opener.winners(f"{step} winners", judge, classes, cuts)
        is_cut = winners != NO_CUT
        won = cuts.take(cuts.first_of_class(len(classes))[is_cut] + winners[is_cut] - 1)
        parents, uncut = classes.take(is_cut), classes.take(~is_cut)
        tries_again = self._offers.tries_again(uncut)
        no_cut = facts.no_cut(uncut.nodes, uncut.attempts)
        closed = facts.closed(uncut.nodes[~tries_again], uncut.attempts[~tries_again] + 1)
        cut = facts.cut(parents.nodes, parents.attempts, self._layout.axes, won)
        self._log([fact for fact in (no_cut, closed, cut) if len(fact.nodes)])

        uncut = self._learned.learn(uncut, [no_cut])
        still_open = [uncut.take(tries_again)]
        if len(parents):
            children = self._learned.learn(parents, [cut])
            self._opener.follow(self.tree.splits[-1])
            still_open.append(await self._with_states(f"{step} state", children))
        return self._learned.learn(uncut.take(~tries_again), [closed]), still_open

    async def _with_states(self, step: str, classes: Classes) -> Classes:
        """The root, or the children of some cuts, with their own state in place of their parents'."""
        inquiries = ask_counts(self._layout, classes, self._offers.published_sizes(classes))
        if self._offers.opens_ends(classes):
            inquiries += ask_ends(self._layout, classes)
        return self._note(classes, await self._opener.inquire(step, classes.nodes, inquiries))

    async def _finish(self, leaves: Classes) -> Partition:
        """Open what is published about the final classes alone."""
        layout, known = self._layout, self._learned.with_contents()
        leaves = await self._tightened(leaves)
        for number, part in enumerate(batches(leaves.sizes, _PERSONS), 1):
            batch = leaves.take(np.arange(part.start, part.stop))
            if len(rest := batch.take(~np.isin(batch.nodes, known))):
                step = _batch_step("contents", number)
                self._note(rest, await self._opener.inquire(step, rest.nodes, ask_contents(layout, rest)))
        partition = Partition(self.tree, leaves, self._learned.contents(leaves.nodes))
        return replace(partition, means=await self._means(partition)) if layout.settings.means else partition

    async def _tightened(self, leaves: Classes) -> Classes:
        """The leaves, from left to right, with the ends of the loose ones opened."""
        tight = [leaves.take(leaves.is_tight)]
        for number, loose in enumerate(self._batches(leaves, ~leaves.is_tight), 1):
            found = await self._opener.inquire(
                _batch_step("closures", number), loose.nodes, ask_ends(self._layout, loose)
            )
            tight.append(self._note(loose, found))
        return self.tree.left_to_right(Classes.join(tight))

    async def _means(self, partition: Partition) -> Means:
        rounding, leaves = Rounding(self._layout, partition), partition.classes
        means = rounding.means(np.zeros(rounding.length, np.int64))
        if logged := self._learned.means(means):
            return logged
        if rounding.length:
            means = rounding.means(await self._opener.rounded("means", rounding))
        self._note(leaves, [facts.means(leaves.nodes, name, steps) for name, steps in means.items()])
        return means

    def _note(self, classes: Classes, opened: Sequence[Fact]) -> Classes:
        """Log facts about just these classes as one record, and learn them."""
        if opened:
            self._log(opened)
        return self._learned.learn(classes, opened)


def _batch_step(step: str, number: int) -> str:
    return step if number == 1 else f"{step} batch {number}"


def _require_as_before(is_so: bool) -> None:
    if not is_so:
        raise RowsDiffer


class RowsDiffer(MemberError):
    """A stopped view's log does not fit what the sites and the linker now give."""

    def __init__(self) -> None:
        super().__init__(
            "The stopped view cannot go on: the sites' rows and the linker's weights no longer give the counts and "
            "cuts in its log, and nothing else was opened. Members that follow the protocol cannot arrive at that. "
            "Tell every site's officer, and find the member at fault before any other run."
        )


def _refusal(layout: ViewLayout) -> str:
    if cause := next(filter(None, map(beyond_domain, layout.ruled)), None):
        return f"the requirements cannot be met: {cause}. Ask for less."
    asked = [f"k = {layout.settings.k}"]
    for column, rules in zip(layout.ruled, layout.requirements, strict=True):
        asked += [f"{rule.name} on {column.name}" for rule in rules]
    text = f"all sites' persons together do not meet the requirements ({', '.join(asked)})"
    if layout.settings.insiders:
        text += ", or no longer do once one site subtracts its own (insiders = 1)"
    if limits := [rule.most_persons for rules in layout.requirements for rule in rules if rule.most_persons]:
        text += f", or are more than the {min(limits):,} persons that these settings can count"
    return f"{text}. Which one fails was not opened. Ask for less, or add persons or sites."
