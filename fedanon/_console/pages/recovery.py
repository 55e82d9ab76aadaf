"""At a site: the ways on after a lost record, a restored backup, or a site's leaving. Each shows its price first."""

import hashlib
import threading

from flask import Blueprint, abort, render_template, request, url_for

from fedanon._console.accounts import OFFICER
from fedanon._console.context import Page, done, officer, open_to, reason_given, status_code
from fedanon.core.errors import DataError, FedanonError, InputError, RefusedError

routes = Blueprint("recovery", __name__, url_prefix="/ledger")

# Two clicks on one button come at once, and the second must find what the first has done.
_deciding = threading.Lock()


@routes.post("/accept-loss")
@open_to(OFFICER)
def accept_loss() -> Page:
    with _deciding:
        if not officer().books.loss():
            raise InputError("Nothing was changed, because this hospital's records lack nothing now.")
        officer().books.accept_loss(reason_given())
    return done("This hospital goes on without what was lost. The audit log records that.", url_for("books.ledger"))


@routes.route("/catch-up", methods=["GET", "POST"])
@open_to(OFFICER)
def catch_up() -> Page:
    """From today's export. An older one holds patients' rows, which the console never takes."""
    own, fault = officer().catching_up, None
    with _deciding:
        missed, price = own.missed(), own.price()
        if request.method == "POST" and missed:
            try:
                _require_shown(missed, price)
                return render_template("catch_up.jinja", missed=[], entered=own.catch_up())
            except DataError:  # it can quote a cell
                fault = "Nothing was changed: the data cannot be read. A steward can see why under Health."
            except FedanonError as error:
                fault = str(error)
    shown = {"missed": missed, "entered": [], "price": price, "seal": _seal(missed, price)}
    return render_template("catch_up.jinja", error=fault, **shown), 409 if fault else 200


@routes.route("/retire/<dataset>/<site>", methods=["GET", "POST"])
@open_to(OFFICER)
def retire(dataset: str, site: str) -> Page:
    own, fault = officer(), None
    book = own.books.of(dataset) or abort(404)
    own.books.require_whole()
    with _deciding:
        if site in own.retiring.retired(book):
            return done(f"{site} is retired.", url_for("books.ledger"))
        price = own.retiring.price(book, site)
        if request.method == "POST":
            try:
                _require_shown(price)
                own.retiring.retire(book, site, reason_given())
                return done(f"{site} is retired.", url_for("books.ledger"))
            except FedanonError as error:
                fault = error
    shown = {"site": site, "price": price, "seal": _seal(price), "has_left": site in own.retiring.absent(book)}
    return render_template("retire.jinja", error=fault and str(fault), **shown), status_code(fault) if fault else 200


def _seal(*shown: object) -> str:
    return hashlib.sha256(repr(shown).encode()).hexdigest()


def _require_shown(*shown: object) -> None:
    if request.form.get("seal") != _seal(*shown):
        raise RefusedError("Nothing was changed: this page has changed since it was shown. Read it again.")
