"""At a site: a proposed change of its rules or its dictionary, and the officer's decision."""

from flask import Blueprint, render_template, request, url_for

from fedanon._console.accounts import OFFICER, STEWARD
from fedanon._console.context import Page, done, officer, open_to, reason_given, status_code
from fedanon.core.errors import FedanonError, InputError

routes = Blueprint("proposals", __name__, url_prefix="/proposals")


@routes.get("/<code>")
@open_to(OFFICER, STEWARD)
def show(code: str) -> Page:
    return _page(code)


@routes.post("/<code>/accept")
@open_to(OFFICER)
def accept(code: str) -> Page:
    try:
        if not request.form.get("read"):
            raise InputError("Nothing was changed. Tick the box to say that you have read the proposal.")
        is_enough = officer().proposals.accept(code, request.form.get("seal", ""))
    except FedanonError as error:
        return _page(code, error)
    then = "The node takes the new rules up by itself." if is_enough else "A second officer must accept it too."
    return done(f"You accepted the proposal. {then}", url_for("requests.waiting"))


@routes.post("/<code>/decline")
@open_to(OFFICER)
def decline(code: str) -> Page:
    try:
        officer().proposals.decline(code, reason_given())
    except FedanonError as error:
        return _page(code, error)
    return done("You declined the proposal. Its proposer is told your reason.", url_for("requests.waiting"))


def _page(code: str, error: FedanonError | None = None) -> Page:
    if not (own := officer()).proposals.has(code):
        text = "It has been accepted, declined or replaced by a later one. The audit log says which."
        return render_template("error.jinja", title="This proposal no longer waits", text=text), 404
    [proposal] = own.proposals.pending(code)
    is_mine = own.name.casefold() in map(str.casefold, proposal.officers)
    page = render_template("proposal.jinja", proposal=proposal, is_mine=is_mine, error=error and str(error))
    return page, status_code(error) if error else 200
