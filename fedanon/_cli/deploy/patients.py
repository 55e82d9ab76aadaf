"""What only a site can say of its patients: who counts as one, and whether any is at another site too."""

import sys
from typing import Annotated, Any

import typer

from fedanon.core.errors import DataError, InputError

OneRow = Annotated[bool, typer.Option("--one-row-per-person", help="Each row is a different patient.")]
Shares = Annotated[
    bool | None,
    typer.Option(
        "--shares-patients/--no-shares-patients",
        help="Whether a patient of this site may be at another too.",
        show_default=False,
    ),
]


def who_is_one_patient(source: str | None, one_row: bool, may_name_id: bool) -> dict[str, Any]:
    """The policy's keys, from the data or else from the user. There are none if neither can tell."""
    found, repeating = _id_in(source) if source else (None, {})
    if found and repeating[found] and (one_row or not may_name_id):
        advice = "Leave out --one-row-per-person" if may_name_id else "Ask for an invitation with [person]"
        raise InputError(f"Several rows have the same {found}, so k would count visits and not patients. {advice}.")
    if one_row or (found and not may_name_id):
        return {"one_row_per_person": True}
    if found:
        return {"person": found}
    if not sys.stdin.isatty():
        return {}
    if may_name_id and (named := typer.prompt("The column of the patient's id, if any", "", show_default=False)):
        return {"person": named.strip()}
    return {"one_row_per_person": True} if typer.confirm("Is each row a different patient?") else {}


def require_no_visit(source: str, person: str) -> None:
    """Refuse an id that differs on every row, where the patient's own does not."""
    from fedanon.core.spec.spelling import heading_key

    found, repeating = _id_in(source)
    unique = {heading_key(name) for name, repeats in repeating.items() if not repeats}
    if found and repeating[found] and heading_key(person) in unique:
        raise InputError(
            f"{person} differs on every row and {found} does not, so k would count visits and not patients. "
            f"Have {found} named as the patient's id."
        )


def whether_shared(given: bool | None) -> bool | None:
    """None if the user has not said, and cannot be asked."""
    if given is None and sys.stdin.isatty():
        return typer.confirm("May a patient of this site be at another site of the study too?", default=True)
    return given


def _id_in(source: str) -> tuple[str | None, dict[str, bool]]:
    """The column that is surely the patient's id. And for each that may be an id, whether its values repeat."""
    from fedanon.party.prepare.guess import guess_person
    from fedanon.party.prepare.survey import Source

    try:
        guess = guess_person([Source(source)])
    except (DataError, InputError) as error:  # the export may not exist yet
        print(f"notice: the patient's id was not looked for. {error}", file=sys.stderr)
        return None, {}
    return guess.id, guess.candidates
