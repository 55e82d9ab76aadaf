"""Who supplies a linked person's row, and what is said where ids may not be shared or rows were stored ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedanon.core.errors import FedanonError, InputError
from fedanon.core.outputs.base import SEATS
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.release import Person, Release

# Keys of the manifest's notes. Each is there only when it is true.
LOCAL_IDS, STORED_ROWS = "ids_look_local", "from_stored_rows"

FROM_STORED_ROWS = (
    "This run took up a view that had stopped, with the rows that the sites stored when it began. An export has "
    'changed since, and that change is not in the view. With persons = "new", later persons come in the next run.'
)


class IdsNotShared(FedanonError):
    """The input is wrong, but unlike an InputError every member knows of it, and it quotes no cell."""

    exit_code = InputError.exit_code


def not_shared(person: Person) -> IdsNotShared:
    """The error when `confirm` fails. It names no site and no count."""
    columns = " or ".join(person.confirm)
    return IdsNotShared(
        f"person.id: {person.id} does not mean the same person at every site. Of the ids that several sites hold, "
        f"over a fifth differ in {columns}, at one site at least. Nothing was opened, charged or entered in a ledger. "
        'If each site numbers its own patients, set scope = "site" under [person]. If the ids are shared, have the '
        f"sites spell {columns} alike, with `codes` and `date_format` in their mappings."
    )


def warnings_from(person: Person | None, notes: Mapping[str, Any]) -> list[str]:
    """The warnings that a view's notes stand for."""
    warnings = [FROM_STORED_ROWS] if notes.get(STORED_ROWS) else []
    if SEATS in notes:
        warnings.append(
            "This view was made, or begun, on three seats. The roster has four now, but the release has only the "
            "guarantee of three."
        )
    if person and notes.get(LOCAL_IDS):
        warnings.append(
            f"{person.id} looks like a number that each site hands out itself: two sites count up from the same "
            "start, and their ids overlap. If so, different patients were taken for one, and only one of them is in "
            f'the view. Set confirm under [person] to test {person.id}, or scope = "site" if it is local.'
        )
    return warnings


def supply_order(release: Release, sites: Sequence[str]) -> tuple[str, ...]:
    """The sites that `view.supply` names, and then the others. A person has the row of the first."""
    named = settings_of(release).supply
    if absent := [name for name in named if name not in sites]:
        raise InputError(
            f"view.supply names {absent[0]!r}, which is not a site of this run. The sites are {', '.join(sites)}."
        )
    return (*named, *(site for site in sites if site not in named))
