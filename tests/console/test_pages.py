"""The pages against real nodes, through the test client: hostile text, stale approvals, uploads and the books."""

import io
import json
import sqlite3
import tomllib
from contextlib import closing

import pytest
from markupsafe import Markup

from fedanon._console import store
from fedanon._console.accounts import ROLES, Accounts
from fedanon._console.workbench import Workbench
from fedanon.core.storage.database import Schema, transaction
from fedanon.party.officer import Officer
from tests.support.console import PASSWORD, Parsed, Visitor, app_of, in_background, serving_in_background, value_of
from tests.support.federation import Federation, eventually
from tests.support.releases import DICTIONARY, STATISTICS, STUDY

WHOM = {"site": ["north", "south", "west"], "dataset": "patients", "persons": "120"}
FIELDS = ("name", "purpose", "investigator", "ethics", "recipient", "label", "value", "alias", "query", "column")


def marked(field):
    return f'"><marquee onstart=x>{field}'


def hostile_release():
    name, purpose, investigator, ethics, recipient, label, value, alias, query, column = (
        json.dumps(marked(field)) for field in FIELDS
    )
    head = f"name = {name}\npurpose = {purpose}\n"
    head += f"[study]\ninvestigator = {investigator}\nethics = {ethics}\nrecipient = {recipient}"
    text = (STUDY + STATISTICS).replace('name = "study"', head).replace('"by_diagnosis"', query)
    text = text.replace("[columns.age]", f'[columns.{column}]\nfrom = "age"\nlabel = {label}')
    return text.replace('values = ["F", "M"]', f'values = ["F", "M", {value}]\naliases = {{ {alias} = "F" }}')


@pytest.fixture
def federation(tmp_path):
    federation = Federation(tmp_path, operators={"hub": marked("operator")})
    federation.policies["north"] = federation.policies["north"].model_copy(update={"approve": "manual"})
    federation.command_of("north")
    with serving_in_background(federation):
        yield federation


@pytest.fixture
def north(federation):
    return app_of(federation.homes["north"], ROLES)


@pytest.fixture
def hub(federation):
    return app_of(federation.homes["hub"], ["researcher"])


def upload(researcher, text, **others):
    files = [(io.BytesIO(content.encode()), name) for name, content in others.items()]
    return researcher.post("/upload", WHOM, release=(io.BytesIO(text.encode()), "study.toml"), others=files)


def launch(researcher, federation, text=STUDY):
    """The request's page for the researcher, and for north."""
    answer = upload(researcher, text)
    assert answer.status_code == 303, Parsed(answer.text).text
    page = researcher.post("/review", seal=value_of("seal", researcher.get("/review").text)).location
    [request] = eventually(Officer(federation.homes["north"], "a test").approvals.pending)
    return page, f"/requests/{request.code}"


def approve(officer, page):
    assert officer.post(f"{page}/approve", read="on", seal=value_of("seal", officer.get(page).text)).status_code == 303


