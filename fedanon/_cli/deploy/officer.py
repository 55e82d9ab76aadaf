"""`fedanon approve`, `ledger` and `audit`: what a site's officer does. They work on the site's folder alone."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedanon._cli.deploy.proposals import decide_on_proposal
from fedanon.core.errors import InputError
from fedanon.core.text import aligned

if TYPE_CHECKING:
    from fedanon.party.officer import Officer
    from fedanon.party.officer.books import Book

app = typer.Typer()

SiteFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The site's folder.")]


@app.command()
def approve(
    folder: SiteFolder,
    code: Annotated[
        str | None, typer.Argument(help="The code of a release or proposal. Without it, list them.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Approve without being asked.")] = False,
    decline: Annotated[str | None, typer.Option(metavar="REASON", help="Refuse it. The launcher is told why.")] = None,
    each: Annotated[bool, typer.Option("--each", help="Read all that waits, in turn, and be asked each time.")] = False,
) -> None:
    """List the releases and the proposal that wait at this site, or read one and decide."""
    from fedanon._deployed import home_with
    from fedanon.party.officer import Officer

    if each and code is not None:
        raise InputError("Give either a code or --each.")
    if (yes and decline is not None) or (code is None and (yes or decline is not None)):
        raise InputError("Give a release's code with either --yes or --decline. `fedanon approve DIR` lists the codes.")
    officer = Officer(home_with("site", folder), login_name())
    if code is None:
        _list(officer)
        if each:
            _decide_on_each(officer)
    elif decline is None:
        (decide_on_proposal if officer.proposals.has(code) else _decide_on_release)(officer, code, yes)
    elif officer.proposals.has(code):
        officer.proposals.decline(code, decline)
        print("Declined the proposal.")
    elif approval := officer.approvals.revoke(code, decline):
        print(f"Took back the approval of {approval.release}. If it is running, `fedanon cancel` stops it.")
    else:
        print(f"Declined {officer.approvals.decline(code, decline).release.name}.")


def _decide_on_each(officer: "Officer") -> None:
    """The proposal comes first, since a release may wait for it."""
    for proposal in officer.proposals.pending():
        decide_on_proposal(officer, proposal.code, yes=False)
    for code in dict.fromkeys(one.code for one in officer.approvals.pending() if not one.is_approved_by(officer.name)):
        _decide_on_release(officer, code, yes=False)


def _decide_on_release(officer: "Officer", code: str, yes: bool) -> None:
    request = officer.approvals.pending(code)[0]
    print(brief := officer.approvals.brief(request))
    if not yes and not sys.stdin.isatty():
        raise InputError("Nothing was approved, as there is no terminal to ask on. Add --yes to approve.")
    if not yes and not typer.confirm("Approve this release?"):
        print("Nothing was decided. To refuse the release, give --decline REASON.")
        return
    officer.approvals.approve(code, officer.approvals.seal(request, brief))
    print(f"Approved {request.job.release.name}.")
    if len(request.officers) + (not request.is_approved_by(officer.name)) < request.needed:
        print("It starts only when a second officer has approved it too.")


@app.command()
def ledger(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The site's folder, or a state of `simulate`.")],
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this data set.")] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site of a simulation.")] = None,
    override: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Allow one further view: a release file, or its hash.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. An override's is published.")] = None,
    withdraw: Annotated[str | None, typer.Option(metavar="RELEASE", help="Take back an unused override.")] = None,
    drop_rows: Annotated[str | None, typer.Option(metavar="VIEW", help="Erase a view's stored rows.")] = None,
    abandon: Annotated[str | None, typer.Option(metavar="VIEW", help="Give up a view that stopped.")] = None,
    finish: Annotated[
        str | None, typer.Option(metavar="VIEW", help="Let a stopped view finish though a person has withdrawn.")
    ] = None,
    reinstate: Annotated[
        bool, typer.Option("--reinstate", help="Take back withdrawals that the list has lost.")
    ] = False,
    accept_turnover: Annotated[
        bool, typer.Option("--accept-turnover", help="Say that an export's many new ids are other patients.")
    ] = False,
    accept_loss: Annotated[bool, typer.Option("--accept-loss", help="Go on without lost entries.")] = False,
    catch_up: Annotated[bool, typer.Option("--catch-up", help="Enter what the site missed, after a restore.")] = False,
    export: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="With --catch-up: the export that a missed view read.")
    ] = None,
    retire: Annotated[str | None, typer.Option(metavar="SITE", help="Go on for good without this site.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Go ahead without being asked.")] = False,
) -> None:
    """Show a site's budget and earlier views, or decide on an override, a stopped view, a restore or a departure."""
    from fedanon._cli.deploy.ledger import (
        books_in,
        describe_book,
        digest_of,
        release_or_digest,
        sites_behind,
        sites_that_need,
        views_named,
        views_waiting,
    )
    from fedanon.party.officer.books import PRICE_OF_ABANDONING, PRICE_OF_DROPPING
    from fedanon.party.officer.withdrawals import PRICE_OF_FINISHING

    actions = sum(given is not None for given in (override, retire, withdraw, drop_rows, abandon, finish))
    actions += accept_loss + catch_up + reinstate + accept_turnover
    needs_reason = accept_loss or override is not None or retire is not None
    if actions > 1 or needs_reason != (reason is not None) or (export and not catch_up):
        raise InputError(
            "Give --override RELEASE together with --reason TEXT, or --withdraw RELEASE alone. --accept-loss and "
            "--retire need a reason too, --export goes with --catch-up, and every other decision stands alone."
        )
    books = books_in(folder, site, dataset, login_name())
    if (override or withdraw) and len({book.dataset for _, book in books}) > 1:
        raise InputError("This site has several data sets. Choose one with --dataset.")
    for officer, _ in books:
        if accept_loss and reason is not None and (lost := officer.books.accept_loss(reason)):
            print(f"{officer.site} no longer counts what {' and '.join(lost)} lost. The audit log records that.")
        officer.books.require_whole()
    if override is not None and reason is not None:
        release = release_or_digest(override)
        for officer, book in books:
            price = officer.overrides.price(book, release).sentences()
            print(f"The price of this override at {book.site}", *price, sep="\n  ", end="\n\n")
            officer.overrides.grant(book, digest_of(release), reason)
    elif withdraw is not None:
        digest = digest_of(release_or_digest(withdraw))
        if not sum(officer.overrides.take_back(book, digest) for officer, book in books):
            raise InputError("There is no unused override of this release. `fedanon ledger DIR` lists them.")
    elif catch_up:
        for officer in sites_behind(books, bool(export)):
            missed = [f"{one.time}  {one.name}: {one.description}" for one in officer.catching_up.missed()]
            print(f"{officer.site} has missed:", *missed, sep="\n  ")
            if _agrees("\n".join(officer.catching_up.price()), "Catch up?", yes):
                print(*officer.catching_up.catch_up(export or ()), sep="\n", end="\n\n")
    elif retire is not None and reason is not None:
        for officer, book in sites_that_need(books, retire):
            price = [f"The price of retiring {retire} at {book.site}", *officer.retiring.price(book, retire)]
            if _agrees("\n  ".join(price), f"Retire {retire}?", yes):
                officer.retiring.retire(book, retire, reason)
    elif drop_rows is not None:
        views = views_named(books, drop_rows)
        if _agrees(PRICE_OF_DROPPING, "Erase the rows?", yes):
            for officer, book, view in views:
                officer.books.drop_rows(book, view)
    elif abandon is not None:
        views = views_named(books, abandon)
        # In a simulation, some sites may have seen the view end.
        stopped = [(officer, book, view) for officer, book, view in views if view.entry.state == "started"]
        if not stopped:
            raise InputError("This view is not a stopped one, so it cannot be abandoned.")
        if _agrees(PRICE_OF_ABANDONING, "Abandon the view?", yes):
            for officer, book, view in stopped:
                officer.books.abandon(book, view)
    elif finish is not None:
        waiting = views_waiting(books, finish)
        if _agrees(PRICE_OF_FINISHING, "Let the view finish unchanged?", yes):
            for officer, book, holding in waiting:
                officer.withdrawals.finish_unchanged(book, holding)
    elif reinstate:
        _reinstate(books, yes)
    elif accept_turnover:
        _accept_turnover(books, yes)
    print("\n\n".join(describe_book(officer, book) for officer, book in books))


