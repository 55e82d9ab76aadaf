"""A release: what the sites approve. It is written as TOML, and travels as JSON with its hierarchies inside."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from fedanon.core.spec.cohort import Cohort
from fedanon.core.spec.column import Column, Name
from fedanon.core.spec.match import Match
from fedanon.core.spec.model import Strict
from fedanon.core.spec.statistics import StatisticsSettings
from fedanon.core.spec.study import Study
from fedanon.core.spec.synthetic import SyntheticSettings
from fedanon.core.spec.view import ViewSettings


class Person(Strict):
    id: Name
    scope: Literal["federation", "site", "matched"]
    keep: Literal["first", "last"] = "first"
    order_by: Name | None = None
    confirm: list[Name] = Field(default=[], max_length=8)  # columns that a person has everywhere
    match: Match | None = None

    @property
    def compared(self) -> list[str]:
        """The columns beside the id by which sites compare persons."""
        return [*self.confirm, *(self.match.columns.values() if self.match else ())]


@dataclass(frozen=True, eq=False)
class Release:
    name: str
    purpose: str
    person: Person | None
    columns: dict[str, Column] = field(repr=False)
    view: ViewSettings | None
    statistics: StatisticsSettings | None
    document: dict[str, Any] = field(repr=False)  # the keys that the file set, and the defaults
    canonical: bytes = field(repr=False)
    cohort: Cohort = field(default=(), repr=False)
    synthetic: SyntheticSettings | None = None

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.canonical).digest()

    @cached_property
    def study(self) -> Study:
        return Study.model_validate(self.document.get("study", {}))

    @property
    def linked(self) -> bool:
        """Whether a person is recognised at every site, by one id or by match keys."""
        return self.person is not None and self.person.scope != "site"

    @property
    def match(self) -> Match | None:
        """The fields that link persons, where no id does."""
        return self.person.match if self.person else None

    @cached_property
    def quasi(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns.values() if column.role == "quasi")

    @cached_property
    def sensitive(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns.values() if column.role == "sensitive")
