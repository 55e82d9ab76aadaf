"""What whoever analyses a signed release takes from it: its rows as numbers, and its cautions and warnings."""

import html
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Output
from fedanon.core.spec.release import Release
from fedanon.core.text import printable

if TYPE_CHECKING:
    import pandas as pd
_START, _END = '<section class="warnings">', "</section>"
_MISFIT = "The view's files do not fit each other. `fedanon verify` says where."
_NO_REPORT = "This release has no report.html, so its warnings are not known."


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
        raise VerificationError(_MISFIT) from None


def corrections_for(release: Release, files: Mapping[str, bytes]) -> dict[str, "pd.DataFrame"]:
    """`shares` and `matrix`, if the view has a randomised column."""
    try:
        return {name: table for output in outputs_of(release) for name, table in output.corrections(files).items()}
    except (LookupError, ValueError, TypeError):
        raise VerificationError(_MISFIT) from None


def cautions_for(release: Release) -> list[str]:
    """The ways in which those numbers mislead an analysis."""
    return [caution for output in outputs_of(release) for caution in output.cautions()]


def warnings_in(files: Mapping[str, bytes]) -> tuple[str, ...]:
    """The sentences at the top of report.html. Users' text is escaped there, so it cannot pass for a tag.

    They are read from the signed report, so they are exactly what the officers read, whichever version wrote it.
    """
    if "report.html" not in files:
        return (_NO_REPORT,)
    section = files["report.html"].decode(errors="replace").partition(_START)[2].partition(_END)[0]
    return tuple(printable(html.unescape(item)) for item in re.findall("<li>([^<]*)</li>", section))
