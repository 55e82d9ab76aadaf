"""The `[statistics]` table of a release file, and its queries."""

from typing import Annotated, Literal

from pydantic import Field

from fedanon.core.spec.model import Strict

MAX_QUERIES = 1000


class Query(Strict):
    """Has the keys of every kind. Which kinds there are, and which keys each takes, is checked with the release."""

    name: str = Field(min_length=1, max_length=100)
    kind: str
    column: str | None = None
    by: list[str] = Field(default=[], max_length=20)
    q: list[Annotated[float, Field(gt=0, lt=1)]] = Field(default=[], max_length=100)
    time: str | None = None
    event: str | None = None
    covariates: list[str] = Field(default=[], max_length=20)
    weight: float = Field(default=1, gt=0)

    @property
    def place(self) -> str:
        return f"statistics.query {self.name!r}"

    @property
    def subject(self) -> str:
        """In words, such as "mean of age by sex"."""
        words = {"of": self.column or self.event, "over": self.time, "given": ", ".join(self.covariates)}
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


class StatisticsSettings(Strict):
    epsilon: float = Field(gt=0, le=10**9)
    delta: float = Field(default=0, ge=0, lt=1)
    sites_per_person: int = Field(ge=1, le=10**6)
    neighbours: Literal["add-remove", "replace"] = "add-remove"
    insiders: int = Field(default=1, ge=0)
    query: list[Query] = Field(min_length=1, max_length=MAX_QUERIES)

    @property
    def column_names(self) -> tuple[str, ...]:
        """The columns that queries use, in order of first use."""
        return tuple(dict.fromkeys(name for query in self.query for name in query.column_names))
