"""Top-down partitioning, one level at a time. This is public work: all that it learns comes through the opener."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import batches
from fedanon.core.outputs.view.algorithm import RootRefusal
from fedanon.core.outputs.view.opening.opener import NO_CUT, Opener
from fedanon.core.outputs.view.opening.slots import pools
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.pace import Pace
from fedanon.core.outputs.view.requirements import beyond_domain
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition, overall_counts
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.v1.candidates import breadths, candidate_cuts, has_finer_cuts
from fedanon.core.outputs.view.v1.contents import open_contents
from fedanon.core.outputs.view.v1.states import open_states

# The cells of one batch's histogram, and its bins alone. Both bound a member's memory.
_CELLS, _BINS = 2**25, 2**20


async def grow(layout: ViewLayout, opener: Opener) -> Partition:
    """Split every open class by its best valid cut, until none has one."""
    growth = Growth(layout, opener)
    return await growth.from_classes(await growth.root())


class Growth:
    """One tree in the making. A later algorithm overrides the steps from `goes_on` on."""

    def __init__(self, layout: ViewLayout, opener: Opener) -> None:
        self.layout, self.opener, self.tree = layout, opener, CutTree()
        self.level = 0

    async def root(self) -> Classes:
        """Everyone as one class, with its state. Raises RootRefusal if that class does not meet the requirements."""
        root = Classes.root(self.layout)
        if not await self.opener.feasible("root", Judge.of(self.layout, root, None), root):
            raise RootRefusal(_refusal(self.layout))
        return await self.with_states("root state", root, counted=1)

    async def from_classes(self, classes: Classes) -> Partition:
        """Finish a tree whose leaves so far are these classes."""
        overall, persons = overall_counts(self.layout, classes), int(classes.sizes.sum())
        final, pace = list[Classes](), Pace(persons, self.layout.settings.k)
        for level in itertools.count(1):
            self.level = level
            can_split = self.goes_on(classes, final)
            final.append(classes.take(~can_split))
            if not can_split.any():
                break
            self.opener.progress(pace.at_level(level, classes.sizes[can_split]))
            next_level = []
            for number, batch in enumerate(self._batches(classes, can_split), 1):
                finished, still_open = await self._split(batch_step(f"level {level}", number), batch, overall)
                final.append(finished)
                next_level += still_open
            classes = Classes.join(next_level)
        leaves = Classes.join(final)
        left_to_right = np.argsort(self.tree.preorder()[leaves.nodes])
        return await self.opener.with_means(self.layout, await self.finish(leaves.take(left_to_right)))

    async def _split(self, step: str, classes: Classes, overall: list[Ints]) -> tuple[Classes, list[Classes]]:
        """Offer each class its cuts. Returns the classes that are final, and those for the next level."""
        cuts, winners = self.candidates(classes), np.full(len(classes), NO_CUT, np.int64)
        if len(cuts):
            judge = Judge.of(self.layout, classes, overall)
            winners[:] = await self.opener.winners(f"{step} winners", judge, classes, cuts)
        is_cut = winners != NO_CUT

        uncut = classes.take(~is_cut)
        tries_again = self.tries_again(uncut)
        still_open = [replace(uncut, attempts=uncut.attempts + 1).take(tries_again)]

        if is_cut.any():
            won = cuts.take(cuts.first_of_class(len(classes))[is_cut] + winners[is_cut] - 1)
            splits, children = self.tree.split(self.layout, classes.take(won.class_of), won)
            self.opener.follow(splits)
            still_open.append(await self.with_states(f"{step} state", children, counted=len(won)))
        return uncut.take(~tries_again), still_open

    def _batches(self, classes: Classes, wanted: Mask) -> Iterator[Classes]:
        """The wanted classes in batches that fit in memory: by size, so that small ones get narrow shares."""
        by_size = np.flatnonzero(wanted)[np.argsort(classes.sizes[wanted], kind="stable")]
        for batch in batches(self.costs(classes)[by_size], self.batch_cells()):
            yield classes.take(by_size[batch])

    def goes_on(self, classes: Classes, final: list[Classes]) -> Mask:
        """By class of a new level, whether it is offered cuts. The others join the `final` ones."""
        return classes.sizes >= 2 * self.layout.settings.k

    def candidates(self, classes: Classes) -> Cuts:
        """The cuts to offer, in the order of the classes."""
        return candidate_cuts(self.layout, classes)

    def tries_again(self, classes: Classes) -> Mask:
        """By class that has just answered "none", whether it gets other candidates at the next level."""
        return has_finer_cuts(self.layout, classes)

    def batch_cells(self) -> int:
        """The most that a batch of several classes may cost."""
        return _CELLS

    def costs(self, classes: Classes) -> Ints:
        """By class, roughly the cells that it adds to a histogram."""
        return breadths(self.layout, classes) * cells_per_bin(self.layout, classes, self.opener.sites)

    async def with_states(self, step: str, classes: Classes, counted: int) -> Classes:
        """New classes with their own state: see `open_states`."""
        return await open_states(self.opener, step, self.layout, classes, counted)

    async def finish(self, leaves: Classes) -> Partition:
        """Open what is published about the final classes alone."""
        return Partition(self.tree, leaves, await open_contents(self.opener, self.layout, leaves))


def batch_step(step: str, number: int) -> str:
    """The name of a step's batch, counting from 1."""
    return step if number == 1 else f"{step} batch {number}"


def cells_per_bin(layout: ViewLayout, classes: Classes, sites: int) -> Ints:
    """By class, roughly the cells that each of its bins adds to a histogram, which is as wide as its widest class."""
    groups = 1 + sites * layout.settings.insiders
    slots = np.zeros(len(classes), np.int64)
    by_size = np.argsort(classes.sizes, kind="stable")
    for held, rules in zip(classes.held, layout.requirements, strict=True):
        pooled = pools(rules)
        needed = np.minimum(held.lengths, pooled) if pooled else held.lengths
        # A class shares its batch with smaller ones, any of which may be wider.
        widest = np.maximum.accumulate(needed[by_size])
        # A value with a slot of its own also takes wider shares.
        slots[by_size] += (widest + 1) * (1 if pooled else 4)
    return np.maximum(slots * groups, _CELLS // _BINS)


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
