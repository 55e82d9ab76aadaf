"""A waiting request as its officer reads it: sentences by heading, for a terminal or a page."""

from fedanon.core.members.roster import Roster
from fedanon.core.net.request import Job
from fedanon.core.outputs import outputs_of
from fedanon.core.release import guarantee
from fedanon.core.release.definitions import in_full, values_of
from fedanon.core.release.outline import outline, purpose_of
from fedanon.core.release.plan import Sections, details
from fedanon.core.spec.coarsening import meaning
from fedanon.core.spec.release import Release
from fedanon.party.node.dataset import Dataset

STANDING = "How this stands with this site's rules"
DEFINITIONS = "Definitions that the sites have not agreed on"


def brief(job: Job, roster: Roster, dataset: Dataset | None, earlier: list[str]) -> Sections:
    """`dataset` is the one in force. `earlier` tells of a refusal or failure at this site."""
    release, launcher, sites = job.release, job.request.launcher, job.seating.sites
    sections = {
        "Who asks, and why": [
            f"Asked for by: {launcher} ({roster.cards[launcher].operator}), whose signature has been checked. "
            "The rest of this section is in their own words, which nobody has checked.",
            f"Release: {release.name}",
            *purpose_of(release),
        ],
        **outline(release, [f"The data set {job.request.dataset}, at {', '.join(sites)}."]),
        STANDING: [*_standing(job, dataset), *earlier],
        guarantee.HEADING: guarantee.in_full(release, job.roster.has_four_seats),
    }
    if not dataset or not dataset.dictionary or any(dataset.dictionary.objections(release)):
        sections[DEFINITIONS] = in_full(release) or ["It reads no column."]
    record = [f"Trustees: {', '.join(job.seating.trustees)}", f"Release hash: {release.digest.hex()}"]
    return sections | details(release, len(sites), job.roster.has_four_seats) | {"For the record": record}


def _standing(job: Job, dataset: Dataset | None) -> list[str]:
    if dataset is None:
        return ["Warning: this site no longer offers this data set, so its node will refuse this release."]
    if objections := dataset.objections(job):
        unless = "so its node will refuse it, unless a proposal that waits here is accepted first"
        return [f"Warning: it is now outside this site's rules, {unless}: {'; '.join(objections)}."]
    unagreed = [
        f"Warning: the sites have not agreed on {what}. Such a choice can be aimed at a few patients, so check that "
        "the study needs it."
        for what in dataset.unagreed(job.release)
    ]
    limits, definitions = _limits(job.release, dataset), _definitions(job.release, dataset)
    return ["It is inside this site's policy.", *limits, *unagreed, *definitions]


def _limits(release: Release, dataset: Dataset) -> list[str]:
    policy = dataset.policy
    items = [
        limit.compared.format(value=value, allowed=allowed)
        for limit, allowed, value in policy.limits_on(release)
        if limit.compared
    ]
    if any(output.demands.is_private or output.demands.local_epsilon for output in outputs_of(release)):
        items.append(
            f"It draws on this site's privacy budget, which is ε = {policy.budget_epsilon:g} for all releases "
            "together. The run is refused if too little is left."
        )
    if policy.require_four_seats:
        items.append("This site's policy requires four seats, and the roster has them.")
    if policy.approvers > 1:
        items.append("This site's policy needs the approval of two different officers.")
    return items


def _definitions(release: Release, dataset: Dataset) -> list[str]:
    if (dictionary := dataset.dictionary) is None:
        return [
            "Warning: this site has no dictionary, so whoever asks has also decided how each cell is read. That can "
            "single out one patient, for example by reading one birth date as another. Read the definitions below."
        ]
    coarser = [
        f"{name} is read in less detail than the dictionary allows: {values_of(column)}, where the dictionary has "
        f"{values_of(dictionary.columns[name])}."
        for name, column in release.columns.items()
        if meaning(column) != meaning(dictionary.columns[name])
    ]
    return [*coarser, f"Every {'other ' * bool(coarser)}column is read as this site's dictionary defines it."]
