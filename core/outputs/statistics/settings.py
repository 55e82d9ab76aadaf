"""The keys of `[statistics]`, and of its queries."""

from typing import Annotated, Literal

from pydantic import Field

from fedanon.core.spec.event import EventIs
from fedanon.core.spec.keys import (
    ASK_EPSILON,
    ASK_SITES,
    WITHIN_EPSILON,
    WORDS,
    Ask,
    Key,
    OutputKeys,
    Table,
    naming_columns,
    one_of,
)

MAX_QUERIES = 1000

Neighbours = Literal["add-remove", "replace"]
_QUANTILES = Key(harmless=WITHIN_EPSILON.harmless, ask=Ask("Quantiles", "as in 0.25, 0.5"))


class Query(Table):
    """Has the keys of every kind. Which kinds there are, and which keys each takes, is checked with the release."""

    name: Annotated[str, WORDS] = Field(min_length=1, max_length=100)
    kind: Annotated[str, WITHIN_EPSILON]
    column: Annotated[str | None, naming_columns("Of")] = None
    by: Annotated[list[str], naming_columns("Separately by")] = Field(default=[], max_length=20)
    q: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], _QUANTILES] = Field(default=[], max_length=100)
    time: Annotated[str | None, naming_columns("Time")] = None
    event: Annotated[str | None, naming_columns("Event")] = None
    event_is: EventIs = None
    covariates: Annotated[list[str], naming_columns("Covariates")] = Field(default=[], max_length=20)
    weight: Annotated[float, WITHIN_EPSILON] = Field(default=1, gt=0)

    @property
    def place(self) -> str:
        return f"statistics.query {self.name!r}"

    def subject(self, event: str | None = None) -> str:
        """In words, such as "mean of age by sex". `event` names the value that is the event."""
        words = {"of": self.column or event, "over": self.time, "given": ", ".join(self.covariates)}
        of = "".join(f" {word} {names}" for word, names in words.items() if names)
        by = f" by {', '.join(self.by)}" if self.by else ""
        return f"{self.kind}{of}{by}"

    @property
    def own_columns(self) -> tuple[str, ...]:
        """The columns whose values the query's kind reads."""
        return tuple(name for name in (self.column, *self.covariates, self.time, self.event) if name is not None)

    @property
    def column_names(self) -> tuple[str, ...]:
        """Its own columns, and those that it groups by."""
        return (*self.own_columns, *self.by)


class StatisticsSettings(Table):
    epsilon: Annotated[float, Key("largest_epsilon", "budget_epsilon", ask=ASK_EPSILON)] = Field(gt=0, le=10**9)
    delta: Annotated[float, Key("budget_delta", ask=Ask("δ", "optional"))] = Field(default=0, ge=0, lt=1)
    sites_per_person: Annotated[int | None, Key("least_sites_per_person", ask=ASK_SITES)] = Field(
        default=None, ge=1, le=10**6
    )
    neighbours: Annotated[Neighbours, Key(one_of("neighbours", Neighbours, ["add-remove", "replace"]))] = "add-remove"
    insiders: Annotated[int, Key("allow_no_insiders")] = Field(default=1, ge=0, le=1)  # two sites may be two trustees
    # `fedanon count` sets this, to draw on the allowance of each site that has one.
    on_allowance: Annotated[bool, Key("count_allowance")] = False
    query: Annotated[list[Query], Key("columns")] = Field(min_length=1, max_length=MAX_QUERIES)

    @property
    def counts_once(self) -> bool:
        return self.sites_per_person is None

    @property
    def rows(self) -> int:
        """In how many rows that count a person may stand."""
        return self.sites_per_person or 1

    @property
    def replaces(self) -> bool:
        """Whether the noise must also hide that one row takes another's place, as linking can make it."""
        return self.neighbours == "replace" or self.counts_once

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns that queries use, in order of first use."""
        return tuple(dict.fromkeys(name for query in self.query for name in query.column_names))


# No key allows statistics as such: the budget does, which is 0 by default.
KEYS = OutputKeys(StatisticsSettings, [])
