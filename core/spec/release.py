"""A release: what the sites approve. It is written as TOML, and travels as JSON with its hierarchies inside."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from fedanon.core.errors import InputError
from fedanon.core.spec.cohort import Cohort
from fedanon.core.spec.column import Column
from fedanon.core.spec.events import Timeline
from fedanon.core.spec.fields import Day, Name, printable
from fedanon.core.spec.keys import WORDS, Key, Table, defined
from fedanon.core.spec.match import Match

Scope = Literal["federation", "site", "matched"]


Line = Annotated[str, Field(max_length=500), AfterValidator(printable), WORDS]


class Study(Table):
    """What the launcher tells officers about the study. Nobody checks it."""

    investigator: Line = ""
    ethics: Line = ""
    recipient: Line = ""
    date: Annotated[Day | None, WORDS] = None

    @property
    def facts(self) -> dict[str, str]:
        """What is stated, by its name in a plan or report."""
        facts = {
            "Investigator": self.investigator,
            "Ethics approval": self.ethics,
            "Recipient": self.recipient,
            "Date": self.date.isoformat() if self.date else "",
        }
        return {name: text for name, text in facts.items() if text}


def _must_confirm(release: "Release") -> None:
    if release.linked and not release.match:
        raise InputError(
            'person.confirm: with scope = "federation", name columns that a person has at every site, as in '
            'confirm = ["dob", "sex"]. They test that the ids are shared. confirm = [] waives the test.'
        )


class Person(Table):
    id: Annotated[Name, defined("person")]
    scope: Annotated[Scope, defined("scopes")]
    keep: Annotated[Literal["first", "last"], defined()] = "first"
    order_by: Annotated[Name | None, defined("columns")] = None
    # Columns that a person has everywhere.
    confirm: Annotated[list[Name], Key("columns", in_dictionary=True, default=_must_confirm)] = Field(
        default=[], max_length=8
    )
    match: Annotated[Match | None, defined("columns")] = None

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
    tables: dict[str, Any]  # each output's settings. Its folder declares their type, and gives it in `settings_of`
    document: dict[str, Any] = field(repr=False)  # the keys that the file set, and the defaults
    canonical: bytes = field(repr=False)
    cohort: Cohort = field(default=(), repr=False)  # with an index, having one is the first condition
    timeline: Timeline = field(default_factory=Timeline, repr=False)

    @property
    def view(self) -> Any:
        return self.tables.get("view")

    @property
    def statistics(self) -> Any:
        return self.tables.get("statistics")

    @property
    def synthetic(self) -> Any:
        return self.tables.get("synthetic")

    def with_keys(self, table: str, **keys: Any) -> "Release":
        """With other settings in one output's table. The document and the digest stay."""
        return replace(self, tables=self.tables | {table: self.tables[table].model_copy(update=keys)})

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
    def conditions(self) -> Cohort:
        """The cohort's own, without that of having an index."""
        return self.cohort[bool(self.timeline.index) :]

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

    @cached_property
    def randomized(self) -> tuple[Column, ...]:
        """The sensitive columns whose values each site replaces by a draw."""
        return tuple(column for column in self.sensitive if column.randomize)