def _reinstate(books: "list[tuple[Officer, Book]]", yes: bool) -> None:
    from fedanon.party.officer.withdrawals import PRICE_OF_REINSTATING

    lost = [(officer, book, count) for officer, book in books if (count := officer.withdrawals.unlisted(book))]
    if not lost:
        raise InputError("Everyone who has withdrawn is still on the list. Take them off it first.")
    for officer, book, count in lost:
        print(f"{book.site}, data set {book.dataset}: the list has lost {count:,}.")
        if _agrees(PRICE_OF_REINSTATING, "Take their withdrawal back?", yes):
            officer.withdrawals.reinstate(book, count)


def _accept_turnover(books: "list[tuple[Officer, Book]]", yes: bool) -> None:
    from fedanon.party.officer.turnover import PRICE_OF_ACCEPTING

    waiting = [(officer, book, found) for officer, book in books if (found := officer.turnovers.waiting(book.dataset))]
    if not waiting:
        raise InputError("No view waits for this. `fedanon check RELEASE DIR` compares the export with the last view.")
    for officer, book, found in waiting:
        print(f"{book.site}, data set {book.dataset}: {found}")
        if _agrees(PRICE_OF_ACCEPTING, "Are they other patients?", yes):
            officer.turnovers.accept(book, str(found))


