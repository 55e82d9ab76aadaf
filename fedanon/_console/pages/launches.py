"""For the researcher: who is connected, and launching, watching, cancelling and fetching a release."""

import threading

from flask import Blueprint, abort, redirect, render_template, request, url_for

from fedanon._console import asking, launching, shelf
from fedanon._console.accounts import RESEARCHER
from fedanon._console.composer.table import followable
from fedanon._console.context import PAGE_ROWS, Page, account, console, done, open_to, rows_skipped, status_code
from fedanon._console.outlook import agreed, outlook, release_file
from fedanon._console.workbench import Launch
from fedanon.core.errors import FedanonError, RefusedError
from fedanon.core.outputs import is_count
from fedanon.core.release.count import Counted, counted_in

routes = Blueprint("launches", __name__)

_launching = threading.Lock()


@routes.get("/launches")
@open_to(RESEARCHER)
def listed() -> Page:
    workbench, status, fault = console().workbench, None, None
    try:
        status = launching.catch_up_with_all(console().home)
    except FedanonError as error:
        fault = str(error)
    launches, total = workbench.launches(PAGE_ROWS, rows_skipped())
    pending = {one.id: one for one in status.pending} if status else {}
    shown = {"launches": launches, "total": total, "drafts": workbench.drafts(account().name)}
    return render_template("launches.jinja", status=status, fault=fault, pending=pending, **shown)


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
        status = launching.catch_up(console().home, _known(run))
    except FedanonError as error:
        fault = str(error)
    launch, dictionary = _known(run), agreed()[0]
    tables = followable(console().workbench.finished(), dictionary.name) if launch.folder and dictionary else []
    is_latest = any(one.launch.folder == launch.folder for one in tables)
    shown = {"launch": launch, "status": status, "fault": fault, "can_be_followed": is_latest}
    return render_template("launch.jinja", answer=_answer(launch), **shown)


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


def _answer(launch: Launch) -> Counted | str | None:
    """Of a finished count: its figures, or why there are none."""
    if launch.folder is None or "on_allowance" not in launch.text:
        return None
    try:
        _, signed, files = shelf.verified(console().home, launch.folder)
        return counted_in(files, bytes.fromhex(launch.id)) if is_count(signed.release) else None
    except FedanonError as error:
        return str(error)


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
        return launching.send(home, account().name, new)
