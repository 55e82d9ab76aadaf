"""For the researcher: composing a release from the dictionary, or uploading one."""

import tempfile
from pathlib import Path

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug.datastructures import MultiDict

from fedanon._console import composer, guards
from fedanon._console.accounts import RESEARCHER
from fedanon._console.composer import Form
from fedanon._console.context import Page, account, console, open_to, status_code
from fedanon._console.outlook import outlook, proposal_of, release_file
from fedanon._console.upload import load_text, load_upload
from fedanon._console.workbench import Proposal
from fedanon._deployed import site_settings
from fedanon.core.errors import FedanonError, InputError
from fedanon.core.outputs.statistics.queries import KINDS
from fedanon.core.release.definitions import values_of
from fedanon.core.spec.dictionary import load_dictionary

routes = Blueprint("compose", __name__)

DICTIONARY, DATASET, VIEW = "columns.toml", "patients", "view.csv"


@routes.route("/compose", methods=["GET", "POST"])
@open_to(RESEARCHER)
def compose() -> Page:
    """Every post keeps the draft first. Its `action` is the button that was pressed."""
    if (path := _dictionary()[0]) is None:
        return render_template("no_dictionary.jinja", name=DICTIONARY)
    action, form, dictionary = request.form.get("action", ""), _draft(), load_dictionary(path)
    proposal, fault = None, None
    try:
        text = composer.release_text(form, dictionary, path.name)
        with tempfile.TemporaryDirectory(prefix="fedanon-") as empty:
            proposal = proposal_of(load_text(text, Path(empty), _own_files()), text, form)
    except FedanonError as error:
        fault = error
    if proposal and action == "review":
        return _to_review(proposal)
    if proposal and action == "save":
        return release_file(proposal.release.name, proposal.text)
    has_failed = fault is not None and action in ("review", "save")
    page = render_template(
        "compose.jinja",
        form=form,
        asked_of=composer.asked_of,
        sites=console().home.member().roster.sites,
        columns=dictionary.columns.values(),
        values_of=values_of,
        earlier=[
            (f"releases/{folder}", f"{name} ({folder[-6:]})")
            for folder, name in console().workbench.folders().items()
            if (console().home.releases / folder / VIEW).exists()
        ],
        kinds={kind: (composer.KIND_WORDS.get(kind, kind), own.keys) for kind, own in KINDS.items()},
        outlook=proposal and outlook(proposal),
        fault=fault and str(fault),
        error=str(fault) if has_failed else None,
    )
    return page, 422 if has_failed else 200


@routes.route("/upload", methods=["GET", "POST"])
@open_to(RESEARCHER)
def upload() -> Page:
    dataset, sites = _dictionary()[1], console().home.member().roster.sites
    form, fault = composer.first_draft(sites, dataset), None
    if request.method == "POST":
        form = request.form
        try:
            if not (main := request.files.get("release")):
                raise InputError("Choose a release file.")
            release, text = load_upload(main, [file for file in request.files.getlist("others") if file], _own_files())
            return _to_review(proposal_of(release, text, form))
        except FedanonError as error:
            fault = error
    limit = guards.LARGEST_UPLOAD // guards.MIB
    page = render_template("upload.jinja", form=form, sites=sites, limit=limit, error=fault and str(fault))
    return page, status_code(fault) if fault else 200


def _to_review(proposal: Proposal) -> Page:
    console().workbench.propose(account().name, proposal)
    return redirect(url_for("launches.review"), 303)


def _draft() -> Form:
    """The form as it stands after this request."""
    workbench, action = console().workbench, request.form.get("action")
    form = composer.first_draft(console().home.member().roster.sites, _dictionary()[1])
    if request.method != "POST":
        return MultiDict(workbench.draft(account().name) or form)
    if action != "clear":
        form = MultiDict([pair for pair in request.form.items(multi=True) if pair[0] not in ("action", "csrf_token")])
    form.setlist("query", [str(row) for row in range(len(form.getlist("query")) + (action == "add"))])
    form.setlist("query", form.getlist("query")[: composer.MOST_QUERIES])
    workbench.keep_draft(account().name, list(form.items(multi=True)))
    return form


def _dictionary() -> tuple[Path | None, str]:
    """The dictionary to compose from, and the data set to suggest."""
    home, named = console().home, console().dictionary
    if home.card().role == "site":
        for dataset, own in site_settings(home).datasets.items():
            if own.dictionary:
                return named or home.path / own.dictionary.replace("\\", "/"), dataset
    return named or (path if (path := home.path / DICTIONARY).is_file() else None), DATASET


def _own_files() -> dict[str, Path]:
    """What a researcher's release file may name on this machine."""
    own = {f"releases/{folder}": console().home.releases / folder for folder in console().workbench.folders()}
    return own | ({path.name: path} if (path := _dictionary()[0]) else {})
