"""The keys of `[synthetic]`, and refusing one that is too large."""

from typing import Annotated

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import largest_rho
from fedanon.core.spec.column import Column
from fedanon.core.spec.keys import ASK_EPSILON, ASK_SITES, Ask, Key, OutputKeys, Table, allows, naming_columns
from fedanon.core.spec.limits import MAX_COLUMNS
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import fold

MAX_SYNTHETIC_COLUMNS = 24
MAX_SYNTHETIC_VALUES = 20_000
# The column that marks every row as made up.
MARK = "synthetic"


class SyntheticSettings(Table):
    epsilon: Annotated[float, Key("largest_epsilon", "budget_epsilon", ask=ASK_EPSILON)] = Field(gt=0, le=10**9)
    delta: Annotated[float, Key("budget_delta", ask=Ask("δ", start="1e-9"))] = Field(gt=0, lt=1)
    sites_per_person: Annotated[int | None, Key("least_sites_per_person", ask=ASK_SITES)] = Field(
        default=None, ge=1, le=10**6
    )
    insiders: Annotated[int, Key("allow_no_insiders")] = Field(default=1, ge=0, le=1)
    # None is all.
    columns: Annotated[list[str] | None, naming_columns("Its columns")] = Field(default=None, max_length=MAX_COLUMNS)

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
