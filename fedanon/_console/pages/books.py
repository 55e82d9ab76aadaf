"""At a site: each data set's budget, views, overrides and withdrawals, and its policy and dictionary."""

from typing import Any

from flask import Blueprint, abort, render_template, request, url_for

from fedanon._console import rules
from fedanon._console.accounts import OFFICER, STEWARD
from fedanon._console.context import PAGE_ROWS, Page, account, console, done, officer, open_to, rows_skipped
from fedanon.core.errors import DataError, InputError
from fedanon.core.release.guarantee import in_a_line
from fedanon.party.officer.books import PRICE_OF_A_LOSS, PRICE_OF_ABANDONING, PRICE_OF_DROPPING, Book, View
from fedanon.party.officer.turnover import PRICE_OF_ACCEPTING
from fedanon.party.officer.withdrawals import PRICE_OF_FINISHING, PRICE_OF_REINSTATING, WithdrawnList

routes = Blueprint("books", __name__)


@routes.get("/ledger")
@open_to(OFFICER, STEWARD)
def ledger() -> Page:
    own, skip = officer(), rows_skipped()
    loss = own.books.loss()
    books: list[dict[str, Any]] = [
        {
            "dataset": book.dataset,
            "gauges": rules.gauges(book.budget),
            "charges": book.budget.charges()[::-1],
            "allowance": (float(book.budget.allowance_left()), float(book.budget.allowance)),
            "fits": book.fits.entries()[::-1],
            "most_fits": getattr(own.books.policy(book.dataset), "most_fits", 0),
            "views": own.books.views(book)[::-1],
            "overrides": own.audit.named(
                [{"release": digest, "reason": reason} for digest, reason in book.ledger.overrides().items()]
            ),
            "withdrawals": _withdrawals(book),
            "unlisted": own.withdrawals.unlisted(book),
            "turnover": own.turnovers.waiting(book.dataset),
            "partners": own.retiring.candidates(book),
            "retired": own.retiring.retired(book),
        }
        for book in own.books.all()
    ]
    return render_template(
        "ledger.jinja",
        books=books,
        shown=slice(skip, skip + PAGE_ROWS),
        total=max(len(book[key]) for book in books for key in ("charges", "fits", "views")),
        prices={
            "drop": PRICE_OF_DROPPING,
            "abandon": PRICE_OF_ABANDONING,
            "finish": PRICE_OF_FINISHING,
            "reinstate": PRICE_OF_REINSTATING,
            "turnover": PRICE_OF_ACCEPTING,
            "loss": PRICE_OF_A_LOSS,
        },
        officer=own,
        loss=loss,
    )


@routes.post("/ledger/withdraw-override")
@open_to(OFFICER)
def withdraw_override() -> Page:
    book, release = _book(), request.form.get("release", "")
    if release not in book.ledger.overrides() or not officer().overrides.take_back(book, bytes.fromhex(release)):
        raise InputError("This override has been used or taken back already.")
    return done("The override is taken back.", url_for(".ledger"))


@routes.post("/ledger/drop-rows")
@open_to(OFFICER)
def drop_rows() -> Page:
    officer().books.drop_rows(book := _book(), _view(book))
    return done("The view's stored rows are erased.", url_for(".ledger"))


@routes.post("/ledger/abandon")
@open_to(OFFICER)
def abandon() -> Page:
    officer().books.abandon(book := _book(), _view(book))
    return done("The view is abandoned.", url_for(".ledger"))


@routes.post("/ledger/finish")
@open_to(OFFICER)
def finish() -> Page:
    own, book = officer(), _book()
    held = [view for view in own.withdrawals.of(book).views if view.code == request.form.get("view")]
    own.withdrawals.finish_unchanged(book, held[0] if held else abort(404))
    return done("The view can now be finished unchanged.", url_for(".ledger"))


@routes.post("/ledger/reinstate")
@open_to(OFFICER)
def reinstate() -> Page:
    officer().withdrawals.reinstate(_book(), request.form.get("persons", 0, int))
    return done("Their withdrawal is taken back.", url_for(".ledger"))


@routes.post("/ledger/accept-turnover")
@open_to(OFFICER)
def accept_turnover() -> Page:
    officer().turnovers.accept(_book(), request.form.get("turnover", ""))
    return done("The new ids count as other patients. The release can be launched again.", url_for(".ledger"))


@routes.get("/policy")
@open_to(OFFICER, STEWARD)
def policy() -> Page:
    home, held = console().home, officer().books.in_force()
    datasets = [
        {
            "name": dataset.name,
            "rules": rules.main_rules(dataset.policy),
            "keys": rules.every_key(dataset.policy),
            "fingerprint": dataset.dictionary and dataset.dictionary.fingerprint,
            "columns": rules.entries(dataset.dictionary, dataset.policy) if dataset.dictionary else [],
        }
        for dataset in map(held.dataset, held.settings.datasets)
    ]
    guarantee = in_a_line(home.member().roster.has_four_seats) if home.roster_file.exists() else None
    return render_template("policy.jinja", datasets=datasets, guarantee=guarantee, record=held.record)


def _withdrawals(book: Book) -> WithdrawnList | str:
    """Or why they are not known. That can quote an id, which only a steward is shown."""
    try:
        return officer().withdrawals.of(book)
    except DataError as error:
        return str(error) if account().has(STEWARD) else "The list cannot be read. A steward can see why."
    except InputError as error:
        return str(error)


def _book() -> Book:
    (own := officer()).books.require_whole()
    return own.books.of(request.form.get("dataset", "")) or abort(404)


def _view(book: Book) -> View:
    return {view.code: view for view in officer().books.views(book)}.get(request.form.get("view", "")) or abort(404)
