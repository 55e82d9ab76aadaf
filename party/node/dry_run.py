"""What a node would say to a release, before anyone asks: its policy, dictionary, ledger and budget. As data."""

from dataclasses import dataclass
from pathlib import Path

from fedanon.core.members.home import Home
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.node.dataset import Dataset
from fedanon.party.outputs.sides import forecast


@dataclass(frozen=True)
class Outlook:
    """It takes every site of the roster, and a launcher whom the policy allows."""

    refusals: list[str]
    notes: list[str]


def outlook(release: Release, dataset: Dataset, home: Home) -> Outlook:
    """No data is read, no view is entered and nothing is charged."""
    policy, roster = dataset.policy, home.member().roster
    sites = sorted(roster.sites)
    launcher = next(iter(policy.launchers), "a member")
    refusals = []
    if objections := dataset.objections_to(release, launcher, len(sites), roster.has_four_seats):
        refusals.append(f"This site's policy will refuse it: {'; '.join(objections)}.")
    budget = Budget(home.state, dataset.name, policy.budget_epsilon, policy.budget_delta)
    books = forecast(release, sites, Ledger(home.state, dataset.name, dataset.source), budget)
    refusals += [one.text for one in books if one.refuses]
    notes = [one.text for one in books if not one.refuses]
    if policy.require_four_seats and roster.has_four_seats:
        notes.append("The policy requires four seats, and the roster has them.")
    return Outlook(refusals, notes)


def is_member(source: str) -> bool:
    """Whether a SOURCE is a member's folder, and not one of Parquet files."""
    try:
        return Home(Path(source)).node_file.is_file()
    except (OSError, ValueError):  # a database's address need not be a possible path
        return False
