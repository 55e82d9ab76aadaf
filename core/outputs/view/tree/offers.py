"""Which classes are offered cuts, which cuts, and how many at once. All of it follows from public state."""

from collections.abc import Sequence

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.opening.slots import pools
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.strata import comes_first
from fedanon.core.outputs.view.tree.candidates import (
    NODES,
    THRESHOLDS,
    breadths,
    candidate_cuts,
    has_finer_cuts,
    label_width,
)
from fedanon.core.outputs.view.tree.long_lists import with_long_lists

# The cells of one batch's histogram, and the fewest that a bin counts as. Both bound a member's memory.
BATCH_CELLS, _LEAST_PER_BIN = 2**26, 32
_FEWEST_CUTS = 16
# Closures take several rounds and change little from one level to the next, so they are opened once in so many.
_CLOSURE_LEVELS = 3
# A level is not worth its rounds once its classes hold under one part in _TAIL of the view's loss.
_TAIL = 100
_UNITS = 2**24  # of loss, in a whole column


class Offers:
    """Those of a view that is grown from nothing. A follow-up's columns are offered only the published cuts."""

    def __init__(self, layout: ViewLayout, sites: int) -> None:
        self.layout, self._sites = layout, sites

    def published_sizes(self, classes: Classes) -> Ints | None:
        """By class, its size if an earlier view has published that. The rows are then never counted."""
        return None

    def goes_on(self, classes: Classes, final: Sequence[Classes]) -> Mask:
        """By class of a new level, whether it is offered cuts. The others join the `final` ones."""
        can_split, losses = classes.sizes >= 2 * self.layout.settings.k, self._losses(classes)
        settled = sum(int(self._losses(batch).sum()) for batch in final)
        return can_split & (int(losses[can_split].sum()) * _TAIL >= settled + int(losses.sum()))

    def candidates(self, tree: CutTree, classes: Classes) -> Cuts:
        """The cuts to offer, in the order of the classes."""
        cuts = with_long_lists(self.layout, tree, classes, candidate_cuts(self.layout, classes))
        # A class cannot be divided among batches, so one with very many sensitive values must do with fewer cuts.
        return self._thinned(cuts, np.maximum(BATCH_CELLS // self.cells_per_bin(classes), _FEWEST_CUTS))

    def tries_again(self, classes: Classes) -> Mask:
        """By class that has just answered "none", whether it gets other candidates at the next level."""
        return has_finer_cuts(self.layout, classes)

    def opens_ends(self, classes: Classes) -> bool:
        """Whether these new classes have their closures opened now. A final class has in the end."""
        return int(classes.levels.min()) % _CLOSURE_LEVELS == 0 or self._any_wide(classes)

    def costs(self, classes: Classes) -> Ints:
        """By class, roughly the cells that it adds to a histogram."""
        return breadths(self.layout, classes) * self.cells_per_bin(classes)

    def cells_per_bin(self, classes: Classes) -> Ints:
        """By class, roughly the cells that each of its bins adds to a histogram, as wide as its widest class."""
        groups = 1 + self._sites * self.layout.settings.insiders
        slots = np.zeros(len(classes), np.int64)
        by_size = np.argsort(classes.sizes, kind="stable")
        for held, rules in zip(classes.held, self.layout.requirements, strict=True):
            pooled = pools(rules, self.layout.settings.k)
            needed = np.minimum(held.lengths, pooled) if pooled else held.lengths
            # A class shares its batch with smaller ones, any of which may be wider.
            widest = np.maximum.accumulate(needed[by_size])
            # A value with a slot of its own also takes wider shares.
            slots[by_size] += (widest + 1) * (1 if pooled else 4)
        return np.maximum(slots * groups, _LEAST_PER_BIN)

    def _losses(self, classes: Classes) -> Ints:
        """By class, its persons times the weighted widths of its regions. Integers add up alike on every platform."""
        heaviest, total = max(axis.weight for axis in self.layout.axes), np.zeros(len(classes), np.int64)
        for axis, region in zip(self.layout.axes, classes.regions, strict=True):
            width = label_width(self.layout, axis, *region.hull, np.maximum(region.count, 1))
            total += (width * (axis.weight / heaviest * _UNITS)).astype(np.int64)
        return total * classes.sizes

    def _thinned(self, cuts: Cuts, most: Ints) -> Cuts:
        """Of each class's candidates, about so many at even distances if it has more. Those that come first stay."""
        counts = np.bincount(cuts.class_of, minlength=len(most))
        if (counts <= most).all():
            return cuts
        class_of, place = unroll(counts)
        return cuts.take((place * most[class_of] % counts[class_of] < most[class_of]) | comes_first(self.layout, cuts))

    def _any_wide(self, classes: Classes) -> bool:
        """Whether a region has more cuts than two attempts can offer, so that a loose one could hide the valid ones."""
        for axis, region in zip(self.layout.axes, classes.regions, strict=True):
            if isinstance(axis, NumberAxis):
                if region.count.max() > THRESHOLDS**2:
                    return True
            elif len(axis.level) > NODES and region.count.max() > 2:
                return True
        return False
