"""A view grown by the algorithm's own code, from answers worked out in the clear. It compares losses quickly."""

import asyncio

import numpy as np

from fedanon.core.outputs.view.files.read import View, read_view
from fedanon.core.outputs.view.files.write import write_view
from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.outputs.view.opening.grids import Bins, Histogram, prefix_sums
from fedanon.core.outputs.view.opening.opener import NO_CUT, Opener
from fedanon.core.outputs.view.requirements import Counts
from fedanon.core.outputs.view.state.classes import MARK, ViewLayout
from fedanon.core.outputs.view.strata import comes_first
from fedanon.core.outputs.view.tree import coins
from fedanon.core.outputs.view.tree.coins import has_coins, veto_bits
from fedanon.core.outputs.view.tree.gains import SCORE_BITS, jitter_bits, score_table
from fedanon.core.outputs.view.tree.grow import Growth
from fedanon.core.outputs.view.tree.shortlist import hands_of
from fedanon.core.spec.release import Release
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.table import Table


class Clear(Opener):
    """It takes the root and a layer to be valid. `levels` and `candidates` count the work."""

    def __init__(self, layout: ViewLayout, tables: list[Table], seed: int) -> None:
        self._layout, self._key = layout, np.random.default_rng(seed).bytes(32)
        self.rows = [SiteRows(table, self._key) for table in tables]
        self.files: dict[str, bytes] = {}
        self.sites, self.levels, self.candidates = len(tables), 0, 0

    async def feasible(self, step, judge, root):
        return True

    def mark(self, persons):
        for rows in self.rows:
            rows.mark(persons)

    async def agrees(self, step, grid, counts):
        raise NotImplementedError("nothing is resumed")

    async def has_layer(self, step, judge, root):
        return any(rows._table.codes[MARK].any() for rows in self.rows)

    async def winners(self, step, judge, classes, cuts):
        layout, k = self._layout, self._layout.settings.k
        self.candidates += len(cuts)
        (valid, is_large), yes = np.ones((2, len(cuts)), bool), np.zeros(len(cuts), np.int64)
        for column, axis in enumerate(layout.axes):
            if len(own := np.flatnonzero(cuts.column == column)):
                class_of = cuts.class_of[own]
                bins = Bins(axis, class_of, cuts.start[own], cuts.stop[own], 0, axis.size + 1)
                sizes = self._sides(classes, bins, bins.slab)[0]
                passes = sizes >= k
                is_large[own] = passes[:2].all(axis=0) & (passes | (sizes == 0)).all(axis=0)
                for slots, rules, overall in zip(judge.slots, layout.requirements, judge.overall, strict=True):
                    values = self._sides(classes, bins, slots.across(bins.slab))[: slots.width]
                    counts = Counts(values, judge.bound, slots.codes[:, class_of], overall)
                    passes &= np.all([rule.shown(counts) for rule in rules], axis=0)
                passes[2:] |= sizes[2:] == 0
                valid[own], yes[own] = passes.all(axis=0), sizes[0]
        heaviest = max(axis.weight for axis in layout.axes)
        table = score_table(cuts.class_of, cuts.yes_drop, cuts.no_drop, classes.sizes, k, heaviest)
        bids = table.scores[(yes >= table.edges).sum(axis=0), np.arange(len(cuts))].astype(np.int64)
        paths = classes.paths[cuts.class_of]
        bids += self._drawn("jitter", paths, cuts.fingerprints, jitter_bits(layout.settings.randomness))
        bids += comes_first(layout, cuts) << SCORE_BITS
        if has_coins(layout):
            for_column, own = (
                self._drawn(name, paths, tags, coins.SETBACK_BITS) > 0
                for name, tags in (("column", cuts.column), ("cut", cuts.fingerprints))
            )
            bids += (for_column & own) << SCORE_BITS + 1
            bits = veto_bits(classes.sizes, k)
            of_class, of_attempt = (
                self._drawn("veto", classes.paths, tags, bits) == 0 for tags in (0 * bits, 1 + classes.attempts)
            )
            valid &= ~(of_class | of_attempt & coins.may_try_again(layout, classes, cuts))[cuts.class_of]
        if (hands := hands_of(layout, cuts)) is not None:
            valid &= np.isin(np.arange(len(cuts)), _best(bids, is_large, hands))
        best, winners = _best(bids, valid, cuts.class_of), np.full(len(classes), NO_CUT)
        winners[cuts.class_of[best]] = best - cuts.first_of_class(len(classes))[cuts.class_of[best]] + 1
        return winners

    def _drawn(self, purpose, paths, tags, bits):
        """As in a run it follows from the class and the cut."""
        return Draws([self._key]).of(purpose).shares(paths, tags)[0].astype(np.int64) % (np.int64(1) << bits)

    def _sides(self, classes, bins, slab):
        """As (slots, groups, cuts): yes and no of everyone, then of what each insider is left with."""
        by_site = np.stack([rows.histogram(Histogram(classes.nodes, [slab])) for rows in self.rows])
        everyone = by_site.sum(axis=0, keepdims=True)
        groups = np.vstack([everyone, everyone - by_site]) if self._layout.settings.insiders else everyone
        sums = prefix_sums(groups.astype(np.int32).reshape(len(groups), -1, bins.slab.cells).swapaxes(0, 1))
        start, stop, class_start, class_stop = (sums.take(edge, axis=-1) for edge in bins.edges)
        sides = np.stack([stop - start, class_stop - class_start - (stop - start)], axis=2)
        return sides.reshape(len(sums), 2 * len(groups), -1)

    async def answer(self, step, questions):
        values = questions.forms(sum(rows.histogram(questions.grid) for rows in self.rows))
        values[questions.counted :] = values[questions.counted :] == 0
        return values

    async def rounded(self, step, rounding):
        raise NotImplementedError("set means = false")

    def follow(self, splits):
        for rows in self.rows:
            rows.follow(self._layout, splits)

    def progress(self, text):
        self.levels += 1


def _best(bids, wanted, groups):
    """Of each group that has wanted cuts, the first with the highest bid."""
    order = np.flatnonzero(wanted)[np.lexsort((-bids[wanted], groups[wanted]))]
    return order[np.unique(groups[order], return_index=True)[1]]


def grown(release: Release, tables: list[Table], seed: int = 0) -> tuple[View, Clear]:
    """The view of these sites' tables, and the opener, which has its files and knows each row's class."""
    layout = ViewLayout.of(release)
    opener = Clear(layout, tables, seed)
    partition = asyncio.run(Growth(layout, opener).grow())
    for rows in opener.rows:
        rows.finish(partition.classes.nodes)
    opener.files = write_view(layout, partition)
    return read_view(release, opener.files), opener
