"""A release that has not been launched: whom it asks, its plan and its cost."""

import io
from dataclasses import dataclass

from flask import send_file
from werkzeug import Response
from werkzeug.utils import secure_filename

from fedanon._console.composer import Form, number
from fedanon._console.context import console
from fedanon._console.workbench import Proposal
from fedanon.core.errors import InputError
from fedanon.core.members.roster import check_name
from fedanon.core.net.request import check_operators
from fedanon.core.outputs.base import Scale
from fedanon.core.release.estimate import MOST_PERSONS, Estimate, estimate
from fedanon.core.release.outline import purpose_of, what_is_published, what_is_read
from fedanon.core.release.plan import Sections, details
from fedanon.core.spec.release import Release


@dataclass(frozen=True)
class Outlook:
    """The sentences of `fedanon plan`, in short and in exact terms, and its estimate."""

    outline: Sections
    details: Sections
    cost: Estimate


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


def outlook(proposal: Proposal) -> Outlook:
    release, sites = proposal.release, len(proposal.sites)
    outline = {
        "The study": purpose_of(release),
        "What is read": [f"The data set {proposal.dataset}, at {', '.join(proposal.sites)}.", *what_is_read(release)],
        "What is published": what_is_published(release),
    }
    four_seats = console().home.member().roster.has_four_seats
    cost = estimate(release, Scale(proposal.persons, sites, four_seats=four_seats))
    return Outlook(outline, details(release, sites, four_seats), cost)


def release_file(name: str, text: str) -> Response:
    """As a download."""
    file_name = f"{secure_filename(name)[:60] or 'release'}.toml"
    return send_file(io.BytesIO(text.encode()), "application/toml", as_attachment=True, download_name=file_name)
