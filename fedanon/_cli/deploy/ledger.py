"""The budget and the ledger of views of one data set, as `fedanon ledger` shows and changes them."""

import re
from pathlib import Path

from fedanon._deployed import home_with
from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import load_release
from fedanon.core.spec.release import Release
from fedanon.core.storage.files import load_file
from fedanon.party.books.fits import used
from fedanon.party.officer import Officer
from fedanon.party.officer.books import Book, View
from fedanon.party.officer.withdrawals import AffectedView
from fedanon.scenarios.federation.state import DATASET, FILE_NAME, Simulation, home_of

_STATES = {
    "started": "stopped or still running; counts",
    "finished": "done",
    "refused": "refused at the root",
    "abandoned": "abandoned; counts",
}


def describe_book(officer: Officer, book: Book) -> str:
    (epsilon, delta), (most_epsilon, most_delta) = map(float, book.budget.spent()), map(float, book.budget.limit)
    lines = [
        f"{book.site}, data set {book.dataset}",
        f"  Budget spent: epsilon {epsilon:g} of {most_epsilon:g}, delta {delta:g} of {most_delta:g}",
    ]
    charges = book.budget.charges()
    for charge in charges:
        paid = f"; took epsilon {float(charge.paid.epsilon):.3g}" if charge.paid.order else ""
        lines.append(f"    {charge.time}  {charge.release}: epsilon {charge.epsilon:g}, delta {charge.delta:g}{paid}")
    if latest := next((charge for charge in reversed(charges) if charge.epsilon), None):
        lines.append(f"  Room for {book.budget.room_for(latest):,} more like {latest.release}")
    if allowance := book.budget.allowance:
        lines.append(
            f"  Allowance for counts: epsilon {float(book.budget.allowance_left()):g} left of {float(allowance):g}"
        )
    if entries := book.fits.entries():
        lines.append(f"  Fits: {used(entries)}")
        lines += [f"    {one.time}  {one.release}: {own.words}; {one.state}" for one in entries for own in one.models]
    views = officer.books.views(book)
    lines.append(f"  Views: {len(views)}")
    for view in views:
        entry, sites = view.entry, ", ".join(view.entry.proposal.sites)
        state = _STATES[entry.state] + "; rows stored" * view.has_rows + "; caught up without its rows" * entry.is_lost
        override = f"; override: {entry.override}" if entry.override else ""
        lines.append(f"    {entry.time}  {view.code}  {entry.name} with {sites}: {state}{override}")
    lines += [f"  Unused override of {digest}: {reason}" for digest, reason in book.ledger.overrides().items()]
    if turnover := officer.turnovers.waiting(book.dataset):
        lines.append(f"  Waits for --accept-turnover: {turnover}")
    if unlisted := officer.withdrawals.unlisted(book):
        lines.append(f"  Withdrawn until --reinstate, though no longer listed: {unlisted:,}")
    if retired := officer.retiring.retired(book):
        lines.append(f"  Retired: {', '.join(retired)}")
    if missed := sum(one.dataset == book.dataset for one in officer.catching_up.missed()):
        lines.append(f"  This site is behind, by {missed:,} views or charges. It must --catch-up before any release.")
    return "\n".join([*lines, *_withdrawals(officer, book)])


def _withdrawals(officer: Officer, book: Book) -> list[str]:
    try:
        found = officer.withdrawals.of(book)
    except (DataError, InputError) as error:
        return [f"  Withdrawn: unknown. {error}"]
    lines = [f"  Withdrawn: {found.persons:,}, listed in {found.path}"] if found.path else []
    for view in found.views:
        held = "may hold some" if view.persons is None else f"holds {view.persons:,}"
        waits = ". It waits for --finish or --abandon" * view.waits
        lines.append(f"    {view.code}  {held} of those who have withdrawn{waits}")
    return lines


def views_waiting(books: list[tuple[Officer, Book]], code: str) -> list[tuple[Officer, Book, AffectedView]]:
    """The view with this code in each of the books where a withdrawal holds it up, and at least one."""
    every = [(officer, book, view) for officer, book in books for view in officer.withdrawals.of(book).views]
    if not (
        found := [(officer, book, view) for officer, book, view in every if view.waits and view.code == code.lower()]
    ):
        raise InputError("No view with this code waits after a withdrawal. `fedanon ledger DIR` lists those that do.")
    return found


def sites_behind(books: list[tuple[Officer, Book]], has_exports: bool) -> list[Officer]:
    """Their officers, and at least one."""
    behind = list({officer.site: officer for officer, _ in books if officer.catching_up.missed()}.values())
    if not behind:
        raise InputError("No site here is known to be behind. That shows when a release is launched.")
    if has_exports and len(behind) > 1:
        raise InputError("Several sites are behind. Say with --site whose exports these are.")
    return behind


def sites_that_need(books: list[tuple[Officer, Book]], site: str) -> list[tuple[Officer, Book]]:
    """The books that have a view with this site, and at least one."""
    if not (found := [(officer, book) for officer, book in books if site in officer.retiring.candidates(book)]):
        known = sorted({name for officer, book in books for name in officer.retiring.candidates(book)})
        raise InputError(f"No view here needs that site. Those that can be retired are: {', '.join(known) or 'none'}.")
    return found


def books_in(folder: Path, site: str | None, dataset: str | None, name: str) -> list[tuple[Officer, Book]]:
    """The chosen books of a site or a simulation, each with its site's officer, who is called `name`."""
    if (folder / FILE_NAME).exists():
        simulation = load_file(Simulation, folder / FILE_NAME)
        budget = simulation.budget_epsilon, simulation.budget_delta
        homes = [home_of(folder, member) for member in simulation.roster.sites]
        books = [(Officer(home, name), Book.at(home, DATASET, *budget)) for home in homes]
    else:
        officer = Officer(home_with("site", folder), name)
        books = [(officer, book) for book in officer.books.all()]
    chosen = [
        (officer, book) for officer, book in books if site in (None, book.site) and dataset in (None, book.dataset)
    ]
    if not chosen:
        known = "; ".join(f"{book.site} with {book.dataset}" for _, book in books)
        raise InputError(f"{folder} has no such site or data set. It has {known}.")
    return chosen


def views_named(books: list[tuple[Officer, Book]], code: str) -> list[tuple[Officer, Book, View]]:
    """The view with this code in each of the books that has it, and at least one."""
    every = [(officer, book, view) for officer, book in books for view in officer.books.views(book)]
    if not (found := [(officer, book, view) for officer, book, view in every if view.code == code.lower()]):
        raise InputError("No view has this code. `fedanon ledger DIR` lists the views, each with its code.")
    return found


def release_or_digest(given: str) -> Release | bytes:
    return bytes.fromhex(given) if re.fullmatch("[0-9a-fA-F]{64}", given) else load_release(given)


def digest_of(release: Release | bytes) -> bytes:
    return release if isinstance(release, bytes) else release.digest
