"""Top-down partitioning, one level at a time. This is public work: all that it learns comes through the opener."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.parts.ragged import batches
from fedanon.core.parts.view.algorithm import RootRefusal
from fedanon.core.parts.view.opening.opener import NO_CUT, Opener
from fedanon.core.parts.view.opening.slots import pools
from fedanon.core.parts.view.opening.validity import Judge
from fedanon.core.parts.view.pace import Pace
from fedanon.core.parts.view.requirements import beyond_domain
from fedanon.core.parts.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.parts.view.state.partition import Partition, overall_counts
from fedanon.core.parts.view.state.tree import CutTree
from fedanon.core.parts.view.v1.candidates import breadths, candidate_cuts, has_finer_cuts
from fedanon.core.parts.view.v1.contents import open_contents
from fedanon.core.parts.view.v1.states import open_states

# The cells of one batch's histogram, and its bins alone. Both bound a member's memory.
_CELLS, _BINS = 2**25, 2**20

# Gives some classes' candidates, in the order of the classes.
Offer = Callable[[Classes], Cuts]


async def grow(layout: ViewLayout, opener: Opener) -> Partition:
    """Split every open class by its best valid cut, until none has one."""
    root = await open_root(layout, opener)
    return await grow_from(layout, opener, CutTree(), root, partial(candidate_cuts, layout))


async def open_root(layout: ViewLayout, opener: Opener) -> Classes:
    """Everyone as one class, with its state. Raises RootRefusal if that class does not meet the requirements."""
    root = Classes.root(layout)
    if not await opener.feasible("root", Judge.of(layout, root, None), root):
        raise RootRefusal(_refusal(layout))
    return await open_states(opener, "root state", layout, root, counted=1)


async def grow_from(layout: ViewLayout, opener: Opener, tree: CutTree, classes: Classes, offer: Offer) -> Partition:
    """Finish a tree whose leaves so far are these classes."""
    overall, persons = overall_counts(layout, classes), int(classes.sizes.sum())
    final = list[Classes]()
    pace = Pace(persons, layout.settings.k)
    for level in itertools.count(1):
        can_split = classes.sizes >= 2 * layout.settings.k
        final.append(classes.take(~can_split))
        if not can_split.any():
            break
        opener.progress(pace.at_level(level, classes.sizes[can_split]))
        next_level = []
        for number, batch in enumerate(_batches(layout, classes, can_split, opener.sites), 1):
            step = f"level {level}" if number == 1 else f"level {level} batch {number}"
            finished, still_open = await _split(layout, opener, step, tree, batch, offer(batch), overall)
            final.append(finished)
            next_level += still_open
        classes = Classes.join(next_level)
    leaves = Classes.join(final)
    left_to_right = np.argsort(tree.preorder()[leaves.nodes])
    leaves = leaves.take(left_to_right)
    contents = await open_contents(opener, layout, leaves)
    return await opener.with_means(layout, Partition(tree, leaves, contents))


async def _split(
    layout: ViewLayout, opener: Opener, step: str, tree: CutTree, classes: Classes, cuts: Cuts, overall: list[Ints]
) -> tuple[Classes, list[Classes]]:
    """Offer each class its cuts. Returns the classes that are final, and those for the next level."""
    winners = np.full(len(classes), NO_CUT, np.int64)
    if len(cuts):
        winners[:] = await opener.winners(f"{step} winners", Judge.of(layout, classes, overall), classes, cuts)
    is_cut = winners != NO_CUT

    uncut = classes.take(~is_cut)
    tries_again = has_finer_cuts(layout, uncut)
    still_open = [replace(uncut, attempts=uncut.attempts + 1).take(tries_again)]

    if is_cut.any():
        won = cuts.take(cuts.first_of_class(len(classes))[is_cut] + winners[is_cut] - 1)
        splits, children = tree.split(layout, classes.take(won.class_of), won)
        opener.follow(splits)
        still_open.append(await open_states(opener, f"{step} state", layout, children, counted=len(won)))
    return uncut.take(~tries_again), still_open


def _batches(layout: ViewLayout, classes: Classes, wanted: Mask, sites: int) -> Iterator[Classes]:
    """The wanted classes in batches that fit in memory: by size, so that a batch of small ones gets narrow shares."""
    by_size = np.flatnonzero(wanted)[np.argsort(classes.sizes[wanted], kind="stable")]
    for batch in batches(_costs(layout, classes, sites)[by_size], _CELLS):
        yield classes.take(by_size[batch])


def _costs(layout: ViewLayout, classes: Classes, sites: int) -> Ints:
    """By class, roughly the cells that it adds to a histogram, which is as wide as its widest class."""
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
    cells_per_bin = np.maximum(slots * groups, _CELLS // _BINS)
    return breadths(layout, classes) * cells_per_bin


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