def _agrees(price: str, question: str, yes: bool) -> bool:
    print(f"{price}\n")
    if not yes and not sys.stdin.isatty():
        raise InputError("Nothing was changed, as there is no terminal to ask on. Add --yes to go ahead.")
    return yes or typer.confirm(question)


@app.command()
def audit(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a site, trustee or coordinator.")],
    head: Annotated[str | None, typer.Option(metavar="HEX", help="A head noted earlier, which must be in it.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each whole entry as a line of JSON.")] = False,
) -> None:
    """Check a member's audit log, and print it."""
    from fedanon._deployed import home_with
    from fedanon.coordinator.journal import Journal
    from fedanon.party.officer import Officer

    home = home_with("site", folder, also=["trustee", "coordinator"])
    is_coordinator = home.card().role == "coordinator"
    log = Journal(home.state) if is_coordinator else Officer(home, login_name()).audit
    entries = log.entries(head)
    named = entries if isinstance(log, Journal) else log.named(entries)
    for line in map(json.dumps, entries) if as_json else aligned(map(_audit_row, named)):
        print(line)
    last = f" Head: {entries[-1]['hash']}" if entries else ""
    print(f"The chain of {len(entries)} entries holds.{last}", file=sys.stderr if as_json else sys.stdout)


def _audit_row(entry: dict[str, Any]) -> list[str]:
    facts = [entry.get("request", "")[:8], *(entry.get(key) for key in ("name", "by", "approved_by", "reason"))]
    return [str(entry["number"]), entry["time"], entry["event"], "  ".join(filter(None, facts))]


def _list(officer: "Officer") -> None:
    from fedanon.party.officer.states import node_fault

    requests, approvals = officer.approvals.pending(), officer.approvals.granted()
    for text in officer.approvals.failed_checks():
        print(f"warning: {text}")
    if requests and (fault := node_fault(officer.approvals.node())):
        print(f"warning: {fault}", file=sys.stderr)
    print(f"Releases pending at {officer.site}: {len(requests)}")
    for request in requests:
        approved = f" ({request.state.words})"
        if any(forecast.refuses for forecast in officer.approvals.forecast(request.job)):
            approved += " (this site's ledger or budget will refuse it)"
        print(f"  {request.code}  {request.job.release.name}, from {request.job.request.launcher}{approved}")
    for proposal in officer.proposals.pending():
        accepted = f" (accepted by {' and '.join(proposal.officers)})" if proposal.officers else ""
        print(f"A proposal waits:\n  {proposal.code}  for {proposal.dataset}, from {proposal.proposer}{accepted}")
    if approvals:
        print("Approved, and running or free to start if asked for again. --decline takes an approval back:")
    for approval in approvals:
        print(f"  {approval.code}  {approval.release} (approved by {approval.approved_by})")


def login_name() -> str:
    """Who runs this command, as the audit log names them."""
    import getpass
    import os

    try:
        return f"officer {os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):
        return "officer"
