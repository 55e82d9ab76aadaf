"""The cuts that a class may take. They come from public state alone, so they tell nothing."""

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.outputs.ragged import distinct, starts, unroll
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.region import SHIFT, Region
from fedanon.core.outputs.view.state.subtrees import Subtrees
from fedanon.core.outputs.view.strata import stratified, with_strata

THRESHOLDS = 16
ATTEMPTS = 3
# The most thresholds for each person of a class. Four take half as many candidates again on dates, for no gain.
DENSITY = 2
NODES = 64
MANY_CHILDREN, TOO_MANY_CHILDREN = 6, 256
# A number can still be cut when a class is small, but a rare value can be split off only while the class is large.
# Counting a number's drop at half therefore lowers the final loss.
PATIENCE = 0.5
# For the same reason a very large class prefers a single value, which is then done with, to the node above it.
LARGE, UNFINISHED = 256, 0.75


def candidate_cuts(layout: ViewLayout, classes: Classes) -> Cuts:
    """Every class's candidates, by class and column, strata last. After its first attempt, only new thresholds."""
    first_attempt = classes.attempts == 0
    found = []
    for column, (axis, region) in enumerate(zip(layout.axes, classes.regions, strict=True)):
        if isinstance(axis, NumberAxis):
            found.append(_threshold_cuts(column, axis, region, classes))
        else:
            closures = Subtrees.closures(axis, region, np.flatnonzero(first_attempt))
            children = closures.children(axis, region)
            found.append(node_cuts(layout, column, axis, classes, _offered_nodes(axis, region, children)))
            found.append(_range_cuts(layout, column, axis, classes, children))
        found.append(_missing_cuts(column, axis, region, first_attempt))
    cuts = Cuts.join(found)
    return with_strata(layout, classes, cuts.take(np.argsort(cuts.class_of, kind="stable")))


def has_finer_cuts(layout: ViewLayout, classes: Classes) -> Mask:
    """By class that has just answered "none", whether it has more thresholds to try."""
    finer = np.zeros(len(classes), bool)
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        if isinstance(axis, NumberAxis):
            this_time = _threshold_count(region, classes.sizes, classes.attempts)
            next_time = _threshold_count(region, classes.sizes, classes.attempts + 1)
            finer |= next_time > this_time
    return finer


def breadths(layout: ViewLayout, classes: Classes) -> Ints:
    """Roughly how many candidates, and how many questions about its closure, each class will need."""
    total = np.full(len(classes), sum(len(column.strata) + 2 for column in stratified(layout.release)), np.int64)
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        if isinstance(axis, NumberAxis):
            total += _threshold_count(region, classes.sizes, classes.attempts) + 2
        else:
            # A child's closure may turn out to lie under any node beneath, and takes a question for each child there.
            widest = np.maximum(axis.breadth(*region.hull), axis.widest_below[axis.ancestor(*region.hull)])
            total += np.minimum(region.count, np.maximum(widest, NODES)) + 2
    return total


def _cuts(
    column: int,
    axis: Axis,
    class_of: Ints,
    *,
    start: Ints | int,
    stop: Ints | int,
    yes_drop: Floats,
    no_drop: Floats,
    level: Ints | int = 0,
) -> Cuts:
    """Cuts on one column, with its weight applied. A single number stands for all cuts."""
    level, start, stop = (np.broadcast_to(value, class_of.shape) for value in (level, start, stop))
    columns = np.full(len(class_of), column)
    return Cuts(class_of, columns, level, start, stop, yes_drop * axis.weight, no_drop * axis.weight)


def label_width(layout: ViewLayout, axis: Axis, first: Ints, last: Ints, count: Ints) -> Floats:
    """The share of the domain in the label for `count` positions that reach from `first` to `last`."""
    if layout.settings.labels == "sets" and isinstance(axis, CategoryAxis):
        return (count - 1) / max(axis.size - 1, 1)
    return axis.width(first, last)


def _missing_cuts(column: int, axis: Axis, region: Region, wanted: Mask) -> Cuts:
    """Missing against known, for each wanted class that may hold both. It comes first, with the drops of a stratum."""
    class_of = np.flatnonzero(wanted & region.missing & (region.pieces > 0))
    drop = np.ones(len(class_of))
    return _cuts(column, axis, class_of, start=axis.size, stop=axis.size + 1, yes_drop=drop, no_drop=drop)


def _threshold_count(region: Region, sizes: Ints, attempts: Ints) -> Ints:
    """By class: sixteen times as many at each attempt, but after the first no more than DENSITY for each person."""
    for_attempt = THRESHOLDS ** np.minimum(attempts + 1, ATTEMPTS)
    for_size = np.maximum(DENSITY * sizes, THRESHOLDS)
    possible = np.maximum(region.count - 1, 0)
    count: Ints = np.minimum(possible, np.minimum(for_attempt, for_size))
    return count


def _threshold_keys(axis: NumberAxis, region: Region, how_many: Ints) -> Ints:
    """Thresholds at even distances over each closure, on the column's scale, as sorted keys of class and position."""
    class_of, place = unroll(how_many)
    first, last = region.hull_of(class_of)
    evenly = np.clip(axis.between(first, last + 1, place + 1, how_many[class_of] + 1), first + 1, last)
    takes_every_position = how_many[class_of] == last - first
    threshold = np.where(takes_every_position, first + 1 + place, evenly)
    return distinct(class_of << SHIFT | threshold)