def test_markup_from_a_request_a_roster_and_a_cell_stays_text_on_every_page(federation, north, hub):
    researcher, officer, steward = Visitor(hub, "researcher"), Visitor(north, "officer"), Visitor(north, "steward")
    upload(researcher, hostile_release())
    pages = [researcher.get("/review").text]
    launched, waiting = launch(researcher, federation, hostile_release())
    pages += [officer.get(path).text for path in ("/requests", waiting)]

    source = federation.sources["north"]
    rows = source.read_text()
    source.write_text(f"{rows}x,40,F,<marquee>cell\n")
    pages.append(steward.post(f"{waiting}/dry-run").text)
    assert "<marquee>cell" in Parsed(pages[-1]).text and "row 42" in pages[-1]
    for_officer = officer.post(f"{waiting}/dry-run").text
    assert "would stop the release" in for_officer and "&gt;cell" not in for_officer
    source.write_text(rows)

    approve(officer, waiting)
    eventually(lambda: "files are verified." in researcher.get(launched).text, 240)
    [copy] = federation.copies()["north"]
    release = f"/releases/{copy.name}"
    pages += [researcher.get(path).text for path in ("/launches", launched, "/releases", release, f"{release}/report")]
    pages += [officer.get(path).text for path in ("/ledger", "/audit/check", "/policy", "/health", release)]
    assert not [page for page in pages if Parsed(page).names & {"marquee", "onstart"}]
    shown = "".join(Parsed(page).text for page in pages)
    assert not [field for field in (*FIELDS, "operator") if marked(field)[1:] not in shown]
    assert "sandbox" in officer.get(f"{release}/report").headers["Content-Security-Policy"]
    for path in ("files/report.html", "all.zip", "numeric.csv"):
        assert researcher.get(f"{release}/{path}").headers["Content-Disposition"].startswith("attachment")

    # A researcher at a site sees only what was launched there. An altered file is handed to nobody.
    assert Visitor(north, "researcher").get(release).status_code == 404
    with (copy / "view.csv").open("a") as view:
        view.write("0,altered\n")
    assert officer.get(f"{release}/all.zip").status_code == 409

    leaky = app_of(federation.homes["north"])
    leaky.jinja_env.finalize = Markup
    assert "marquee" in Parsed(Visitor(leaky, "officer").get("/audit").text).names


def test_an_approval_binds_to_what_was_shown(federation, north, hub):
    researcher, officer, home = Visitor(hub, "researcher"), Visitor(north, "officer"), federation.homes["north"]
    launched, first = launch(researcher, federation)
    seal = value_of("seal", officer.get(first).text)
    Accounts(home).set("bob", ["officer"], PASSWORD, by="a test")
    assert Visitor(north, "bob").post(f"{first}/approve", read="on", seal=seal).status_code == 409
    home.node_file.write_text(home.node_file.read_text().replace("least_k = 10", "least_k = 9"))
    for sent in (seal, ""):
        answer = officer.post(f"{first}/approve", read="on", seal=sent)
        assert answer.status_code == 409 and "has changed since it was shown" in answer.text

    # The launcher swaps the request for another of the same name.
    seal = value_of("seal", officer.get(first).text)
    assert researcher.post(f"{launched}/cancel").status_code == 303
    eventually(lambda: "Nothing waits" in officer.get("/requests").text)
    assert "cancelled" in researcher.get(launched).text
    _, second = launch(researcher, federation, STUDY.replace("k = 10", "k = 11"))
    assert [officer.post(f"{page}/approve", read="on", seal=seal).status_code for page in (first, second)] == [422, 409]
    assert "approved" not in federation.events("north")


def test_one_of_two_approvers_cannot_add_an_override_to_what_the_other_approved(federation, north, hub):
    officer, home = Visitor(north, "officer"), federation.homes["north"]
    in_background(federation.release(approve=True))
    eventually(lambda: "done" in federation.events("north"))
    in_background(federation.stop("west"))
    _, page = launch(Visitor(hub, "researcher"), federation, STUDY.replace("k = 10", "k = 11"))
    home.node_file.write_text(home.node_file.read_text().replace("approvers = 1", "approvers = 2"))
    other = Officer(home, "another officer")
    other.approvals.approve(other.approvals.pending()[0].code)
    assert "needs a second officer" in officer.get(page).text
    seal = value_of("seal", officer.get(f"{page}/override").text)
    assert officer.post(f"{page}/override", seal=seal, reason="A new audit").status_code == 303
    approve(officer, page)
    assert other.approvals.pending()[0].officers == ("officer officer",)


