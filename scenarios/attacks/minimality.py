"""Reasoning backwards from the cuts.

The rule that picks cuts is public. If a cut with enough persons on both sides would have scored better than the one
made, or a class was left whole although it has such a cut, then that cut must have broken ℓ-diversity. The attacker
deals each class's values to its members at random, many times, and keeps the deals in which those cuts do break it.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.slots import pools
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.settings import ViewSettings
from fedanon.core.outputs.view.state.classes import Classes, Cuts
from fedanon.core.outputs.view.strata import comes_first
from fedanon.core.outputs.view.tree.gains import SCORE_BITS, jitter_bits, score_table
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import Rules
from fedanon.scenarios.attacks.reader import Codes, Reader, walk
from fedanon.scenarios.attacks.replay import Replay
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage

DEALS, FEWEST_DEALS = 4000, 100
LARGEST_NODE = 200  # in a larger one, a cut that breaks ℓ is too rare to sample

Sides = tuple[NDArray[np.int64], NDArray[np.int64]]


def attack(stage: Stage) -> Result:
    assert stage.release.view is not None
    tried = sorted({0, ViewSettings(k=2).randomness, stage.release.view.randomness, 1})
    stage = distinct_only(stage)
    return Result(
        f"The attacker knows the quasi-identifiers of all {len(stage.truth.supplier):,} persons, and how cuts are "
        f"picked. It finds cuts that can only have been passed over for breaking ℓ = {stage.ell}: those that lost to a "
        f"worse cut, and those of classes left whole. From them it revises each person's chances of each "
        f"{stage.secret}. Insiders and all other rules are off.",
        ("cuts that lost", "of whole classes", "chance doubled", "value found", "loss"),
        {f"randomness = {own:g}": score(stage.with_view(randomness=own)) for own in tried},
        f"A value is found when every sampled deal that fits the cuts, of {FEWEST_DEALS} or more, gives the true one. "
        "Jitter is a partial defence: it hides why a cut lost narrowly, but not why a class was left whole.",
    )


def distinct_only(stage: Stage) -> Stage:
    """The stage with no insiders, and no rule but k and distinct ℓ on the attacked column."""
    columns = {
        name: {key: value for key, value in own.items() if key not in Rules.model_fields}
        for name, own in stage.release.document["columns"].items()
        if own["role"] == "quasi" or name == stage.secret
    }
    return (
        stage.with_view(together=[])
        .with_tables(columns=columns)
        .with_view(**dict.fromkeys(Rules.model_fields) | {"l": stage.ell, "insiders": 0})
    )


def score(stage: Stage, view: Reader | None = None) -> tuple[Cell, ...]:
    """One row of the result, from this view of the stage, or else from a new one."""
    view = view or stage.joint()
    if view is None:
        return REFUSED
    known = {column.name: stage.truth.codes[column.name] for column in stage.release.quasi}
    beaten, uncut = telling_cuts(stage.release, view, known)
    classes, values = view.classes(known), stage.truth.codes[stage.secret]
    before = view.counts[view.cells(classes, values)] / view.sizes[classes]
    after = np.where(values == view.missing, 0, _chances(view, classes, [*uncut, *beaten], stage.ell, values))
    return len(beaten), len(uncut), Share.where(after >= 2 * before), Share.where(after == 1), view.loss


def telling_cuts(release: Release, view: Reader, known: Codes) -> tuple[list[Sides], list[Sides]]:
    """The sides of each cut that must be invalid: those that lost to a worse cut, and those of whole classes."""
    backwards = _Backwards(view, known)
    backwards.grown()
    return backwards.beaten[::-1], backwards.uncut


class _Backwards(Replay):
    """Grows the tree again from the published files, and looks at the cuts that were not made."""

    def __init__(self, view: Reader, known: Codes) -> None:
        super().__init__(view.published, sites=1)
        self.beaten, self.uncut = list[Sides](), list[Sides]()
        positions = {axis.name: axis.positions(known[axis.name]) for axis in self._layout.axes}
        self._members = {node: own for node, own in walk(view.published, positions) if len(own) <= LARGEST_NODE}
        self._positions = np.array(list(positions.values()))

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        winners = await super().winners(step, judge, classes, cuts)
        # Where the trustees pool values, they may reject a cut that is diverse after all.
        exact = classes.held[0].lengths <= (pools(self._layout.requirements[0], self._layout.settings.k) or np.inf)
        edges = np.searchsorted(cuts.class_of, np.arange(len(classes) + 1))
        for class_of in np.flatnonzero(exact & (classes.sizes <= LARGEST_NODE) & (np.diff(edges) > 0)):
            persons = self._members[self._published[classes.nodes[class_of]]]
            own = cuts.take(np.arange(edges[class_of], edges[class_of + 1]))
            (self.beaten if winners[class_of] else self.uncut).extend(
                self._passed_over(persons, own, winners[class_of])
            )
        return winners

    def _passed_over(self, persons: NDArray[np.int64], cuts: Cuts, winner: int) -> Iterator[Sides]:
        settings, positions = self._layout.settings, self._positions[:, persons][cuts.column]
        yes = (cuts.start[:, None] <= positions) & (positions < cuts.stop[:, None])
        counts = yes.sum(axis=1)
        telling = (counts >= settings.k) & (len(persons) - counts >= settings.k)
        if winner:
            heaviest, sizes = max(axis.weight for axis in self._layout.axes), np.array([len(persons)])
            table = score_table(0 * cuts.class_of, cuts.yes_drop, cuts.no_drop, sizes, settings.k, heaviest)
            scores = table.scores[(counts >= table.edges).sum(axis=0), np.arange(len(cuts))].astype(int)
            # A stratum comes before any gain and jitter.
            scores += comes_first(self._layout, cuts) << (SCORE_BITS + 1)
            telling &= scores >= scores[winner - 1] + 2 ** jitter_bits(settings.randomness)
        for side in np.unique(yes[telling], axis=0):
            yield persons[side], persons[~side]


def _chances(view: Reader, classes: Ints, cuts: list[Sides], ell: int, values: Ints) -> NDArray[np.float64]:
    """The chance that the attacker comes to give each person's entry in `values`. It is 0 where no cut tells."""
    order = np.argsort(classes, kind="stable")
    starts = np.cumsum(view.sizes) - view.sizes
    seat = np.argsort(order) - starts[classes]
    rows = np.repeat(view.cell_value, view.counts)

    @lru_cache(maxsize=256)
    def deals(group: int) -> NDArray[np.int64]:
        own = rows[starts[group] : starts[group] + view.sizes[group]]
        return np.random.default_rng(group).permuted(np.tile(own[:, None], DEALS), axis=0)

    def breaks(side: NDArray[np.int64]) -> NDArray[np.bool_]:
        dealt = np.array([deals(classes[person])[seat[person]] for person in side])
        dealt.sort(axis=0)
        return np.asarray(((np.diff(dealt, axis=0, prepend=-1) != 0) & (dealt != view.missing)).sum(axis=0) < ell)

    kept: dict[int, NDArray[np.bool_]] = {}
    for sides in cuts:
        # A side that holds a whole class is diverse in every deal.
        doubtful = [
            side for side in sides if (np.bincount(classes[side])[classes[side]] < view.sizes[classes[side]]).all()
        ]
        if doubtful:
            fits = np.any([breaks(side) for side in doubtful], axis=0)
            for group in np.unique(classes[np.concatenate(doubtful)]).tolist():
                if (both := fits & kept.get(group, True)).sum() >= FEWEST_DEALS:
                    kept[group] = both

    chances = np.zeros(len(classes))
    for group, fits in kept.items():
        members = order[starts[group] : starts[group] + view.sizes[group]]
        chances[members] = (deals(group)[:, fits] == values[members, None]).mean(axis=1)
    return chances
