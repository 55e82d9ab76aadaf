"""A release: what the sites approve. It is written as TOML, and travels as JSON with its hierarchies inside."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from fedanon.core.spec.cohort import Cohort
from fedanon.core.spec.column import Column, Name
from fedanon.core.spec.model import Strict
from fedanon.core.spec.statistics import StatisticsSettings
from fedanon.core.spec.study import Study
from fedanon.core.spec.synthetic import SyntheticSettings
from fedanon.core.spec.view import ViewSettings


class Person(Strict):
    id: Name
    scope: Literal["federation", "site"]
    keep: Literal["first", "last"] = "first"
    order_by: Name | None = None
    confirm: list[Name] = Field(default=[], max_length=8)  # columns that a person has everywhere


@dataclass(frozen=True, eq=False)
class Release:
    name: str
    purpose: str
    person: Person | None
    columns: dict[str, Column] = field(repr=False)
    view: ViewSettings | None
    statistics: StatisticsSettings | None
    document: dict[str, Any] = field(repr=False)  # the keys that the file set, and format 2's defaults
    canonical: bytes = field(repr=False)
    cohort: Cohort = field(default=(), repr=False)
    synthetic: SyntheticSettings | None = None

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.canonical).digest()

    @property
    def format(self) -> int:
        return int(self.document.get("format", 1))

    @cached_property
    def study(self) -> Study:
        return Study.model_validate(self.document.get("study", {}))

    @property
    def linked(self) -> bool:
        """Whether a person has one id at every site."""
        return self.person is not None and self.person.scope == "federation"

    @cached_property
    def quasi(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns.values() if column.role == "quasi")

    @cached_property
    def sensitive(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns.values() if column.role == "sensitive")
