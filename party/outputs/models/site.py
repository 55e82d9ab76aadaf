"""A site in a run of models: its book of fits, its stored rows, and its answers from those."""

import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.models.plan import in_words
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Question
from fedanon.core.outputs.models.run import Attempt, Wishes
from fedanon.core.outputs.models.study import Regression, counts_persons, study_of
from fedanon.core.page.wording import listed
from fedanon.core.protocol.checkpoint import KEPT_DAYS
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.core.release.definitions import who_is_included
from fedanon.core.spec.coarsening import OWN_KEYS
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.party.books.fits import Asked, Entry, Fits
from fedanon.party.outputs.base import TableRows
from fedanon.party.outputs.models import linking
from fedanon.party.outputs.models.answers import Answers
from fedanon.party.outputs.models.rows import Rows, arrays_of
from fedanon.party.outputs.view.held import counting_origin
from fedanon.party.outputs.view.tokens import confirming_tokens
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class SiteModels:
    def __init__(
        self, release: Release, table: Table, fits: Fits, wishes: Wishes, most: int, withdrawn: Withdrawn | None = None
    ) -> None:
        self._release, self._table, self._fits, self.wishes, self._most = release, table, fits, wishes, most
        self._withdrawn = _digest_of(withdrawn)
        self._fit, self._seed, self._stored = "", b"", dict[str, Any]()
        self._rows: Rows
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
        today = arrays_of(self._table) | (linking.hashes_of(self._everyone) if counts_persons(self._release) else {})
        self._seed, self._stored = self._fits.begin(self._entry(attempt), self._most, today)
        self._rows = Rows(study_of(self._release), {n: own for n, own in self._stored.items() if n != linking.PERSONS})
        self._fit, self._answers = attempt.fit, Answers(self._rows, self._seed, protection)
        replaced = [one.id for one in self._begun() if one.subject == attempt.subject and one.id != attempt.fit]
        self._fits.end(replaced, "given up")

    def blurred(self, round_number: int, questions: list[Question]) -> list[int]:
        self._require_rows()
        return self._answers.blurred(round_number, questions)

    @property
    def rows(self) -> TableRows:
        self._require_rows()
        return linking.rows_of(self._stored, self._rows.is_complete)

    def tokens(self, key: bytes) -> Tokens:
        self._require_rows()
        return linking.tokens_of(self._stored, key)

    @property
    def numbering(self) -> str:
        assert self._everyone.ids is not None
        return counting_origin(np.sort(self._everyone.ids))

    def confirming_tokens(self, key: bytes) -> NDArray[Any]:
        assert self._everyone.marks is not None
        return confirming_tokens(key, linking.hashes_of(self._everyone)[linking.PERSONS], self._everyone.marks)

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

    @cached_property
    def _everyone(self) -> Table:
        return with_others(self._table, [])

    def _require_rows(self) -> None:
        """A finished fit can send again what it sent, and nothing else."""
        if not self._seed:
            raise RefusedError("this fit is over, and its rows are erased. Launch the release again, as a new fit.")

    def _begun(self) -> list[Entry]:
        return [entry for entry in self._fits.entries() if entry.state == "begun"]

    def _entry(self, attempt: Attempt) -> Entry:
        release = self._release
        models, cohort = asked_in(release), _who(release, attempt.sites)
        return Entry(attempt.fit, attempt.subject, attempt.request, release.name, cohort, models, self._withdrawn)


def asked_in(release: Release) -> list[Asked]:
    def sources(columns: list[Column]) -> list[str]:
        # A launcher names a set of events, so it goes by its table.
        sets = [release.timeline.sets[column.events].table for column in columns if column.events]
        return list(dict.fromkeys([*(name for column in columns for name in column.sources), *sets]))

    models, defined = study_of(release).models, _definitions(release)
    explained = [[one.explains] if isinstance(one, Regression) else one.columns for one in models]
    return [
        Asked(in_words(one), sources(own), sources(one.columns), defined)
        for one, own in zip(models, explained, strict=True)
    ]


def _definitions(release: Release) -> dict[str, str]:
    """A digest of each, by name. Two fits that read alike can differ there by one person."""
    document = release.document
    tables = {f"[{key}]": document.get(key) for key in ("person", "index")}
    tables |= {f"[events.{name}]": table for name, table in document.get("events", {}).items()}
    for name, table in document.get("columns", {}).items():
        tables[name] = {key: value for key, value in table.items() if key not in OWN_KEYS}
    texts = {name: json.dumps(table, sort_keys=True) for name, table in tables.items()}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:32] for name, text in texts.items()}


def _who(release: Release, sites: Sequence[str]) -> str:
    """All that sets a fit's persons apart from another's."""
    needed = dict.fromkeys(column.name for model in study_of(release).regressions for column in model.columns)
    # The index's sentence, and that of the conditions.
    cohort = who_is_included(release)[: bool(release.timeline.index) + bool(release.conditions)]
    sentences = [f"At {listed(sites)}.", *(cohort or ["No cohort."])]
    return " ".join(sentences + [f"Its regressions left out whoever lacked {listed(needed, 'or')}."] * bool(needed))


def _digest_of(withdrawn: Withdrawn | None) -> str:
    ids = sorted(withdrawn.ids.cells.texts.to_pylist()) if withdrawn else []
    return hashlib.sha256(json.dumps(ids).encode()).hexdigest()
