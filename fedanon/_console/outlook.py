"""A release that has not been launched: whom it asks, its plan and its cost."""

from typing import Any

from werkzeug import Response
from werkzeug.utils import secure_filename

from fedanon._console.composer import Form, number
from fedanon._console.context import console, download
from fedanon._console.workbench import Proposal
from fedanon.core.errors import InputError
from fedanon.core.members.roster import check_name
from fedanon.core.net.request import check_operators
from fedanon.core.outputs.base import Scale
from fedanon.core.release.estimate import MOST_PERSONS, estimate
from fedanon.core.release.outline import outline, purpose_of
from fedanon.core.release.plan import details
from fedanon.core.spec.release import Release


def proposal_of(release: Release, text: str, form: Form) -> Proposal:
    """Raises what a launch would, for the sites and the data set that the form names."""
    roster, persons = console().home.member().roster, number(form.get("persons", ""), "Persons at all sites")
    if not isinstance(persons, int) or not 1 <= persons <= MOST_PERSONS:
        raise InputError("Give the rough number of persons at all sites, as a whole number. It is for the estimate.")
    if len(form.getlist("site")) < 2:
        raise InputError("Choose at least two sites.")
    check_operators(roster, release, seating := roster.seating(form.getlist("site")))
    dataset = check_name(form.get("dataset", "").strip(), "The data set")
    return Proposal(release, text, list(seating.sites), dataset, persons)


def outlook(proposal: Proposal) -> dict[str, Any]:
    """The sentences of `fedanon plan`, in short and in exact terms, and its estimate."""
    release, sites, four_seats = proposal.release, proposal.sites, console().home.member().roster.has_four_seats
    source = f"The data set {proposal.dataset}, at {', '.join(sites)}."
    return {
        "outline": {"The study": purpose_of(release)} | outline(release, [source]),
        "details": details(release, len(sites), four_seats),
        "cost": estimate(release, Scale(proposal.persons, len(sites), four_seats=four_seats)),
    }


def release_file(name: str, text: str) -> Response:
    return download(text.encode(), f"{secure_filename(name)[:60] or 'release'}.toml")
