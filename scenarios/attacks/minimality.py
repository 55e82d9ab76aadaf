"""Reasoning backwards from the cuts.

The rule that picks cuts is public. If a cut with enough persons on both sides would have scored better than the one
made, or a class was left whole although it has such a cut, then that cut broke ℓ-diversity, or a coin fell. The
attacker deals each class's values to its members at random, many times, and weighs each deal by how well it fits.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.view import Rules
from fedanon.scenarios.attacks.omissions import Omission, insiders_leave, omissions_in
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage

DEALS, FEWEST_DEALS = 2000, 100
SURE = 0.99


def attack(stage: Stage) -> Result:
    tried = sorted({0, settings_of(stage.release).randomness, 1})
    stage = distinct_only(stage)
    return Result(
        f"The attacker knows the quasi-identifiers and sites of all {len(stage.truth.supplier):,} persons, and how "
        f"cuts are picked. It finds cuts that were passed over though they had the persons, and so may have broken "
        f"ℓ = {stage.ell}. From them it revises each person's chances of each {stage.secret}. All other rules are off.",
        ("cuts passed over", "valid after all", "value found", f"{SURE:.0%} sure", "sure but wrong", "loss"),
        {f"randomness = {own:g}": score(stage.with_view(randomness=own)) for own in tried},
        "A value is found when no sampled deal that could explain the cuts gives another. Only what the cuts add to "
        "the published counts is counted. Secret coins pass over valid cuts too, so they leave the attacker a guess.",
    )


def distinct_only(stage: Stage) -> Stage:
    """The stage with no rule but k and distinct ℓ on the attacked column."""
    columns = {
        name: {key: value for key, value in own.items() if key not in Rules.model_fields}
        for name, own in stage.release.document["columns"].items()
        if own["role"] == "quasi" or name == stage.secret
    }
    return (
        stage.with_view(together=[])
        .with_tables(columns=columns)
        .with_view(**dict.fromkeys(Rules.model_fields) | {"l": stage.ell})
    )


def score(stage: Stage, view: Reader | None = None) -> tuple[Cell, ...]:
    """One row of the result, from this view of the stage, or else from a new one."""
    view = view or stage.joint()
    if view is None:
        return REFUSED
    omissions, values = omissions_in(stage, view), stage.truth.codes[stage.secret]
    deals = _Deals(stage, view)
    valid = sum(int(deals.are_valid(one, values[one.persons, None]).sum()) for one in omissions)
    found, sure, wrong = np.zeros((3, len(values)), bool)
    for members, before, after, held in deals.doubts(omissions):
        is_true, is_known = held[:, None] == values[members], (held != view.missing)[:, None]
        is_sure = (after <= 1 - SURE) & (before > 1 - SURE) & is_known
        found[members] = ((after == 0) & (before > 0) & is_known & is_true).any(axis=0)
        sure[members], wrong[members] = (is_sure & is_true).any(axis=0), (is_sure & ~is_true).any(axis=0)
    return (
        sum(len(one.yes) for one in omissions),
        valid,
        Share.where(found),
        Share.where(sure),
        int(wrong.sum()),
        view.loss,
    )


class _Deals:
    """Random ways in which each class's published values could belong to its members."""

    def __init__(self, stage: Stage, view: Reader) -> None:
        self._view, self._ell, self._groups = view, stage.ell, insiders_leave(stage)
        self._classes = view.classes(stage.truth.codes)
        self._members = np.split(np.argsort(self._classes, kind="stable"), np.cumsum(view.sizes)[:-1])
        self._rows = np.split(np.repeat(view.cell_value, view.counts), np.cumsum(view.sizes)[:-1])
        self._of_class: Callable[[int], tuple[Ints, Mask]] = lru_cache(maxsize=256)(self._deal)

    def are_valid(self, omission: Omission, dealt: Ints) -> Mask:
        """As (cuts, deals), from the node's values as (persons, deals)."""
        bits, groups = self._as_bits(dealt), self._groups[:, omission.persons]
        return np.array([self._diverse(bits, np.vstack([groups & yes, groups & ~yes])) for yes in omission.yes])

    def doubts(self, omissions: Sequence[Omission]) -> list[tuple[Ints, Floats, Floats, Ints]]:
        """For each class that a cut tells of: its members, the doubt of each value before and after, and the values."""
        weights: dict[int, Floats] = {}
        for omission in omissions:
            classes = np.unique(self._classes[omission.persons]).tolist()
            order = np.argsort(np.concatenate([self._members[number] for number in classes]))
            dealt = np.vstack([self._of_class(number)[0] for number in classes])[order]
            likelihood = omission.likelihood(self.are_valid(omission, dealt))
            for number in classes:
                both = weights.get(number, self._of_class(number)[1]) * likelihood
                # Evidence that leaves too few deals to judge by is left out.
                if both.any() and both.sum() ** 2 >= FEWEST_DEALS * (both**2).sum():
                    weights[number] = both / both.max()
        found: list[tuple[Ints, Floats, Floats, Ints]] = []
        for number, weight in weights.items():
            (dealt, fits), held = self._of_class(number), np.unique(self._rows[number])
            lacks = dealt != held[:, None, None]
            found.append((self._members[number], lacks @ (fits / fits.sum()), lacks @ (weight / weight.sum()), held))
        return found

    def _deal(self, number: int) -> tuple[Ints, Mask]:
        """As (members, deals). Also whether each deal keeps the view's promise, as it must."""
        dealt = np.random.default_rng(number).permuted(np.tile(self._rows[number][:, None], 4 * DEALS), axis=0)
        fits = self._diverse(self._as_bits(dealt), self._groups[:, self._members[number]])
        best = np.argsort(~fits, kind="stable")[:DEALS]
        return dealt[:, best], fits[best]

    def _as_bits(self, dealt: Ints) -> Ints:
        """A bit for each known value. Every deal has the same values, and a node that tells anything has few."""
        place = np.searchsorted(np.unique(dealt[:, 0]), dealt).astype(np.uint64)
        bits: Ints = (dealt != self._view.missing).astype(np.uint64) << place
        return bits.astype(np.min_scalar_type(bits.max()))

    def _diverse(self, bits: Ints, groups: Mask) -> Mask:
        """By deal, whether each of the groups is empty or has ℓ values."""
        held = [np.bitwise_or.reduce(bits[group]) for group in groups if group.any()]
        return np.asarray((np.bitwise_count(held) >= self._ell).all(axis=0))
