"""What a tree of cuts is expected to cost. The constants are fitted to the first runs of `benchmarks.estimates`.

The model is an even tree, whose classes halve at each depth while their columns' ranges narrow.
"""

import math
from dataclasses import dataclass

from fedanon.core.outputs.base import Cost, Scale
from fedanon.core.outputs.view.opening.slots import pools
from fedanon.core.outputs.view.requirements import Requirement
from fedanon.core.outputs.view.requirements.ordered import EXACT_VALUES
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import ViewLayout

# Of persons / k, the share of classes that are offered cuts.
OFFERED = 0.85
# A real tree is uneven, and has this many levels for each halving.
LEVELS_A_HALVING = 1.5
# Real columns are skewed, so a tree uses up their values at this share of the depth that even ones would allow.
SKEW = 0.8
NUMBER_CUTS, CATEGORY_CUTS = 20, 48

# A class of n persons holds about so many times √n of a sensitive column's values.
VALUES_A_ROOT = 7

ROUNDS_A_LEVEL, ROUNDS_A_MB = 33, 0.08
BYTES_A_CUT, BYTES_A_REMAINDER, BYTES_A_SITE = 200, 11, 67
BYTES_A_CELL, BYTES_A_LINKED_CELL = 2.5, 15
BYTES_A_VALUE, BYTES_A_WEIGHT = 22, 5.7
BYTES_A_SECOND = 80e6
MEMORY_A_BYTE, MEMORY_A_PERSON, MOST_BATCH = 0.57, 200, 790e6


@dataclass(frozen=True)
class _RuleCost:
    bytes_a_count: float  # for each cut that is tested, group and slot
    rounds_a_level: float = 0
    whole_domain: bool = False  # it works on every value, and not only on those that a class holds


# By the name of the requirement's class. One that is not listed is taken to be a costly one.
_RULES = {
    "Distinct": _RuleCost(4),
    "Share": _RuleCost(9),
    "Likeness": _RuleCost(7, 14),
    "Closeness": _RuleCost(24, 14),
    "OrderedCloseness": _RuleCost(52, 10, whole_domain=True),
    "Recursive": _RuleCost(45, 63),
    "Entropy": _RuleCost(96, 29),
}


def tree_cost(layout: ViewLayout, scale: Scale) -> Cost:
    """The cost of growing the view and opening its classes."""
    classes = max(OFFERED * scale.persons / layout.settings.k, 1)
    levels = 1 + LEVELS_A_HALVING * math.log2(classes)
    traffic = _linking_bytes(layout, scale, levels) if layout.release.linked else 0
    for depth in range(math.ceil(math.log2(classes + 1))):
        here = min(2**depth, classes - (2**depth - 1))
        traffic += here * _bytes_a_class(layout, scale, _cuts(layout, depth), size=scale.persons / 2**depth)
    for_rules = sum(_of(rule).rounds_a_level for rules in layout.requirements for rule in rules)
    return Cost(
        # A level that does not fit in memory goes in batches, each with rounds of its own.
        rounds=levels * (ROUNDS_A_LEVEL + for_rules) + ROUNDS_A_MB * traffic / 1e6,
        traffic=traffic,
        computing=traffic / BYTES_A_SECOND + 3e-6 * scale.persons,
        memory=min(MEMORY_A_BYTE * traffic, MOST_BATCH) + MEMORY_A_PERSON * scale.persons,
    )


def _of(rule: Requirement) -> _RuleCost:
    return _RULES.get(type(rule).__name__, _RULES["Entropy"])


def _cuts(layout: ViewLayout, depth: int) -> float:
    """How many candidates a class has at this depth."""
    bits = max(sum(math.log2(axis.size) for axis in layout.axes), 1)
    left = max(1 - depth / (SKEW * bits), 0)
    return sum(
        min(math.pow(axis.size, left) - 1, NUMBER_CUTS if isinstance(axis, NumberAxis) else CATEGORY_CUTS)
        for axis in layout.axes
    )


def _bytes_a_class(layout: ViewLayout, scale: Scale, cuts: float, size: float) -> float:
    """For a class of this size: its candidates' scores, the sites' histograms, the rules' tests, and its new state."""
    linked = layout.release.linked
    remainders = layout.settings.insiders * (2 * scale.sites - 1 if linked else scale.sites)
    a_cell = scale.sites * (BYTES_A_LINKED_CELL * _vectors(layout, scale) if linked else BYTES_A_CELL)
    total = cuts * (BYTES_A_CUT + BYTES_A_REMAINDER * remainders + BYTES_A_SITE * scale.sites)
    for column, rules in zip(layout.ruled, layout.requirements, strict=True):
        values = min(column.domain.size, VALUES_A_ROOT * math.sqrt(size))
        pooled = pools(rules, layout.settings.k)
        slots = min(values, pooled or math.inf)
        tested = min(cuts, max(rule.hands for rule in rules) or math.inf)
        for own in map(_of, rules):
            counts = min(column.domain.size, EXACT_VALUES) if own.whole_domain else slots
            total += tested * counts * (1 + remainders) * own.bytes_a_count
        # Rules on single values take shares twice as wide.
        total += cuts * slots * a_cell * (1 if pooled else 2) + values * scale.sites * BYTES_A_VALUE
    return total


def _vectors(layout: ViewLayout, scale: Scale) -> float:
    """How many weights a linked person has, on average."""
    return (scale.sites + 1) / 2 if layout.settings.insiders else 1


def _linking_bytes(layout: ViewLayout, scale: Scale, levels: float) -> float:
    """At every level, each site's padded list is permuted once for each column."""
    padded = max(1.2 * scale.persons, 1024 * scale.sites)
    return levels * padded * len(layout.axes) * BYTES_A_WEIGHT * _vectors(layout, scale)
