"""The cuts that a class may take. They come from public state alone, so they tell nothing."""

import numpy as np

from fedanon.core.parts.ragged import Ints, distinct, spread, starts
from fedanon.core.parts.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.parts.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.parts.view.state.region import SHIFT, Region
from fedanon.core.parts.view.state.subtrees import Subtrees

THRESHOLDS = 16
ATTEMPTS = 3
NODES = 64
MANY_CHILDREN, TOO_MANY_CHILDREN = 6, 256
# A number can still be cut when a class is small, but a rare value can be split off only while the class is large.
# Counting a number's drop at half therefore lowers the final loss.
PATIENCE = 0.5
# For the same reason a very large class prefers a single value, which is then done with, to the node above it.
LARGE, UNFINISHED = 256, 0.75


def candidate_cuts(layout: ViewLayout, classes: Classes) -> Cuts:
    """Every class's candidates, by class and then by column."""
    found = []
    for column, (axis, region) in enumerate(zip(layout.axes, classes.regions, strict=True)):
        fresh = classes.attempts == 0
        if isinstance(axis, NumberAxis):
            found.append(_thresholds(column, axis, region, classes))
        else:
            closures = Subtrees.closures(axis, region, np.flatnonzero(fresh))
            children = closures.children(axis, region)
            found += [_nodes(layout, column, axis, classes, children), _ranges(layout, column, axis, classes, children)]
        who = np.flatnonzero(fresh & region.missing & (region.pieces > 0))
        drop = _width(layout, axis, *region.hull, region.count)[who]
        found.append(_cuts(column, axis, who, 0, axis.size, axis.size + 1, drop, 0.0))
    cuts = Cuts.join(found)
    return cuts.take(np.argsort(cuts.who, kind="stable"))


def has_finer_cuts(layout: ViewLayout, classes: Classes) -> Ints:
    """Whether a class that has just answered "none" has more thresholds to try."""
    finer = np.zeros(len(classes), bool)
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        if isinstance(axis, NumberAxis):
            finer |= _how_many(region, classes.sizes, classes.attempts + 1) > _how_many(
                region, classes.sizes, classes.attempts
            )
    return finer


def breadths(layout: ViewLayout, classes: Classes) -> Ints:
    """Roughly how many candidates, and how many questions about its closure, each class will need."""
    total = np.zeros(len(classes), np.int64)
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        if isinstance(axis, NumberAxis):
            total += _how_many(region, classes.sizes, classes.attempts) + 2
        else:
            # A child's closure may turn out to lie under any node beneath, and takes a question for each child there.
            widest = np.maximum(axis.breadth(*region.hull), axis.widest_below[axis.ancestor(*region.hull)])
            total += np.minimum(region.count, np.maximum(widest, NODES)) + 2
    return total


def _cuts(column: int, axis: Axis, who: Ints, *fields: Ints | float) -> Cuts:
    level, start, stop, yes, no = (np.broadcast_to(field, who.shape) for field in fields)
    return Cuts(who, np.full(len(who), column), level, start, stop, yes * axis.weight, no * axis.weight)


def _width(layout: ViewLayout, axis: Axis, first: Ints, last: Ints, count: Ints) -> Ints:
    if layout.settings.labels == "sets" and isinstance(axis, CategoryAxis):
        share: Ints = (count - 1) / max(axis.size - 1, 1)
        return share
    return axis.width(first, last)


def _how_many(region: Region, sizes: Ints, attempts: Ints) -> Ints:
    """Sixteen times as many at each attempt, but never many more than the class has persons."""
    wanted = np.minimum(THRESHOLDS ** np.minimum(attempts + 1, ATTEMPTS), np.maximum(4 * sizes, THRESHOLDS))
    many: Ints = np.minimum(np.maximum(region.count - 1, 0), wanted)
    return many


def _spaced(axis: NumberAxis, region: Region, how_many: Ints) -> Ints:
    """Thresholds spread evenly over each closure, on the column's scale, as sorted keys."""
    who, place = spread(how_many)
    first, last = (side[who] for side in region.hull)
    even = axis.between(first, last + 1, place + 1, how_many[who] + 1)
    every = how_many[who] == last - first
    return distinct(who << SHIFT | np.where(every, first + 1 + place, np.clip(even, first + 1, last)))


