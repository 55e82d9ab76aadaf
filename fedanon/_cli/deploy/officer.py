"""`fedanon approve`, `ledger` and `audit`: what a site's officer does. They work on the site's folder alone."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedanon.core.errors import InputError, RefusedError, VerificationError

if TYPE_CHECKING:
    from fedanon.core.net.request import Job
    from fedanon.party.books.desk import Desk

app = typer.Typer()

SiteFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The site's folder.")]
# A launcher chooses both texts, so with fewer digits it could find two releases that have one code.
CODE_DIGITS = 40


@app.command()
def approve(
    folder: SiteFolder,
    code: Annotated[str | None, typer.Argument(help="The code of a waiting release. Without it, list them.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Approve without being asked.")] = False,
    decline: Annotated[str | None, typer.Option(metavar="REASON", help="Refuse it. The launcher is told why.")] = None,
) -> None:
    """List the releases that wait at this site, or read one's plan and decide."""
    from fedanon._deployed import home_with
    from fedanon.party.books.desk import Desk

    if (yes and decline is not None) or (code is None and (yes or decline is not None)):
        raise InputError("Give a release's code with either --yes or --decline. `fedanon approve DIR` lists the codes.")
    member = home_with("site", folder).member()
    desk = Desk(member.home.state, member.name)
    jobs = desk.pending(member.roster)
    unused = {subject: about for subject, about in desk.approvals().items() if all(j.subject != subject for j in jobs)}
    if code is None:
        print(f"Releases pending at {member.name}: {len(jobs)}")
        for job in jobs:
            officer = desk.standing(job).officer
            about = f"{job.release.name}, from {job.request.launcher}"
            print(f"  {job.subject[:CODE_DIGITS]}  {about}{f' (approved by {officer})' if officer else ''}")
        if unused:
            print("Approved, and running or free to start if asked for again. --decline takes an approval back:")
        for subject, (name, officer) in unused.items():
            print(f"  {subject[:CODE_DIGITS]}  {name} (approved by {officer})")
        return
    for subject, (name, _) in unused.items():
        if decline is not None and subject[:CODE_DIGITS] == code.lower():
            desk.revoke(subject, _officer(), decline)
            print(f"Took back the approval of {name}. If it is running, `fedanon cancel` stops it.")
            return
    chosen = [job for job in jobs if job.subject[:CODE_DIGITS] == code.lower()]
    if len({job.subject for job in chosen}) != 1:
        raise InputError(
            "No pending release has this code. `fedanon approve DIR` lists the codes while the node is connected. "
            "They differ from requests' ids."
        )
    if decline is not None:
        for job in chosen:
            desk.refuse(job, RefusedError(f"{member.name}'s officer declined this release: {decline}"), by=_officer())
        print(f"Declined {chosen[0].release.name}.")
        return
    _present(chosen[0], desk)
    if not yes and not sys.stdin.isatty():
        raise InputError("Nothing was approved, as there is no terminal to ask on. Add --yes to approve.")
    if not yes and not typer.confirm("Approve this release?"):
        print("Nothing was decided. To refuse the release, give --decline REASON.")
        return
    desk.approve(chosen[0], _officer())
    print(f"Approved {chosen[0].release.name}.")


@app.command()
def ledger(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The site's folder, or a state of `simulate`.")],
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this data set.")] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site of a simulation.")] = None,
    override: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Allow one further view: a release file, or its hash.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It is published with the view.")] = None,
    withdraw: Annotated[str | None, typer.Option(metavar="RELEASE", help="Take back an unused override.")] = None,
) -> None:
    """Show a site's budget and earlier views, or record an override."""
    from fedanon._cli.deploy.ledger import books_in, release_digest

    if (override is None) != (reason is None) or (override and withdraw):
        raise InputError("Give --override RELEASE together with --reason TEXT, or --withdraw RELEASE alone.")
    books = books_in(folder, site, dataset)
    if (override or withdraw) and len({book.dataset for book in books}) > 1:
        raise InputError("This site has several data sets. Choose one with --dataset.")
    if override is not None and reason is not None:
        digest = release_digest(override)
        for book in books:
            book.override(digest, reason, _officer())
    elif withdraw is not None:
        digest = release_digest(withdraw)
        if not sum(book.withdraw(digest, _officer()) for book in books):
            raise InputError("There is no unused override of this release. `fedanon ledger DIR` lists them.")
    print("\n\n".join(book.describe() for book in books))


@app.command()
def audit(
    folder: SiteFolder,
    head: Annotated[str | None, typer.Option(metavar="HEX", help="A head noted earlier, which must be in it.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each whole entry as a line of JSON.")] = False,
) -> None:
    """Check a site's audit log, and print it."""
    from fedanon._deployed import home_with
    from fedanon.core.text import printable
    from fedanon.party.books.desk import Desk

    home = home_with("site", folder)
    entries = Desk(home.state, home.card().name).entries()
    if head is not None and head.lower() not in {entry["hash"] for entry in entries}:
        raise VerificationError("No entry has this hash, so the log was cut short or rewritten. Compare with a backup.")
    for entry in entries:
        facts = [entry.get("request", "")[:8], *(entry.get(key) for key in ("name", "by", "approved_by", "reason"))]
        brief = f"{entry['number']:>5}  {entry['time']}  {entry['event']:<9}  {'  '.join(filter(None, facts))}"
        print(json.dumps(entry) if as_json else printable(brief.rstrip()))
    last = f" Head: {entries[-1]['hash']}" if entries else ""
    print(f"The chain of {len(entries)} entries holds.{last}", file=sys.stderr if as_json else sys.stdout)


def _present(job: "Job", desk: "Desk") -> None:
    from fedanon.core.release.plan import describe

    print(describe(job.release, len(job.seating.sites)).rstrip())
    print(f"\nAsked for by: {job.request.launcher}\nData set:     {job.request.dataset}")
    print(f"Sites:        {', '.join(job.seating.sites)}\nTrustees:     {', '.join(job.seating.trustees)}")
    print(f"Release hash: {job.release.digest.hex()}")
    if hold := desk.standing(job).hold:
        print(f"\nTake care: before this, {hold}. Trying again with small changes is a way to probe a site's data.")


def _officer() -> str:
    import getpass
    import os

    try:
        return f"officer {os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):
        return "officer"
