"""What a researcher composes from, and a release that has not been launched: whom it asks, its plan and its cost."""

from pathlib import Path
from typing import Any

from werkzeug import Response
from werkzeug.utils import secure_filename

from fedanon._console.context import console, download
from fedanon._console.fields import Sheet
from fedanon._console.workbench import Draft, Proposal
from fedanon._deployed import site_settings
from fedanon.core.errors import InputError
from fedanon.core.members.roster import check_name
from fedanon.core.net.request import check_operators
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.outputs.base import Scale
from fedanon.core.release.estimate import MOST_PERSONS, estimate
from fedanon.core.release.outline import outline, purpose_of
from fedanon.core.release.plan import details
from fedanon.core.spec.release import Release

DICTIONARY, DATASET = "columns.toml", "patients"


def agreed() -> tuple[Path | None, str]:
    """The dictionary to compose from, and the data set to suggest."""
    home, named = console().home, console().dictionary
    if home.card().role == "site":
        for dataset, own in site_settings(home).datasets.items():
            if own.dictionary:
                return named or home.path / own.dictionary.replace("\\", "/"), dataset
    return named or (path if (path := home.path / DICTIONARY).is_file() else None), DATASET


def own_files() -> dict[str, Path]:
    """What a researcher's release file may name on this machine."""
    folders = (str(launch.folder) for launch in console().workbench.finished())
    own = {f"releases/{folder}": console().home.releases / folder for folder in folders}
    return own | ({path.name: path} if (path := agreed()[0]) else {})


def proposal_of(release: Release, text: str, sheet: Sheet, draft: Draft) -> Proposal:
    """Raises what a launch would, for the sites and the data set that the form names."""
    roster, persons = console().home.member().roster, sheet["persons"]
    if not isinstance(persons, int) or not 1 <= persons <= MOST_PERSONS:
        raise InputError("Give the rough number of persons at all sites, as a whole number. It is for the estimates.")
    if len(sites := sheet["site"] or []) < 2:
        raise InputError("Choose at least two sites.")
    check_operators(roster, release, seating := roster.seating(sites))
    dataset = check_name(sheet.required("dataset"), "The data set")
    return Proposal(release, text, list(seating.sites), dataset, persons, draft)


def outlook(proposal: Proposal) -> dict[str, Any]:
    """All that `fedanon plan --persons` says, with its warnings once more by themselves."""
    release, sites, four_seats = proposal.release, proposal.sites, console().home.member().roster.has_four_seats
    release = seated(release, len(sites), four_seats)
    scale = Scale(proposal.persons, len(sites), four_seats=four_seats)
    source = f"The data set {proposal.dataset}, at {', '.join(sites)}."
    start = {"The study": purpose_of(release)} | outline(release, [source])
    errors = [line for output in outputs_of(release) for line in output.expect(scale)]
    exact = {f"Expected error with {proposal.persons:,} persons": errors} if errors else {}
    exact |= details(release, len(sites), four_seats)
    warnings = [item for items in exact.values() for item in items if "Warning: " in item]
    return {"outline": start, "details": exact, "warnings": warnings, "cost": estimate(release, scale)}


def release_file(name: str, text: str) -> Response:
    return download(text.encode(), f"{secure_filename(name)[:60] or 'release'}.toml")
