"""A site in a run of models: its book of fits, its stored rows, and its answers from those."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

from fedanon.core.outputs.models.plan import in_words
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Question
from fedanon.core.outputs.models.run import Attempt, Wishes
from fedanon.core.outputs.models.study import Model, Regression, study_of
from fedanon.core.protocol.checkpoint import KEPT_DAYS
from fedanon.core.release.definitions import who_is_included
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.party.books.fits import Asked, Entry, Fits
from fedanon.party.outputs.models.answers import Answers
from fedanon.party.outputs.models.rows import Rows, arrays_of
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class SiteModels:
    def __init__(
        self, release: Release, table: Table, fits: Fits, wishes: Wishes, most: int, withdrawn: Withdrawn | None = None
    ) -> None:
        self._release, self._table, self._fits, self.wishes, self._most = release, table, fits, wishes, most
        self._withdrawn = _digest_of(withdrawn)
        self._fit = ""
        self._answers: Answers
        # Without those who withdrew, a round would differ from an opened one by just their rows. So the fit is given
        # up whenever the list has changed, which also keeps from the others whether it holds any of them.
        oldest = (datetime.now(UTC) - timedelta(KEPT_DAYS)).isoformat()
        stale = [one.id for one in self._begun() if one.withdrawn != self._withdrawn or one.time < oldest]
        fits.end(stale, "given up")

    def stopped(self, subject: str) -> str:
        return next((one.id for one in reversed(self._begun()) if one.subject == subject), "")

    def check(self, attempt: Attempt) -> None:
        self._fits.check(self._entry(attempt), self._most)

    def begin(self, attempt: Attempt, protection: Protection) -> None:
        seed, rows = self._fits.begin(self._entry(attempt), self._most, arrays_of(self._table))
        self._fit, self._answers = attempt.fit, Answers(Rows(study_of(self._release), rows), seed, protection)
        replaced = [one.id for one in self._begun() if one.subject == attempt.subject and one.id != attempt.fit]
        self._fits.end(replaced, "given up")

    def blurred(self, round_number: int, questions: list[Question], largest: int) -> list[int]:
        return self._answers.blurred(round_number, questions, largest)

    def stored(self, run: bytes) -> bytes | None:
        return self._fits.sent(run)

    def keep(self, run: bytes, payload: bytes) -> bytes:
        return self._fits.keep(run, payload)

    # The fit was counted when it began, and draws on no budget.
    pay = keep

    def balance(self) -> dict[str, float]:
        return {}

    def conclude(self) -> None:
        self._fits.end([self._fit], "done")

    def _begun(self) -> list[Entry]:
        return [entry for entry in self._fits.entries() if entry.state == "begun"]

    def _entry(self, attempt: Attempt) -> Entry:
        release = self._release
        models, cohort = list(map(asked_of, study_of(release).models)), cohort_of(release)
        return Entry(attempt.fit, attempt.subject, attempt.request, release.name, cohort, models, self._withdrawn)


def asked_of(model: Model) -> Asked:
    def sources(columns: list[Column]) -> list[str]:
        return list(dict.fromkeys(name for column in columns for name in column.sources))

    explains = [model.explains] if isinstance(model, Regression) else model.columns
    return Asked(in_words(model), sources(explains), sources(model.columns))


def cohort_of(release: Release) -> str:
    return next(iter(who_is_included(release)), "Everyone in the data set.")


def _digest_of(withdrawn: Withdrawn | None) -> str:
    ids = sorted(withdrawn.ids.cells.texts.to_pylist()) if withdrawn else []
    return hashlib.sha256(json.dumps(ids).encode()).hexdigest()
