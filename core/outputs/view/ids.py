"""Who supplies a linked person's row, and what is said where ids may not be shared or rows were stored ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedanon.core.errors import FedanonError, InputError
from fedanon.core.outputs.base import SEATS
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.release import Person, Release

# Keys of the manifest's notes. Each is there only when it is true.
LOCAL_IDS, STORED_ROWS = "ids_look_local", "from_stored_rows"
OVERRIDES, RETIRED, HELD_BACK = "overrides", "retired", "new_persons_held_back"
INCOMPLETE = "incomplete_trees"

WHY_HELD_BACK = (
    "The data is also in a view outside the series whose persons cannot be recognised, since the two do not link "
    "persons in the same way. Only an override at each site that has such a view lets new persons in."
)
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
    if isinstance(retired := notes.get(RETIRED), list):
        warnings.append(
            f"{', '.join(map(str, retired))} took part in an earlier view, and has been retired. A person whom only "
            "such a site had published, and who has come to another since, cannot be recognised and may be here again."
        )
    if notes.get(INCOMPLETE):
        warnings.append(
            "A site has been retired, or has lost its rows of an earlier view. The persons whom only it held count as "
            "having left, and are missing in added columns. No quasi-identifier is added to their trees."
        )
    if notes.get(HELD_BACK):
        warnings.append(f"This follow-up takes no new persons. {WHY_HELD_BACK}")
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
    view = settings_of(release)
    # A follow-up has the list of its series, in which a site may have been retired.
    named = [name for name in view.supply if name in sites or not view.follows]
    if absent := [name for name in named if name not in sites]:
        raise InputError(
            f"view.supply names {absent[0]!r}, which is not a site of this run. The sites are {', '.join(sites)}."
        )
    return (*named, *(site for site in sites if site not in named))