def test_an_officer_overrides_takes_back_and_erases_and_the_log_names_them(federation, north, hub):
    researcher, officer, home = Visitor(hub, "researcher"), Visitor(north, "officer"), federation.homes["north"]
    in_background(federation.release(approve=True, sites=None))
    eventually(lambda: "done" in federation.events("north"))
    in_background(federation.stop("west"))
    _, page = launch(researcher, federation, STUDY.replace("k = 10", "k = 11"))
    assert "this cannot go ahead" in officer.get(page).text
    shown = officer.get(f"{page}/override").text
    assert "patients would be in this view and in an earlier one" in shown
    assert officer.post(f"{page}/override", seal=value_of("seal", shown), reason="A new audit").status_code == 303
    ledger = officer.get("/ledger").text
    assert "A new audit" in ledger
    approve(officer, page)
    assert officer.post(f"{page}/take-back", reason=" ").status_code == 422
    officer.post(f"{page}/take-back", reason="Too soon")
    officer.post("/ledger/withdraw-override", dataset="patients", release=value_of("release", ledger))
    officer.post("/ledger/drop-rows", dataset="patients", view=value_of("view", ledger))
    log = [json.loads(line) for line in officer.get("/audit/log.jsonl").text.splitlines()]
    decided = [entry["event"] for entry in log if entry.get("by") == "officer officer"]
    assert decided == ["override", "approved", "revoked", "override withdrawn", "rows dropped"]

    (home.path / "withdrawn.txt").write_text("north1\nnorth2\n")
    home.node_file.write_text(f'{home.node_file.read_text()}\n[datasets.patients.mapping]\nwithdrawn = "withdrawn.txt"')
    ledger = officer.get("/ledger").text
    assert "2 persons" in ledger and "north1" not in ledger

    assert "entries holds" in officer.get(f"/audit/check?head={log[0]['hash']}").text
    with closing(sqlite3.connect(home.state / "desk.sqlite")) as approvals, approvals:
        approvals.execute("UPDATE audit SET entry = 'gone' WHERE number = 2")
    assert "altered at entry 2" in officer.get("/audit/check").text


def test_an_upload_reads_no_file_of_the_machine_and_has_a_limit(tmp_path):
    federation = Federation(tmp_path)
    federation.command_of("north")
    researcher, rows = Visitor(app_of(federation.homes["north"], ROLES), "researcher"), federation.sources["north"]
    values = 'values = ["F", "M"]'
    texts = [STUDY.replace(values, f"{key} = '{path}'") for key in ("values", "hierarchy") for path in (rows, "..\\x")]
    texts += [STUDY.replace(values, f"values = '{rows}'").replace("columns.sex", "columns.name")]
    answers = [upload(researcher, text) for text in (*texts, f"dictionary = '{rows}'\n{STUDY}")]
    dictionary = f"[columns.sex]\ntype = 'category'\nvalues = '{rows}'"
    answers.append(upload(researcher, f"dictionary = 'd.toml'\n{STUDY}", **{"d.toml": dictionary}))
    for answer in answers:
        assert answer.status_code == 422 and "only the files that come with it" in answer.text
    assert upload(researcher, STUDY, **{"../sex.txt": "F"}).status_code == 422
    assert upload(researcher, STUDY.replace(values, "values = 'sex.txt'"), **{"sex.txt": "F\nM"}).status_code == 303
    large = upload(researcher, STUDY, **{"large.csv": "x" * 2**25})
    assert large.status_code == 413 and "32 MiB" in large.text


