"""Which columns synthetic data has, and refusing a `[synthetic]` that is too large."""

from fedanon.core.errors import InputError
from fedanon.core.spec.column import Column
from fedanon.core.spec.folding import fold
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Release
from fedanon.core.spec.synthetic import SyntheticSettings

MAX_SYNTHETIC_COLUMNS = 24
MAX_SYNTHETIC_VALUES = 20_000
# The column that marks every row as made up.
MARK = "synthetic"


def settings_of(release: Release) -> SyntheticSettings:
    assert release.synthetic is not None, "the release has no synthetic data"
    return release.synthetic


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
