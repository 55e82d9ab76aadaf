"""Top-down partitioning, one level at a time. This is public work: all that it learns comes through the opener."""

from dataclasses import replace

import numpy as np

from fedanon.core.parts.ragged import Ints, batches, starts
from fedanon.core.parts.view.algorithm import RootRefusal
from fedanon.core.parts.view.opening.opener import Opener
from fedanon.core.parts.view.opening.slots import pools
from fedanon.core.parts.view.opening.validity import Judge
from fedanon.core.parts.view.requirements import beyond_domain
from fedanon.core.parts.view.state.classes import Classes, ViewLayout
from fedanon.core.parts.view.state.partition import Partition, overall_counts
from fedanon.core.parts.view.state.tree import CutTree
from fedanon.core.parts.view.v1.candidates import breadths, candidate_cuts, has_finer_cuts
from fedanon.core.parts.view.v1.contents import open_contents
from fedanon.core.parts.view.v1.describe import describe

# The cells of one batch's histogram, and its bins alone. Both bound a member's memory.
_CELLS, _BINS = 2**25, 2**20


async def grow(layout: ViewLayout, opener: Opener) -> Partition:
    """Split every open class by its best valid cut, until none has one."""
    root = Classes.root(layout)
    if not await opener.feasible("root", Judge.of(layout, root, None), root):
        raise RootRefusal(_refusal(layout))
    classes = await describe(opener, "root state", layout, root, counted=1)
    overall = overall_counts(layout, classes)
    tree, final, level, persons = CutTree(), [], 0, int(classes.sizes[0])
    while True:
        large = classes.sizes >= 2 * layout.settings.k
        final.append(classes.take(~large))
        if not large.any():
            break
        level += 1
        opener.progress(f"view: level {level}, {1 - classes.sizes[large].sum() / persons:.0%} of persons placed")
        # By size, so that a batch of small classes gets narrow shares.
        order, following = np.flatnonzero(large)[np.argsort(classes.sizes[large], kind="stable")], []
        for number, part in enumerate(batches(_costs(layout, classes, opener.sites)[order], _CELLS)):
            step = f"level {level}" + (f" batch {number + 1}" if number else "")
            done, *more = await _split(layout, opener, step, tree, classes.take(order[part]), overall)
            final.append(done)
            following += more
        classes = Classes.join(following)
    classes = Classes.join(final)
    classes = classes.take(np.argsort(tree.preorder()[classes.nodes]))
    return Partition(tree, classes, await open_contents(opener, layout, classes))


async def _split(
    layout: ViewLayout, opener: Opener, step: str, tree: CutTree, classes: Classes, overall: list[Ints]
) -> list[Classes]:
    """The classes that are final, then those for the next level."""
    cuts, winners = candidate_cuts(layout, classes), np.zeros(len(classes), np.int64)
    if len(cuts):
        winners += await opener.winners(f"{step} winners", Judge.of(layout, classes, overall), classes, cuts)
    uncut = classes.take(winners == 0)
    finer = has_finer_cuts(layout, uncut)
    found = [uncut.take(~finer), replace(uncut, attempts=uncut.attempts + 1).take(finer)]
    if winners.any():
        won = cuts.take((starts(np.bincount(cuts.who, minlength=len(classes))) + winners - 1)[winners > 0])
        splits, children = tree.split(layout, classes.take(won.who), won)
        opener.follow(splits)
        found.append(await describe(opener, f"{step} state", layout, children, counted=len(won)))
    return found


def _costs(layout: ViewLayout, classes: Classes, sites: int) -> Ints:
    """Roughly the cells that each class adds to a histogram, which is as wide as its widest class."""
    slots, groups = 0, 1 + sites * layout.settings.insiders
    for held, rules in zip(classes.held, layout.requirements, strict=True):
        order = np.argsort(classes.sizes, kind="stable")
        widest = np.maximum.accumulate(np.minimum(held.lengths, pools(rules) or held.lengths)[order])
        # A value with a slot of its own also takes wider shares.
        slots += (widest[np.argsort(order)] + 1) * (1 if pools(rules) else 4)
    costs: Ints = breadths(layout, classes) * np.maximum(slots * groups, _CELLS // _BINS)
    return costs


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
