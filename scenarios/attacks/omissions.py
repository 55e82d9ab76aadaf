"""The cuts that a view did not take though they had the persons, as a reader finds them by growing it again."""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import Classes, Cuts
from fedanon.core.outputs.view.strata import comes_first
from fedanon.core.outputs.view.tree.coins import SETBACK_BITS, has_coins, may_try_again, veto_bits
from fedanon.core.outputs.view.tree.gains import SCORE_BITS, jitter_bits, score_table
from fedanon.scenarios.attacks.reader import Reader, walk
from fedanon.scenarios.attacks.replay import Replay
from fedanon.scenarios.attacks.stage import Stage

LARGEST_NODE = 200  # in a larger one, a cut that breaks ℓ is too rare to sample
MOST_VALUES = 64


@dataclass(frozen=True)
class _Attempt:
    """The cuts of one attempt that tell something: all that had the persons or, beside a winner, the better ones."""

    yes: Mask  # as (cuts, persons)
    columns: Ints
    winning_column: int | None
    skipped: float  # the chance that a coin vetoed this attempt alone


@dataclass(frozen=True)
class Omission:
    """Those of one node. `veto` and `setback` are the chances of its coins."""

    persons: Ints
    attempts: list[_Attempt]
    is_whole: bool
    veto: float
    setback: float

    @property
    def yes(self) -> Mask:
        return np.vstack([attempt.yes for attempt in self.attempts])

    def likelihood(self, valid: Mask) -> Floats:
        """By deal, the chance that none of the cuts was taken, given which are valid as (cuts, deals)."""
        chance, ends = np.ones(valid.shape[1]), np.cumsum([len(attempt.yes) for attempt in self.attempts])
        for attempt, own in zip(self.attempts, np.split(valid, ends[:-1]), strict=True):
            if attempt.winning_column is None:
                chance *= np.where(own.any(axis=0), attempt.skipped, 1)
                continue
            for column in np.unique(attempt.columns):
                each_set_back = self.setback ** own[attempt.columns == column].sum(axis=0)
                all_at_once = 0 if column == attempt.winning_column else self.setback
                chance *= all_at_once + (1 - all_at_once) * each_set_back
        return self.veto + (1 - self.veto) * chance if self.is_whole else chance


def insiders_leave(stage: Stage) -> Mask:
    """As (groups, persons): everyone, and then each remainder that must meet the requirements too."""
    truth = stage.truth
    remainders = [*(truth.supplier != site for site in range(len(truth.held_by))), *~truth.held_by]
    groups = [np.ones(len(truth.supplier), bool), *remainders * settings_of(stage.release).insiders]
    return np.array(list({group.tobytes(): group for group in groups}.values()))


def omissions_in(stage: Stage, view: Reader) -> list[Omission]:
    """Those of the smallest nodes first, which tell the most."""
    backwards = _Backwards(stage, view)
    backwards.grown()
    return sorted((one for one in backwards.found.values() if len(one.yes)), key=lambda one: len(one.persons))


class _Backwards(Replay):
    def __init__(self, stage: Stage, view: Reader) -> None:
        super().__init__(view.published, len(stage.tables))
        self.found: dict[int, Omission] = {}
        positions, self._groups = view.positions(stage.truth.codes), insiders_leave(stage)
        self._members = {node: own for node, own in walk(view.published, positions) if len(own) <= LARGEST_NODE}
        self._positions = np.array([positions[axis.name] for axis in self._layout.axes])

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        winners, layout = await super().winners(step, judge, classes, cuts), self._layout
        # Where the trustees pool values, they may reject a cut that is diverse after all.
        exact = classes.held[0].lengths <= min(judge.slots[0].width, MOST_VALUES - 1)
        edges = np.searchsorted(cuts.class_of, np.arange(len(classes) + 1))
        veto, setback = (
            0.5 ** veto_bits(classes.sizes, layout.settings.k) * has_coins(layout),
            0.5**SETBACK_BITS * has_coins(layout),
        )
        skipped = veto * may_try_again(layout, classes, cuts)
        for own in np.flatnonzero(exact & (classes.sizes <= LARGEST_NODE) & (np.diff(edges) > 0)):
            node = int(self._published[classes.nodes[own]])
            omission = Omission(self._members[node], [], "class" in self._tree.nodes[node], veto[own], setback)
            offered = cuts.take(np.arange(edges[own], edges[own + 1]))
            attempt = self._attempt(omission.persons, offered, winners[own], skipped[own])
            self.found.setdefault(node, omission).attempts.append(attempt)
        return winners

    def _attempt(self, persons: Ints, cuts: Cuts, winner: int, skipped: float) -> _Attempt:
        settings, positions = self._layout.settings, self._positions[:, persons][cuts.column]
        yes, groups = (cuts.start[:, None] <= positions) & (positions < cuts.stop[:, None]), self._groups[:, persons]
        sizes = np.stack([yes, ~yes]).astype(np.int64) @ groups.T
        telling = ((sizes >= settings.k) | (sizes == 0)).all(axis=(0, 2)) & (sizes[..., 0] > 0).all(axis=0)
        if winner:
            heaviest = max(axis.weight for axis in self._layout.axes)
            table = score_table(
                0 * cuts.class_of, cuts.yes_drop, cuts.no_drop, np.array([len(persons)]), settings.k, heaviest
            )
            scores = table.scores[(sizes[0, :, 0] >= table.edges).sum(axis=0), np.arange(len(cuts))].astype(int)
            scores += comes_first(self._layout, cuts) << (SCORE_BITS + 1)
            telling &= scores >= scores[winner - 1] + 2 ** jitter_bits(settings.randomness)
        return _Attempt(yes[telling], cuts.column[telling], int(cuts.column[winner - 1]) if winner else None, skipped)
