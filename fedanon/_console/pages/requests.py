"""At a site: the requests that wait, each one's plan, the dry run, and the officer's decision."""

import threading
from typing import Any

from flask import Blueprint, render_template, request, url_for

from fedanon._console import rules
from fedanon._console.accounts import OFFICER, STEWARD
from fedanon._console.context import Page, account, done, officer, open_to, reason_given, status_code
from fedanon.core.errors import DataError, FedanonError, InputError
from fedanon.core.outputs import enters_ledger
from fedanon.core.release import guarantee
from fedanon.core.release.plan import Sections
from fedanon.party.officer.approvals import Pending

routes = Blueprint("requests", __name__, url_prefix="/requests")

# Each reading holds the whole export in memory.
_reading = threading.Lock()


@routes.get("")
@open_to(OFFICER, STEWARD)
def waiting(error: str | None = None) -> str:
    return render_template("waiting.jinja", approvals=officer().approvals, error=error)


@routes.get("/<code>")
@open_to(OFFICER, STEWARD)
def show(code: str) -> Page:
    return _page(code)


@routes.post("/<code>/approve")
@open_to(OFFICER)
def approve(code: str) -> Page:
    own = officer()
    try:
        if not request.form.get("read"):
            raise InputError("Nothing was approved. Tick the box to say that you have read the request.")
        pending = own.approvals.pending(code)[0]
        own.approvals.approve(code, request.form.get("seal", ""))
    except FedanonError as error:
        return _page(code, error)
    waits = len(pending.officers) + (not pending.is_approved_by(own.name)) < pending.needed
    then = "A second officer must approve it too." if waits else "It starts when every site has approved."
    return done(f"You approved {pending.job.release.name}. {then}", url_for(".waiting"))


@routes.post("/<code>/decline")
@open_to(OFFICER)
def decline(code: str) -> Page:
    try:
        job = officer().approvals.decline(code, reason_given())
    except FedanonError as error:
        return _page(code, error)
    return done(f"You declined {job.release.name}. {job.request.launcher} is told your reason.", url_for(".waiting"))


@routes.post("/<code>/take-back")
@open_to(OFFICER)
def take_back(code: str) -> Page:
    try:
        officer().approvals.take_back(code, reason_given())
    except FedanonError as error:
        return _page(code, error) if _pending(code) else (waiting(str(error)), status_code(error))
    return done("The approval is taken back. A run that has already started goes on.", url_for(".waiting"))


@routes.route("/<code>/override", methods=["GET", "POST"])
@open_to(OFFICER)
def override(code: str) -> Page:
    """What an override could expose, and the form that records one."""
    if not (pending := _pending(code)) or not (book := officer().books.of(pending.job.request.dataset)):
        return _page(code)
    own, release, fault = officer(), pending.job.release, None
    own.books.require_whole()
    with _reading:
        price = {"Take care: what it could expose": own.overrides.price(book, release).sentences()}
    if request.method == "POST":
        try:
            if request.form.get("seal") != own.approvals.seal(pending, price):
                raise InputError("No override was recorded: this page has changed since it was shown. Read it again.")
            own.overrides.grant(book, release.digest, reason_given())
            return done("The override is recorded. It does not approve the release.", url_for(".show", code=code))
        except InputError as error:
            fault = str(error)
    page = render_template(
        "override.jinja", pending=pending, price=price, seal=own.approvals.seal(pending, price), error=fault
    )
    return page, 422 if fault else 200


@routes.post("/<code>/dry-run")
@open_to(OFFICER, STEWARD)
def dry_run(code: str) -> Page:
    """Only a steward is shown cells and rows. An officer gets the verdict, and the columns at fault."""
    from fedanon.party.prepare import check, wording

    if not (pending := _pending(code)) or not (dataset := officer().books.dataset(pending.job.request.dataset)):
        return _page(code)
    release, sees_cells = pending.job.release, account().has(STEWARD)
    try:
        with _reading:
            run = check.dry_run(release, dataset.source, dataset.mapping)
    except DataError as error:
        return _page(code, error if sees_cells else DataError("The data cannot be read. A steward can see why."))
    return render_template(
        "dry_run.jinja",
        pending=pending,
        fits=not run.errors,
        has_doubts=bool(run.tolerated or run.repeats),
        faults=[(problem, "stops the release") for problem in run.refused] + run.tolerated,
        sees_cells=sees_cells,
        verdict=wording.stopped(run) if run.errors else wording.verdict(run),
        findings="\n".join(wording.findings(release, run)),
    )


def _pending(code: str) -> Pending | None:
    return next((one for one in officer().approvals.pending() if one.code == code), None)


def _in_two(plan: Sections) -> tuple[Sections, Sections]:
    """The plain words, which end with the guarantee, and the exact terms. Their warnings are repeated early."""
    sections, end = list(plan.items()), list(plan).index(guarantee.HEADING) + 1
    outline, details = dict(sections[:end]), dict(sections[end:])
    if warnings := [item for items in details.values() for item in items if item.startswith("Warning")]:
        outline["Warnings, from the exact terms below"] = warnings
    return outline, details


def _page(code: str, error: FedanonError | None = None) -> Page:
    if (pending := _pending(code)) is None:
        text = "It has started, or was decided, cancelled or replaced. Nothing was changed. The audit log says more."
        return render_template("error.jinja", title="This request no longer waits", text=text), 404
    own, release = officer(), pending.job.release
    plan, forecasts = own.approvals.plan(pending), own.approvals.forecast(pending.job)
    outline, details = _in_two(plan)
    beside: dict[str, Any] = {}
    if (dataset := own.books.dataset(pending.job.request.dataset)) and (book := own.books.of(dataset.name)):
        beside = {
            "rules": rules.main_rules(dataset.policy),
            "has_dictionary": dataset.dictionary is not None,
            "gauges": rules.gauges(book.budget, release),
            "views": own.books.views(book),
            "has_override": release.digest.hex() in book.ledger.overrides(),
        }
    page = render_template(
        "request.jinja",
        pending=pending,
        outline=outline,
        details=details,
        seal=own.approvals.seal(pending, plan),
        is_mine=own.name.casefold() in map(str.casefold, pending.officers),
        is_doomed=any(found.refuses for found in forecasts),
        may_override=bool(enters_ledger(release) and beside and beside["views"]),
        beside=beside,
        error=error and str(error),
    )
    return page, status_code(error) if error else 200
