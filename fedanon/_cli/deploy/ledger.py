"""The budget and the ledger of views of one data set, as `fedanon ledger` shows and changes them."""

import re
from pathlib import Path

from fedanon._deployed import home_with, site_settings
from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.release.load import load_release
from fedanon.core.storage.files import load_file
from fedanon.party.books.budget import Budget
from fedanon.party.books.desk import Desk
from fedanon.party.books.ledger import Ledger
from fedanon.scenarios.federation.state import DATASET, FILE_NAME, Simulation, home_of

_STATES = {"started": "stopped or still running; counts", "finished": "done", "refused": "refused at the root"}


class Book:
    def __init__(self, home: Home, dataset: str, epsilon: float, delta: float) -> None:
        self.site, self.dataset = home.card().name, dataset
        self._budget, self._ledger = Budget(home.state, dataset, epsilon, delta), Ledger(home.state, dataset)
        self._desk = Desk(home.state, self.site)

    def override(self, release: bytes, reason: str, officer: str) -> None:
        self._ledger.override(release, reason)
        self._desk.note("override", dataset=self.dataset, release=release.hex(), by=officer, reason=reason)

    def withdraw(self, release: bytes, officer: str) -> bool:
        if found := self._ledger.withdraw(release):
            self._desk.note("override withdrawn", dataset=self.dataset, release=release.hex(), by=officer)
        return found

    def describe(self) -> str:
        (epsilon, delta), (most_epsilon, most_delta) = map(float, self._budget.spent()), map(float, self._budget.limit)
        lines = [
            f"{self.site}, data set {self.dataset}",
            f"  Budget spent: epsilon {epsilon:g} of {most_epsilon:g}, delta {delta:g} of {most_delta:g}",
        ]
        for charge in self._budget.charges():
            lines.append(f"    {charge.time}  {charge.release}: epsilon {charge.epsilon:g}, delta {charge.delta:g}")
        entries = self._ledger.entries()
        lines.append(f"  Views: {len(entries)}")
        for entry in entries:
            override = f"; override: {entry.override}" if entry.override else ""
            sites = ", ".join(entry.proposal.sites)
            lines.append(f"    {entry.time}  {entry.name} with {sites}: {_STATES[entry.state]}{override}")
        lines += [f"  Unused override of {digest}: {reason}" for digest, reason in self._ledger.overrides().items()]
        return "\n".join(lines)


def books_in(folder: Path, site: str | None, dataset: str | None) -> list[Book]:
    if (folder / FILE_NAME).exists():
        simulation = load_file(Simulation, folder / FILE_NAME)
        budget = simulation.budget_epsilon, simulation.budget_delta
        books = [Book(home_of(folder, name), DATASET, *budget) for name in simulation.roster.sites]
    else:
        home = home_with("site", folder)
        policies = {name: settings.policy for name, settings in site_settings(home).datasets.items()}
        books = [Book(home, name, policy.budget_epsilon, policy.budget_delta) for name, policy in policies.items()]
    chosen = [book for book in books if site in (None, book.site) and dataset in (None, book.dataset)]
    if not chosen:
        known = "; ".join(f"{book.site} with {book.dataset}" for book in books)
        raise InputError(f"{folder} has no such site or data set. It has {known}.")
    return chosen


def release_digest(given: str) -> bytes:
    return bytes.fromhex(given) if re.fullmatch("[0-9a-fA-F]{64}", given) else load_release(given).digest
