"""What a node would say to a release, before anyone asks: its policy, dictionary, ledger and budget. As data."""

from fedanon.core.errors import DataError
from fedanon.core.members.home import Home
from fedanon.core.outputs import seated
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Ledger
from fedanon.party.node.dataset import Dataset
from fedanon.party.outputs.sides import forecast, room_after
from fedanon.party.prepare.check import DryRun, dry_run


def outlook(release: Release, dataset: Dataset, home: Home) -> tuple[list[str], list[str]]:
    """Refusals and notes, for every site of the roster and a launcher whom the policy allows. No data is read."""
    policy, roster = dataset.policy, home.member().roster
    sites = sorted(roster.sites)
    release = seated(release, len(sites), roster.has_four_seats)
    launcher = next(iter(policy.launchers), "a member")
    refusals = []
    if objections := dataset.objections_to(release, launcher, len(sites), roster.has_four_seats):
        refusals.append(f"This site's policy will refuse it: {'; '.join(objections)}.")
    budget = policy.budget(home.state, dataset.name)
    books = forecast(release, sites, Ledger(home.state, dataset.name, dataset.source), budget, dict(policy))
    refusals += [one.text for one in books if one.refuses]
    notes = [one.text for one in books if not one.refuses] + room_after(release, budget)
    if policy.require_four_seats and roster.has_four_seats:
        notes.append("The policy requires four seats, and the roster has them.")
    return refusals, notes


def try_data(release: Release, dataset: Dataset, home: Home) -> DryRun:
    """The data as a run at this node would find it, also beside the ids of its earlier views."""
    run = dry_run(release, dataset.source, dataset.mapping)
    try:
        if run.data:
            dataset.require_same_ids(release, run.data, home.state)
    except DataError as error:
        run.errors, run.data, run.columns = [str(error)], None, []
    return run
