"""For the researcher: composing a release from the dictionary or uploading one, and the drafts of both."""

from dataclasses import replace
from pathlib import Path

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug.datastructures import MultiDict

from fedanon._console import guards
from fedanon._console.accounts import RESEARCHER
from fedanon._console.composer import Composer, whom_at_first, whom_fields
from fedanon._console.composer.persons import names_in
from fedanon._console.composer.table import FOLLOW_UP, followable
from fedanon._console.context import Page, account, console, done, download, open_to, status_code, typed
from fedanon._console.fields import Sheet, Typed
from fedanon._console.outlook import DICTIONARY, agreed, outlook, own_files, proposal_of, release_file
from fedanon._console.upload import files_of, load_with_files, text_of
from fedanon._console.workbench import TEXT, Draft, Proposal
from fedanon.core.errors import FedanonError, InputError
from fedanon.core.spec.dictionary import Dictionary, load_dictionary
from fedanon.core.spec.domain import CategoryDomain
from fedanon.core.text import as_text

routes = Blueprint("compose", __name__)

LONGEST_EDITED = 200_000  # characters of a release file that the page can send back


@routes.route("/compose", methods=["GET", "POST"])
@open_to(RESEARCHER)
def compose() -> Page:
    """Every post keeps the draft first. Its `action` is the button that was pressed, and the script sends none."""
    if (path := agreed()[0]) is None:
        return render_template("no_dictionary.jinja", name=DICTIONARY)
    action, dictionary = request.form.get("action", ""), load_dictionary(path)
    draft = _posted(action) if request.method == "POST" else _opened(dictionary)
    composer, proposal, fault = _composer(dictionary, draft.typed), None, None
    try:
        proposal = _proposal(composer, path, draft)
    except FedanonError as error:
        fault = str(error)
    if proposal and action == "review":
        return _to_review(proposal)
    if proposal and action == "save":
        return release_file(proposal.release.name, proposal.text)
    has_failed = fault is not None and action in ("review", "save")
    page = render_template(
        "compose.jinja",
        draft=draft,
        composer=composer,
        outlook=proposal and outlook(proposal),
        fault=fault,
        error=fault if has_failed else None,
    )
    return page, 422 if has_failed else 200


@routes.get("/compose/values")
@open_to(RESEARCHER)
def values() -> Page:
    """Of a category that has too many for the form."""
    column = load_dictionary(agreed()[0] or abort(404)).columns.get(request.args.get("of", ""))
    if column is None or not isinstance(column.domain, CategoryDomain):
        abort(404)
    return download("".join(f"{as_text(name)}\n" for name in names_in(column.domain)).encode(), "values.txt")


@routes.route("/upload", methods=["GET", "POST"])
@open_to(RESEARCHER)
def upload() -> Page:
    """The files stay with the draft, so that after an error only the faulty one is sent again."""
    sites, fault = console().home.member().roster.sites, None
    first = Draft(MultiDict([*whom_at_first(sites, agreed()[1]), (TEXT, "")]))
    draft = console().workbench.draft(account().name, request.values.get("draft", "")) or first
    if request.method == "POST":
        try:
            draft = _with_uploads(draft)
            console().workbench.keep_draft(account().name, draft)
            if main := request.files.get("release"):
                draft.typed[TEXT], draft.typed["name"] = text_of(main), main.filename or ""
                console().workbench.keep_draft(account().name, draft)
            if not (text := draft.typed[TEXT]):
                raise InputError("Choose a release file.")
            release = load_with_files(text, draft.files, own_files())
            return _to_review(proposal_of(release, text, Sheet(whom_fields(sites), draft.typed), draft))
        except FedanonError as error:
            fault = error
    page = render_template(
        "upload.jinja",
        draft=draft,
        form=Sheet(whom_fields(sites), draft.typed).form,
        text=draft.typed.get(TEXT, ""),
        longest=LONGEST_EDITED,
        limit=guards.LARGEST_UPLOAD // guards.MIB,
        error=fault and str(fault),
    )
    return page, status_code(fault) if fault else 200


