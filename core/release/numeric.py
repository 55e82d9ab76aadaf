"""Any release's rows as a table of numbers, and what whoever analyses them must know."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Output
from fedanon.core.spec.release import Release

if TYPE_CHECKING:
    import pandas as pd


def with_rows(release: Release) -> Output[Any, Any] | None:
    """The output that has one row for each person."""
    return next((output for output in outputs_of(release) if output.rows_file), None)


def numeric_of(release: Release, files: Mapping[str, bytes]) -> "pd.DataFrame":
    """`class`, and one row for each person, in the order of view.csv."""
    if (output := with_rows(release)) is None:
        raise InputError(
            "The release has no view to export. Statistics are already numbers, in their own CSV files, "
            "and `fedanon synthesize` makes the rows of [synthetic]."
        )
    try:
        return output.numeric(files)
    except (LookupError, ValueError, TypeError):
        raise VerificationError("The view's files do not fit each other. `fedanon verify` says where.") from None


def cautions_for(release: Release) -> list[str]:
    """The ways in which those numbers mislead an analysis."""
    return [caution for output in outputs_of(release) for caution in output.cautions()]
