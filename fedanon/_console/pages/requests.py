"""At a site: the requests that wait, each one's page and state, the dry run, and the officer's decision."""

import threading
from collections.abc import Callable

from flask import Blueprint, abort, redirect, render_template, request, url_for

from fedanon._console import rules
from fedanon._console.accounts import OFFICER, STEWARD
from fedanon._console.context import Page, account, done, officer, open_to, reason_given, status_code
from fedanon.core.errors import DataError, FedanonError, InputError
from fedanon.party.books.ledger import MAX_REASON
from fedanon.party.officer.approvals import Pending
from fedanon.party.officer.states import node_fault

routes = Blueprint("requests", __name__, url_prefix="/requests")

LATELY = 10
# Each reading holds the whole export in memory.
_reading = threading.Lock()
# Two clicks on one button come at once, and the second must find what the first has done.
_deciding = threading.Lock()


@routes.get("")
@open_to(OFFICER, STEWARD)
def waiting() -> Page:
    approvals = (own := officer()).approvals
    fault = node_fault(approvals.node())
    return render_template("waiting.jinja", officer=own, approvals=approvals, past=approvals.past(LATELY), fault=fault)


@routes.get("/<code>")
@open_to(OFFICER, STEWARD)
def show(code: str) -> Page:
    return _page(code)


@routes.post("/<code>/approve")
@open_to(OFFICER)
def approve(code: str) -> Page:
    def decide() -> None:
        if not request.form.get("read"):
            raise InputError("Nothing was approved. Tick the box to say that you have read the request.")
        officer().approvals.approve(code, request.form.get("seal", ""))

    return _decided(code, "approved", decide)


@routes.post("/<code>/decline")
@open_to(OFFICER)
def decline(code: str) -> Page:
    return _decided(code, "refused", lambda: officer().approvals.decline(code, reason_given()))


@routes.post("/<code>/take-back")
@open_to(OFFICER)
def take_back(code: str) -> Page:
    try:
        officer().approvals.take_back(code, reason_given())
    except FedanonError as error:
        return _page(code, error)
    return done("The approval is taken back. A run that has already started goes on.", url_for(".show", code=code))


@routes.route("/<code>/override", methods=["GET", "POST"])
@open_to(OFFICER)
def override(code: str) -> Page:
    """What an override could expose, and the form that records one."""
    own, fault = officer(), None
    if not (pending := _pending(code)) or not (book := own.books.of(pending.job.request.dataset)):
        return _page(code)
    if not own.overrides.can_help(pending.job):
        return _page(code, InputError("An override cannot help this request, or one is recorded already."))
    own.books.require_whole()
    with _reading:
        price = own.overrides.price(book, pending.job.release).sentences()
    seal = own.approvals.seal(pending, price)
    if request.method == "POST":
        try:
            if request.form.get("seal") != seal:
                raise InputError("No override was recorded: this page has changed since it was shown. Read it again.")
            own.overrides.grant(book, pending.job.release.digest, reason_given())
            return done("The override is recorded. It does not approve the release.", url_for(".show", code=code))
        except InputError as error:
            fault = str(error)
    page = render_template("override.jinja", pending=pending, price=price, seal=seal, longest=MAX_REASON, error=fault)
    return page, 422 if fault else 200


@routes.post("/<code>/dry-run")
@open_to(OFFICER, STEWARD)
def dry_run(code: str) -> Page:
    """Only a steward is shown cells and rows. An officer gets the verdict, and the columns at fault."""
    from fedanon.party.node.dry_run import try_data
    from fedanon.party.prepare import wording

    if not (pending := _pending(code)) or not (dataset := officer().books.dataset(pending.job.request.dataset)):
        return _page(code)
    release, sees_cells = pending.job.release, account().has(STEWARD)
    try:
        with _reading:
            run = try_data(release, dataset, officer().books.home)
    except DataError as error:
        return _page(code, error if sees_cells else DataError("The data cannot be read. A steward can see why."))
    return render_template(
        "dry_run.jinja",
        pending=pending,
        run=run,
        turnover=run.errors and officer().turnovers.waiting(dataset.name),
        sees_cells=sees_cells,
        verdict=wording.stopped(run) if run.errors else wording.verdict(run),
        findings="\n".join(wording.findings(release, run)),
    )


def _decided(code: str, event: str, decide: Callable[[], object]) -> Page:
    """The request's page then tells its state. A decision that this officer has already made is not made again."""
    own = officer()
    with _deciding:
        if pending := _pending(code):
            is_made = event == "approved" and pending.is_approved_by(own.name)
        else:
            entries = [entry for past in own.approvals.past(1, code) for entry in past.entries]
            if not (is_made := any((one["event"], one.get("by")) == (event, own.name) for one in entries)):
                return _page(code, InputError("Nothing was changed, because this request no longer waits."))
        try:
            if not is_made:
                decide()
        except FedanonError as error:
            return _page(code, error)
    return redirect(url_for(".show", code=code), 303)


def _pending(code: str) -> Pending | None:
    return next((one for one in officer().approvals.pending() if one.code == code), None)


def _page(code: str, error: FedanonError | None = None) -> Page:
    own, status = officer(), status_code(error) if error else 200
    if (pending := _pending(code)) is None:
        [past] = own.approvals.past(1, code) or abort(404)
        granted = next((one for one in own.approvals.granted() if one.code == code), None)
        return render_template("past.jinja", past=past, granted=granted, error=error and str(error)), status
    brief, dataset = own.approvals.brief(pending), own.books.dataset(pending.job.request.dataset)
    book = dataset and own.books.of(dataset.name)
    page = render_template(
        "request.jinja",
        pending=pending,
        brief=brief,
        seal=own.approvals.seal(pending, brief),
        is_mine=pending.is_approved_by(own.name),
        may_override=own.overrides.can_help(pending.job),
        rules=dataset and rules.main_rules(dataset.policy),
        gauges=book and rules.gauges(book.budget, pending.job.release),
        error=error and str(error),
    )
    return page, status