def _thresholds(column: int, axis: NumberAxis, region: Region, classes: Classes) -> Cuts:
    keys = _spaced(axis, region, _how_many(region, classes.sizes, classes.attempts))
    if classes.attempts.any():
        tried = _how_many(region, classes.sizes, np.maximum(classes.attempts - 1, 0)) * (classes.attempts > 0)
        keys = keys[~np.isin(keys, _spaced(axis, region, tried), assume_unique=True)]
    who, below = keys >> SHIFT, keys & (1 << SHIFT) - 1
    first, last = (side[who] for side in region.hull)
    now = axis.width(first, last)
    yes, no = now - axis.width(first, below - 1), now - axis.width(below, last)
    return _cuts(column, axis, who, 0, 0, below, yes * PATIENCE, no * PATIENCE)


def _nodes(layout: ViewLayout, column: int, axis: CategoryAxis, classes: Classes, children: Subtrees) -> Cuts:
    """One node against the rest."""
    region = classes.regions[column]
    siblings = np.bincount(children.who, minlength=len(region))
    offered = children.take(siblings[children.who] <= TOO_MANY_CHILDREN)
    nodes = offered.with_descendants(axis, region, NODES)
    # Of two children, the second against the rest is the first cut again.
    mirror = ((siblings == 2) & ~region.missing)[offered.who] & (offered.last == region.hull[1][offered.who])
    nodes = nodes.take(np.append(~mirror, np.ones(len(nodes) - len(offered), bool)))
    who, count = nodes.who, region.count[nodes.who]
    first, last = (side[who] for side in region.hull)
    low, high = region.rank(who, nodes.first), region.rank(who, nodes.last + 1)
    rest_first = np.where(nodes.first == first, region.select(high), first)
    rest_last = np.where(nodes.last == last, region.select(low - 1), last)
    now = _width(layout, axis, first, last, count)
    yes = now - _width(layout, axis, nodes.first, nodes.last, high - low)
    yes[(nodes.first < nodes.last) & (classes.sizes[who] > LARGE * layout.settings.k)] *= UNFINISHED
    no = now - _width(layout, axis, rest_first, rest_last, count - (high - low))
    return _cuts(column, axis, who, axis.level[nodes.node], axis.start[nodes.node], axis.stop[nodes.node], yes, no)


def _ranges(layout: ViewLayout, column: int, axis: CategoryAxis, classes: Classes, children: Subtrees) -> Cuts:
    """The first so many children against the rest. Without these, a flat list of 200 takes 200 levels."""
    region, k = classes.regions[column], layout.settings.k
    siblings = np.bincount(children.who, minlength=len(region))
    offered = (siblings >= MANY_CHILDREN) & ((classes.sizes >= k * siblings) | (siblings > TOO_MANY_CHILDREN))
    how_many = np.minimum(siblings - 3, THRESHOLDS) * offered
    who, place = spread(how_many)
    many, sizes = siblings[who], classes.sizes[who]
    taken = 1 + (many - 2) * (place + 1) // (how_many[who] + 1)
    taken = np.maximum(taken, 2 + place)
    first_child, last_child = starts(siblings)[who], starts(siblings)[who] + taken - 1
    first, last, count = (*(side[who] for side in region.hull), region.count[who])
    now = _width(layout, axis, first, last, count)
    start, stop = axis.start[children.node[first_child]], axis.stop[children.node[last_child]]
    if layout.settings.labels == "sets":
        inside = region.rank(who, stop) - region.rank(who, start)
        yes, no = (now - _width(layout, axis, first, last, side) for side in (inside, count - inside))
    else:
        # A range narrows no label by itself. It earns its share of the halvings that lead to a single child,
        # and less when the class is too small to get there.
        halvings, share = np.frexp(many - 1)[1], taken / many
        yes = no = now * (1 - 1 / many) * 4 * share * (1 - share) / halvings * np.minimum(1, sizes / (2 * k * many))
    return _cuts(column, axis, who, axis.level[children.node[first_child]], start, stop, yes, no)