@routes.post("/launches/<run>/copy")
@open_to(RESEARCHER)
def copy(run: str) -> Page:
    """A new draft, so that no other is lost. With `follow`, that of a follow-up."""
    launch, sites = console().workbench.launch(run) or abort(404), console().home.member().roster.sites
    whom = whom_at_first([site for site in launch.sites.split(", ") if site in sites], agreed()[1])
    draft = console().workbench.copy_of(launch) or Draft(MultiDict([*whom, ("name", launch.name), (TEXT, launch.text)]))
    if request.form.get("follow") and (path := agreed()[0]):
        fields = _first_draft(load_dictionary(path))
        for key in {"purpose", "investigator", "ethics", "recipient", "site", "dataset", "persons"} & set(draft.typed):
            fields.setlist(key, draft.typed.getlist(key))
        fields.update({"name": f"{launch.name}, followed up", "view.kind": FOLLOW_UP})
        fields["view.follows"] = f"releases/{launch.folder}"
        draft = Draft(fields)
    console().workbench.keep_draft(account().name, draft)
    return redirect(url_for(draft.page, draft=draft.id), 303)


@routes.post("/drafts/delete")
@open_to(RESEARCHER)
def delete() -> Page:
    console().workbench.drop_draft(account().name, request.form.get("draft", ""))
    return done("The draft is deleted.", url_for("launches.listed"))


def _composer(dictionary: Dictionary, fields: Typed) -> Composer:
    earlier = followable(console().workbench.finished(), path.name) if (path := agreed()[0]) else []
    return Composer(dictionary, console().home.member().roster.sites, earlier, fields)


def _first_draft(dictionary: Dictionary) -> Typed:
    return _composer(dictionary, MultiDict()).first_draft(agreed()[1], console().home.member().roster.has_four_seats)


def _proposal(composer: Composer, path: Path, draft: Draft) -> Proposal:
    text, followed = composer.release_text(path.name), composer.table.followed
    # An earlier table that was uploaded may name files.
    files = earlier.files if followed and (earlier := console().workbench.copy_of(followed.launch)) else {}
    release = load_with_files(text, files, own_files())
    if not followed and (objection := next(composer.dictionary.objections(release), None)):
        raise InputError(f"The sites would refuse it: {objection}.")
    return proposal_of(release, text, composer.sheet, replace(draft, files=files))


def _opened(dictionary: Dictionary) -> Draft:
    """The draft that is named, or else the latest. Any other name starts a new one."""
    own = [draft for draft in console().workbench.drafts(account().name) if draft.page == request.endpoint]
    found = next((draft for draft in own if request.args.get("draft", draft.id) == draft.id), None)
    return found or Draft(_first_draft(dictionary))


def _posted(action: str) -> Draft:
    workbench, draft = console().workbench, Draft(typed())
    draft = replace(draft, id=request.form.get("draft", draft.id)[:32])
    if (entries := f"{action.removeprefix('add ')}.entries") in draft.typed:
        draft.typed[entries] = str(draft.typed.get(entries, 1, int) + 1)
    # The script's last post, as the page is left, can overtake one that is under way.
    kept = None if action else workbench.draft(account().name, draft.id)
    if not kept or kept.typed.get("edited", 0, int) <= draft.typed.get("edited", 0, int):
        workbench.keep_draft(account().name, draft)
    return draft


def _with_uploads(draft: Draft) -> Draft:
    fields = typed()
    fields[TEXT] = fields.get(TEXT, draft.typed.get(TEXT, "")).replace("\r\n", "\n")
    fields["name"] = draft.typed.get("name", "")
    kept = {name: data for name, data in draft.files.items() if name not in request.form.getlist("drop")}
    return Draft(fields, files_of(kept, [file for file in request.files.getlist("others") if file]), draft.id)


def _to_review(proposal: Proposal) -> Page:
    console().workbench.propose(account().name, proposal)
    return redirect(url_for("launches.review"), 303)
