"""One site's answers to a fit's questions. Exact sums leave this file only with the site's share of the blur."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.models.basis import CELL_EDGES
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Counts, Moment, Persons, Question, Score
from fedanon.core.outputs.models.study import Regression
from fedanon.crypto.prg import Prg, derive
from fedanon.party.outputs.models.rows import Rows
from fedanon.party.outputs.models.scores import Stratum

# Between rounds, strata are kept while they hold no more than so many numbers together.
_MOST_KEPT = 2**25


class Answers:
    """`seed` is the site's secret for this fit. With the same rows and seed, a round has the same answer."""

    def __init__(self, rows: Rows, seed: bytes, protection: Protection) -> None:
        self._rows, self._seed, self._protection = rows, seed, protection
        self._strata: dict[Regression, Stratum] = {}

    def blurred(self, round_number: int, questions: list[Question]) -> list[int]:
        """The sums of all questions, in whole units. They are rounded after the blur, so rounding tells nothing."""
        assert len({one.label for one in questions}) == len(questions), "two sums of a round would share their noise"
        sums = []
        for question in questions:
            exact, share = self.exact(question)
            # Only totals that another site has falsified can make a sum no number. An error would tell of these rows.
            exact = np.nan_to_num(exact, posinf=0, neginf=0)
            sums.append(exact + share * (self.lasting(question) + self.fresh(question, round_number)))
        # Nothing is clamped: a site at the limit would drop out of the total, and its noise with it.
        return list(map(int, np.rint(np.concatenate(sums) * self._protection.units)))

    def lasting(self, question: Question) -> Floats:
        return normal(derive(self._seed, f"lasting {question.label}"), question.sums)

    def fresh(self, question: Question, round_number: int) -> Floats:
        return normal(derive(self._seed, f"round {round_number} {question.label}"), question.sums)

    def exact(self, question: Question) -> tuple[Floats, Floats]:
        """The sums in their bounds, and the standard deviation of this site's share of each draw."""
        protection, among_others = self._protection, math.sqrt(self._protection.sites - 1)
        if isinstance(question, Score):
            return self._stratum(question).sums(question), question.sizes / among_others
        sums, variances = self._described(question)
        # Sampling variances add up over the sites, so each site can see to its own part of that.
        least = protection.blur * question.widening / among_others
        return sums, np.maximum(least, protection.of_sampling_error * np.sqrt(variances))

    def _described(self, question: Question) -> Floats:
        """The sums, and their sampling variances at this site."""
        if isinstance(question, Persons):
            rows, one_group = self._rows, np.zeros(len(self._rows), np.intp)
            return _summed([rows.is_complete, ~rows.is_complete, rows.has_misfit, rows.has_clamped], one_group, 1)
        assert isinstance(question, Counts | Moment)
        (rows, group), groups = self._rows.grouped(question.among), len(question.among)
        if isinstance(question, Counts):
            everyone = np.ones(len(rows), np.bool_)
            parts = (np.logical_and.reduce([everyone, *map(rows.has, cell)]) for cell in question.cells)
            return _summed(parts, group, groups)
        distance = np.nan_to_num((rows.values(question.number) - question.centre) / question.reach)
        within = np.clip(distance, -1, 1)
        if question.figure == "cells":
            cell = np.searchsorted(CELL_EDGES[1:-1], within, "right")
            return _summed((cell == one for one in range(question.sums)), group, groups)
        figures = {"mean": np.positive, "distance": np.abs, "square": np.square}
        part = figures[question.figure](within) if question.figure in figures else distance != within
        return _summed([part], group, groups)

    def _stratum(self, question: Score) -> Stratum:
        if (stratum := self._strata.get(question.model)) is None or stratum.basis is not question.basis:
            stratum = Stratum(self._rows.complete, question.model, question.basis, self._protection)
            if stratum.terms.size + sum(kept.terms.size for kept in self._strata.values()) <= _MOST_KEPT:
                self._strata[question.model] = stratum
        return stratum


def _summed(parts: Iterable[NDArray[Any]], group: Ints, groups: int) -> Floats:
    """For each list of the rows' parts, and then by group: their sum, and its sampling variance."""
    rows, found = np.bincount(group, minlength=groups + 1)[:groups], []
    for part in parts:
        sums, squares = (np.bincount(group, own, groups + 1)[:groups] for own in (part, part * part))
        found.append([sums, np.maximum(squares - sums * sums / np.maximum(rows, 1), 0)])
    return np.concatenate(found, axis=1)


def normal(key: bytes, count: int) -> Floats:
    """Standard normal draws from a key's stream, by Box and Muller's method."""
    length, angle = ((Prg(key).array((2, count), np.uint64) >> np.uint64(11)) + 1) / 2**53
    draws: Floats = np.sqrt(-2 * np.log(length)) * np.cos(2 * np.pi * angle)
    return draws