def _threshold_cuts(column: int, axis: NumberAxis, region: Region, classes: Classes) -> Cuts:
    """Below a threshold against the rest, without the thresholds of the class's last attempt."""
    keys = _threshold_keys(axis, region, _threshold_count(region, classes.sizes, classes.attempts))
    if classes.attempts.any():
        last_attempt = np.maximum(classes.attempts - 1, 0)
        tried = _threshold_count(region, classes.sizes, last_attempt) * (classes.attempts > 0)
        keys = keys[~np.isin(keys, _threshold_keys(axis, region, tried), assume_unique=True)]
    class_of, threshold = keys >> SHIFT, keys & ((1 << SHIFT) - 1)
    first, last = region.hull_of(class_of)
    width = axis.width(first, last)
    yes_drop = (width - axis.width(first, threshold - 1)) * PATIENCE
    no_drop = (width - axis.width(threshold, last)) * PATIENCE
    return _cuts(column, axis, class_of, start=0, stop=threshold, yes_drop=yes_drop, no_drop=no_drop)


def _offered_nodes(axis: CategoryAxis, region: Region, children: Subtrees) -> Subtrees:
    """The children of each closure, unless they are too many, and the generations beneath them that fit."""
    child_count = np.bincount(children.class_of, minlength=len(region))
    children = children.take(child_count[children.class_of] <= TOO_MANY_CHILDREN)
    nodes = children.with_descendants(axis, region, NODES)
    # Of two children, the second against the rest is the first cut again.
    is_one_of_two = ((child_count == 2) & ~region.missing)[children.class_of]
    is_last = children.last == region.hull[1][children.class_of]
    kept = np.ones(len(nodes), bool)
    kept[: len(children)] = ~(is_one_of_two & is_last)
    return nodes.take(kept)


def node_cuts(layout: ViewLayout, column: int, axis: CategoryAxis, classes: Classes, nodes: Subtrees) -> Cuts:
    """Each of these nodes against the rest of its class."""
    region = classes.regions[column]
    class_of = nodes.class_of
    first, last = region.hull_of(class_of)
    count = region.count[class_of]
    width = label_width(layout, axis, first, last, count)

    start_rank, stop_rank = region.rank(class_of, nodes.first), region.rank(class_of, nodes.last + 1)
    in_node = stop_rank - start_rank
    yes_drop = width - label_width(layout, axis, nodes.first, nodes.last, in_node)
    has_several_values = nodes.first < nodes.last
    is_large = classes.sizes[class_of] > LARGE * layout.settings.k
    yes_drop[has_several_values & is_large] *= UNFINISHED

    # The rest loses an end only where the node holds that end.
    rest_first = np.where(nodes.first == first, region.select(stop_rank), first)
    rest_last = np.where(nodes.last == last, region.select(start_rank - 1), last)
    no_drop = width - label_width(layout, axis, rest_first, rest_last, count - in_node)

    level, start, stop = axis.level[nodes.node], axis.start[nodes.node], axis.stop[nodes.node]
    return _cuts(column, axis, class_of, level=level, start=start, stop=stop, yes_drop=yes_drop, no_drop=no_drop)


def _offered_ranges(child_count: Ints, sizes: Ints, k: int) -> tuple[Ints, Ints]:
    """By range: its class, and how many children it takes. Each side gets at least two; one alone is a node's cut."""
    has_room = sizes >= k * child_count
    gets_ranges = (child_count >= MANY_CHILDREN) & (has_room | (child_count > TOO_MANY_CHILDREN))
    how_many = np.minimum(child_count - 3, THRESHOLDS) * gets_ranges
    class_of, place = unroll(how_many)
    evenly = 1 + (child_count[class_of] - 2) * (place + 1) // (how_many[class_of] + 1)
    return class_of, np.maximum(evenly, 2 + place)


def _range_cuts(layout: ViewLayout, column: int, axis: CategoryAxis, classes: Classes, children: Subtrees) -> Cuts:
    """The first so many children against the rest. Without these, a flat list of 200 takes 200 levels."""
    region, k = classes.regions[column], layout.settings.k
    child_count = np.bincount(children.class_of, minlength=len(region))
    class_of, taken = _offered_ranges(child_count, classes.sizes, k)
    first_child = starts(child_count)[class_of]
    first_node, last_node = children.node[first_child], children.node[first_child + taken - 1]
    level, start, stop = axis.level[first_node], axis.start[first_node], axis.stop[last_node]

    first, last = region.hull_of(class_of)
    count = region.count[class_of]
    width = label_width(layout, axis, first, last, count)
    if layout.settings.labels == "sets":
        in_range = region.rank(class_of, stop) - region.rank(class_of, start)
        yes_drop = width - label_width(layout, axis, first, last, in_range)
        no_drop = width - label_width(layout, axis, first, last, count - in_range)
    else:
        yes_drop = no_drop = _range_credit(width, taken, child_count[class_of], classes.sizes[class_of], k)
    return _cuts(column, axis, class_of, level=level, start=start, stop=stop, yes_drop=yes_drop, no_drop=no_drop)


def _range_credit(width: Floats, taken: Ints, children: Ints, sizes: Ints, k: int) -> Floats:
    """By range, what stands in for its drop, since it narrows no label of a hierarchy by itself.

    It earns its share of the halvings that lead to a single child, and less when the class is too small to get there.
    """
    drop_to_one_child = width * (1 - 1 / children)
    halvings = np.frexp(children - 1)[1]
    share = taken / children
    room = np.minimum(1, sizes / (2 * k * children))
    # 4 × share × (1 − share) is 1 for an even split. Another order of these factors would round differently.
    credit: Floats = drop_to_one_child * 4 * share * (1 - share) / halvings * room
    return credit