def test_a_draft_of_the_first_format_opens_whole(tmp_path):
    home = Federation(tmp_path).homes["hub"]
    (home.path / "columns.toml").write_text(DICTIONARY)
    fields = [("site", site) for site in WHOM["site"]] + [("dataset", "patients"), ("persons", "99"), ("name", "old")]
    fields += [("view", "on"), ("k", "12"), ("l", "3"), ("role.age", "quasi"), ("role.diagnosis", "sensitive")]
    fields += [("in.sex", "F"), ("statistics", "on"), ("epsilon", "0.5"), ("sites_per_person", "2"), ("query", "0")]
    fields += [("query", "1"), ("kind.1", "mean"), ("title.1", "ages"), ("column.1", "age"), ("by.1", "sex")]
    with transaction(home.state / "console.sqlite", Schema([store._FORMAT_1])) as database:
        database.execute("INSERT INTO drafts VALUES ('researcher', ?)", (json.dumps(fields),))
    researcher = Visitor(app_of(home, ["researcher"]), "researcher")
    assert value_of("view.k", researcher.get("/compose").text) == "12"
    [draft] = Workbench(home).drafts("researcher")
    saved = tomllib.loads(researcher.post("/compose", draft.typed.to_dict(flat=False), action="save").text)
    assert (saved["view"]["l"], saved["cohort"], saved["statistics"]["epsilon"]) == (3, {"sex": {"in": ["F"]}}, 0.5)
    assert saved["statistics"]["query"] == [{"name": "ages", "kind": "mean", "column": "age", "by": ["sex"]}]


def test_what_is_composed_is_a_release_file_that_uploads_as_the_same_release(tmp_path):
    home = Federation(tmp_path).homes["hub"]
    (home.path / "columns.toml").write_text(
        "[columns]\n"
        f"age = {{ type = 'number', min = 0, max = 99, label = '{marked('label')}' }}\n"
        "days = { type = 'number', min = 0, max = 90, step = 10 }\n"
        "died = { type = 'category', values = ['no', 'yes'] }\n"
        "arm = { type = 'category', values = ['A', 'B'] }\n"
    )
    researcher = Visitor(app_of(home, ["researcher"]), "researcher")
    form = WHOM | {"name": marked("name"), "purpose": "Two\r\nlines", "date": "2027-01-15", "min.age": "20"}
    form |= {"view": "on", "view.k": "10", "view.l": "2", "role.age": "quasi", "strata.age": "50, 60"}
    form |= {"role.died": "sensitive", "detail.age": "step 10", "statistics": "on", "statistics.entries": "2"}
    asked = {"epsilon": "0.5", "sites_per_person": "1", "0.column": "age", "0.kind": "survival", "0.time": "days"}
    asked |= {"0.event": "died", "0.by": ["arm"], "1.kind": "logistic", "1.event": "died", "1.covariates": ["age"]}
    form |= {f"statistics.{key}": value for key, value in asked.items()}
    form |= {"synthetic": "on", "synthetic.columns": ["arm", "died"], "synthetic.sites_per_person": "1"}
    form |= {"synthetic.epsilon": "1", "synthetic.delta": "1e-9"}
    wrong = researcher.post("/compose", form | {"statistics.epsilon": "0,5"}, action="review")
    assert wrong.status_code == 422 and "is not a number" in wrong.text
    kept = researcher.get("/compose").text
    assert value_of("statistics.epsilon", kept) == "0,5"
    assert ">Two\nlines<" in kept and "marquee" not in Parsed(kept).names

    saved = researcher.post("/compose", form, action="save")
    assert saved.status_code == 200, Parsed(saved.text).text[:600]
    document = tomllib.loads(saved.text)
    assert document["cohort"] == {"age": {"min": 20}}
    assert document["columns"]["age"] == {"role": "quasi", "strata": [50, 60], "step": 10}
    assert [query["kind"] for query in document["statistics"]["query"]] == ["survival", "logistic"]
    assert document["synthetic"]["columns"] == ["arm", "died"]
    researcher.post("/compose", form, action="review")
    composed = value_of("seal", researcher.get("/review").text)
    upload(researcher, STUDY)
    assert "has changed since it was shown" in researcher.post("/review", seal=composed).text
    upload(researcher, saved.text)
    assert value_of("seal", researcher.get("/review").text) == composed
    assert researcher.post("/review", seal=composed).status_code == 503  # no coordinator, and nothing is lost
    assert value_of("seal", researcher.get("/review").text) == composed
