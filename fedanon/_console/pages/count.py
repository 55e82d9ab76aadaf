"""For the researcher: how many persons meet some conditions. It is launched at once, as a request like any other."""

from typing import Any

import tomlkit
from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug.datastructures import MultiDict

from fedanon._console import launching
from fedanon._console.accounts import RESEARCHER
from fedanon._console.composer import whom_at_first, whom_fields
from fedanon._console.composer.persons import Persons
from fedanon._console.context import Page, account, console, open_to, status_code, typed
from fedanon._console.fields import Parsed, Sheet, choice, columns, number
from fedanon._console.outlook import DICTIONARY, agreed, own_files, proposal_of
from fedanon._console.upload import load_with_files
from fedanon._console.workbench import COUNT, Draft
from fedanon.core.errors import FedanonError
from fedanon.core.page.wording import listed, shortened
from fedanon.core.release.count import USUAL_EPSILON, count_document
from fedanon.core.release.definitions import condition_in_words
from fedanon.core.spec.dictionary import load_dictionary
from fedanon.core.spec.limits import MAX_NAME

routes = Blueprint("count", __name__)


@routes.route("/count", methods=["GET", "POST"])
@open_to(RESEARCHER)
def count() -> Page:
    path, dataset = agreed()
    if path is None:
        return render_template("no_dictionary.jinja", name=DICTIONARY)
    dictionary, sites, fault = load_dictionary(path), console().home.member().roster.sites, None
    first = Draft(MultiDict([*whom_at_first(sites, dataset), (COUNT, str(USUAL_EPSILON))]))
    draft = console().workbench.draft(account().name, request.values.get("draft", "")) or first
    draft = Draft(typed(), id=draft.id) if request.method == "POST" else draft
    persons = Persons(dictionary)
    own = {"by": choice("Separately by", "Nothing", columns(dictionary)), COUNT: Parsed("Budget to spend", number)}
    sheet = Sheet(persons.fields() | whom_fields(sites) | own, draft.typed)
    if request.method == "POST":
        try:
            text = _text(sheet, persons, path.name)
            proposal = proposal_of(load_with_files(text, {}, own_files()), text, sheet, draft)
            run = launching.send(console().home, account().name, proposal)
            return redirect(url_for("launches.show", run=run), 303)
        except FedanonError as error:
            fault = error
    page = render_template(
        "count.jinja", draft=draft, form=sheet.form, dictionary=dictionary, error=fault and str(fault)
    )
    return page, status_code(fault) if fault else 200


def _text(sheet: Sheet, persons: Persons, dictionary_name: str) -> str:
    """The release is named after its question, as the loader has understood that."""
    included, groups = persons.document(sheet), [sheet["by"]] if sheet["by"] else []
    read = [*persons.columns_in(included.get("cohort")), *groups]
    count = count_document(read, groups, sheet.required(COUNT), len(sheet["site"] or ()) or 1)
    document: dict[str, Any] = {"name": "Count", "dictionary": dictionary_name} | included | count
    conditions = load_with_files(tomlkit.dumps(document), {}, own_files()).conditions
    where = listed(condition_in_words(one, one.column.name) for one in conditions)
    name = "Count" + f" where {where}" * bool(where) + f" by {sheet['by']}" * bool(groups)
    return tomlkit.dumps(document | {"name": shortened(name, MAX_NAME)})
