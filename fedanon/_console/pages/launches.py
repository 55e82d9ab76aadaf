"""For the researcher: who is connected, and launching, watching, cancelling and fetching a release."""

import threading

from flask import Blueprint, abort, redirect, render_template, request, url_for

from fedanon._console import asking, shelf
from fedanon._console.accounts import RESEARCHER
from fedanon._console.context import PAGE_ROWS, Page, account, console, done, open_to, rows_skipped, status_code
from fedanon._console.outlook import outlook, release_file
from fedanon._console.workbench import Launch
from fedanon.core.errors import FedanonError, RefusedError
from fedanon.core.net.outcome import DONE
from fedanon.core.net.status import RequestStatus, request_status
from fedanon.core.release.folder import keep_copy

routes = Blueprint("launches", __name__)

_launching, _fetching = threading.Lock(), threading.Lock()


@routes.get("/launches")
@open_to(RESEARCHER)
def listed() -> Page:
    workbench, status, fault = console().workbench, None, None
    try:
        status = asking.status(console().home)
        for ended in status.recent:
            workbench.settle(ended)
    except FedanonError as error:
        fault = str(error)
    launches, total = workbench.launches(PAGE_ROWS, rows_skipped())
    pending = {one.id: one for one in status.pending} if status else {}
    return render_template(
        "launches.jinja", status=status, fault=fault, launches=launches, total=total, pending=pending
    )


@routes.route("/review", methods=["GET", "POST"])
@open_to(RESEARCHER)
def review() -> Page:
    """The whole plan, and the button that launches it."""
    fault = None
    if request.method == "POST":
        try:
            if run := _launch(request.form.get("seal", "")):
                return done("The sites have been asked.", url_for(".show", run=run))
        except FedanonError as error:
            fault = error
    if (proposal := console().workbench.proposal(account().name)) is None:
        return redirect(url_for(".listed"), 303)
    page = render_template("review.jinja", proposal=proposal, outlook=outlook(proposal), error=fault and str(fault))
    return page, status_code(fault) if fault else 200


@routes.get("/launches/<run>")
@open_to(RESEARCHER)
def show(run: str) -> Page:
    status, fault = None, None
    try:
        status = _catch_up(_known(run))
    except FedanonError as error:
        fault = str(error)
    return render_template("launch.jinja", launch=_known(run), status=status, fault=fault)


@routes.post("/launches/<run>/cancel")
@open_to(RESEARCHER)
def cancel(run: str) -> Page:
    launch = _known(run)
    asking.ask(console().home, lambda launcher: launcher.cancel(bytes.fromhex(launch.id)))
    return done(f"You cancelled {launch.name}.", url_for(".show", run=run))


@routes.get("/launches/<run>/release.toml")
@open_to(RESEARCHER)
def saved(run: str) -> Page:
    launch = _known(run)
    return release_file(launch.name, launch.text)


def _known(run: str) -> Launch:
    return console().workbench.launch(run) or abort(404)


def _launch(seal: str) -> str | None:
    """The new request's id, or None if there is nothing to launch, as after a second click."""
    home, workbench = console().home, console().workbench
    with _launching:
        if (new := workbench.proposal(account().name)) is None:
            return None
        if seal != new.seal:
            raise RefusedError("Nothing was launched: the release has changed since it was shown. Read it again.")
        run = asking.ask(home, lambda launcher: launcher.submit(new.release, new.sites, new.dataset), patient=True)
        workbench.record(account().name, run, new)
    return run.hex()


def _catch_up(launch: Launch) -> RequestStatus | None:
    """Learn what has become of it, and fetch its files once it is done. Returns its status while it is pending."""
    home, workbench, run = console().home, console().workbench, bytes.fromhex(launch.id)
    exit_code = launch.exit_code
    if exit_code is None:
        status = request_status(asking.ask(home, lambda launcher: launcher.state(run)))
        if (exit_code := status.exit_code) is None:
            return status
        workbench.settle(status)
    if exit_code == DONE and launch.folder is None:
        with _fetching:
            files = asking.ask(home, lambda launcher: launcher.fetch(run), patient=True)
            folder = keep_copy(home.releases, launch.name, files).name
        shelf.verified(home, folder)
        workbench.deliver(launch, folder)
    return None
