"""The keys of `[synthetic]`, and refusing one that is too large."""

import math
from typing import Annotated

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.statistics.calibration import largest_rho
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.keys import (
    ASK_EPSILON,
    ASK_SITES,
    WITHIN_EPSILON,
    Ask,
    Key,
    OutputKeys,
    Table,
    allows,
    naming_columns,
)
from fedanon.core.spec.limits import MAX_COLUMNS
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import fold

MAX_SYNTHETIC_COLUMNS = 24
MAX_SYNTHETIC_VALUES = 20_000
MAX_KEPT, MAX_KEPT_CELLS = 24, 20_000
# A kept number is counted in at most so many runs of its bins, and a kept category with no more values merges none.
MOST_RUNS = 16
# The column that marks every row as made up.
MARK = "synthetic"


def _studied(release: Release) -> list[list[str]] | None:
    """What the release's other outputs study together, as far as synthetic data has those columns and room."""
    names = settings_of(release).columns or release.columns
    sets = {frozenset(own): list(own) for output in outputs_of(release) for own in output.related()}
    usable = [own for key, own in sets.items() if len(key) == len(own) > 1 and key <= {*names} & {*release.columns}]
    return [own for own in usable if _cells(release, own) <= MAX_KEPT_CELLS][:MAX_KEPT] or None


class SyntheticSettings(Table):
    epsilon: Annotated[float, Key("largest_epsilon", "budget_epsilon", ask=ASK_EPSILON)] = Field(gt=0, le=10**9)
    delta: Annotated[float, Key("budget_delta", ask=Ask("δ", start="1e-9"))] = Field(gt=0, lt=1)
    sites_per_person: Annotated[int | None, Key("least_sites_per_person", ask=ASK_SITES)] = Field(
        default=None, ge=1, le=10**6
    )
    insiders: Annotated[int, Key("allow_no_insiders")] = Field(default=1, ge=0, le=1)
    # None is all.
    columns: Annotated[list[str] | None, naming_columns("Its columns")] = Field(default=None, max_length=MAX_COLUMNS)
    keep: Annotated[
        list[Annotated[list[str], Field(min_length=2, max_length=3)]],
        Key(harmless=WITHIN_EPSILON.harmless, default=_studied),
    ] = Field(default=[], max_length=MAX_KEPT)

    @property
    def rho(self) -> float:
        return largest_rho(self.epsilon, self.delta)


KEYS = OutputKeys(
    SyntheticSettings,
    [allows("allow_synthetic", False, "synthetic data", "noisy counts for made-up rows. They draw on the budget")],
)


def settings_of(release: Release) -> SyntheticSettings:
    settings: SyntheticSettings = release.tables["synthetic"]
    return settings


def columns_of(release: Release) -> list[Column]:
    names = settings_of(release).columns
    return [release.columns[name] for name in (release.columns if names is None else names)]


def check_columns(release: Release) -> None:
    names = settings_of(release).columns or []
    for name in names:
        if name not in release.columns:
            raise InputError(f"synthetic.columns: {quoted(name)} is not declared. {suggestion(name, release.columns)}")
        if names.count(name) > 1:
            raise InputError(f"synthetic.columns: {name} is named twice. Name it once.")
    columns = columns_of(release)
    if not 2 <= len(columns) <= MAX_SYNTHETIC_COLUMNS:
        raise InputError(
            f"synthetic.columns: synthetic data has 2 to {MAX_SYNTHETIC_COLUMNS} columns, and this has {len(columns)}. "
            "List those that it should have."
        )
    if marked := [column.name for column in columns if fold(column.name) == MARK]:
        raise InputError(f"columns.{marked[0]}: synthetic rows use this name themselves. Rename the column.")
    if (values := sum(column.domain.size for column in columns)) > MAX_SYNTHETIC_VALUES:
        largest = max(columns, key=lambda column: column.domain.size)
        raise InputError(
            f"synthetic: its columns have {values:,} values in all, and the limit is {MAX_SYNTHETIC_VALUES:,}. The "
            f"largest is {largest.name}. Give it a wider step or a higher finest, or leave it out."
        )
    for kept in settings_of(release).keep:
        _check_kept(release, kept, [column.name for column in columns])


def _check_kept(release: Release, kept: list[str], names: list[str]) -> None:
    for name in kept:
        if name not in names:
            raise InputError(f"synthetic.keep: {quoted(name)} is not among its columns. {suggestion(name, names)}")
        if kept.count(name) > 1:
            raise InputError(f"synthetic.keep: {name} stands twice in one set. Name it once.")
    if (cells := _cells(release, kept)) > MAX_KEPT_CELLS:
        raise InputError(
            f"synthetic.keep: {', '.join(kept)} have {cells:,} cells together, and the limit is {MAX_KEPT_CELLS:,}. "
            "Give a category a higher finest, or keep fewer together."
        )


def _cells(release: Release, kept: list[str]) -> int:
    domains = [release.columns[name].domain for name in kept]
    return math.prod(1 + (min(one.size, MOST_RUNS) if isinstance(one, NumberDomain) else one.size) for one in domains)
