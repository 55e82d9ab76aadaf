"""The root, then the cut on a large site's mark, then level after level much as in algorithm 1."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import batches
from fedanon.core.outputs.view.opening.opener import Opener
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.settings import may_have_layer
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import LAYER, Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition, overall_counts
from fedanon.core.outputs.view.v1.candidates import NODES, THRESHOLDS, breadths, has_finer_cuts, label_width
from fedanon.core.outputs.view.v1.closure import closure
from fedanon.core.outputs.view.v1.contents import joined, open_contents
from fedanon.core.outputs.view.v1.grow import Growth, batch_step, cells_per_bin
from fedanon.core.outputs.view.v1.states import open_states
from fedanon.core.outputs.view.v2.candidates import DENSITY, candidate_cuts, thinned

# Closures take several rounds and change little from one level to the next, so they are opened once in so many.
_CLOSURE_LEVELS = 3
# A level is not worth its rounds once its classes hold under one part in _TAIL of the view's loss.
_TAIL = 100
_UNITS = 2**24  # of loss, in a whole column
# The cells of one batch's histogram, and the persons whose contents are opened at once. Both bound the memory.
_CELLS, _PERSONS = 2**26, 2**18
_FEWEST_CUTS = 16


class LayerOpener(Opener):
    """An opener that also answers the one question that algorithm 2 adds."""

    @abstractmethod
    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        """Have the sites mark their rows. Is the cut between the marked and the rest valid?

        Where no site is large, nobody is marked and the cut fails like any other.
        """


async def grow(layout: ViewLayout, opener: LayerOpener) -> Partition:
    """Set a large site's layer apart if there is one, and split the classes level after level."""
    growth = SecondGrowth(layout, opener)
    classes = await growth.root()
    if may_have_layer(layout.release):
        judge = Judge.of(layout, classes, overall_counts(layout, classes))
        if await opener.has_layer("layer", judge, classes):
            splits, layers = growth.tree.split(layout, classes, _cut_on_mark())
            opener.follow(splits)
            classes = await growth.with_states("layer state", layers, counted=1)
    return await growth.from_classes(classes)


class SecondGrowth(Growth):
    """Where algorithm 2 departs from algorithm 1: it offers other cuts, takes fewer rounds, and bounds its memory."""

    def __init__(self, layout: ViewLayout, opener: Opener) -> None:
        super().__init__(layout, opener)
        self._loose: list[Ints] = [np.zeros(0, np.int64)]  # the nodes whose closures were not opened

    def goes_on(self, classes: Classes, final: list[Classes]) -> Mask:
        can_split, losses = super().goes_on(classes, final), self._losses(classes)
        settled = sum(int(self._losses(batch).sum()) for batch in final)
        is_worth_it = int(losses[can_split].sum()) * _TAIL >= settled + int(losses.sum())
        return can_split & is_worth_it

    def _losses(self, classes: Classes) -> Ints:
        """By class, its persons times the weighted widths of its regions. Integers add up alike on every platform."""
        heaviest, total = max(axis.weight for axis in self.layout.axes), np.zeros(len(classes), np.int64)
        for axis, region in zip(self.layout.axes, classes.regions, strict=True):
            width = label_width(self.layout, axis, *region.hull, np.maximum(region.count, 1))
            total += (width * (axis.weight / heaviest * _UNITS)).astype(np.int64)
        return total * classes.sizes

    def candidates(self, classes: Classes) -> Cuts:
        # A class cannot be divided among batches, so one with very many sensitive values must do with fewer cuts.
        room = self.batch_cells() // cells_per_bin(self.layout, classes, self.opener.sites)
        return thinned(self.layout, candidate_cuts(self.layout, self.tree, classes), np.maximum(room, _FEWEST_CUTS))

    def tries_again(self, classes: Classes) -> Mask:
        return has_finer_cuts(self.layout, classes, DENSITY)

    def batch_cells(self) -> int:
        return _CELLS

    def costs(self, classes: Classes) -> Ints:
        return breadths(self.layout, classes, DENSITY) * cells_per_bin(self.layout, classes, self.opener.sites)

    async def with_states(self, step: str, classes: Classes, counted: int) -> Classes:
        if self.level % _CLOSURE_LEVELS == 0 or self.layout.settings.bounds == "cuts" or self._any_wide(classes):
            return await super().with_states(step, classes, counted)
        self._loose.append(classes.nodes)
        # With these bounds no closure is asked for.
        counts_alone = replace(self.layout, settings=self.layout.settings.model_copy(update={"bounds": "cuts"}))
        return await open_states(self.opener, step, counts_alone, classes, counted)

    def _any_wide(self, classes: Classes) -> bool:
        """Whether a region has more cuts than two attempts can offer, so that a loose one could hide the valid ones."""
        for axis, region in zip(self.layout.axes, classes.regions, strict=True):
            if isinstance(axis, NumberAxis):
                if region.count.max() > THRESHOLDS**2:
                    return True
            elif len(axis.level) > NODES and region.count.max() > 2:
                return True
        return False

    async def finish(self, leaves: Classes) -> Partition:
        is_loose = np.isin(leaves.nodes, np.concatenate(self._loose))
        tight, contents = [], []
        for number, part in enumerate(batches(leaves.sizes, _PERSONS), 1):
            batch = leaves.take(np.arange(part.start, part.stop))
            tight.append(await self._tightened(batch_step("closures", number), batch, is_loose[part]))
            contents.append(await open_contents(self.opener, self.layout, tight[-1], batch_step("contents", number)))
        return Partition(self.tree, Classes.join(tight), joined(contents, [len(batch) for batch in tight]))

    async def _tightened(self, step: str, classes: Classes, is_loose: Mask) -> Classes:
        """The classes, in the same order, with the closures of the loose ones opened."""
        if not is_loose.any():
            return classes
        loose = classes.take(is_loose)
        columns, bound = zip(self.layout.axes, loose.regions, strict=True), int(loose.sizes.max())
        found = await self.opener.inquire(step, loose.nodes, [closure(axis, region, bound) for axis, region in columns])
        loose_last = Classes.join([classes.take(~is_loose), replace(loose, regions=tuple(found))])
        return loose_last.take(np.argsort(np.argsort(is_loose, kind="stable")))


def _cut_on_mark() -> Cuts:
    """Is the mark 1? It narrows no label."""
    zero, no_drop = np.zeros(1, np.int64), np.zeros(1)
    return Cuts(zero, column=zero + LAYER, level=zero, start=zero + 1, stop=zero + 2, yes_drop=no_drop, no_drop=no_drop)
