"""The console in Chromium, against the demo's nodes. The tests share one federation, so keep their order."""

import pandas as pd
import pytest

from fedanon._console.accounts import Accounts
from fedanon._console.demo import DECIDING, HUB
from fedanon.core.release.summary import MOST_WORDS
from fedanon.core.spec.dictionary import load_dictionary
from tests.support.browser import CHROMIUM, Person, Stage
from tests.support.commands import fedanon
from tests.support.federation import eventually, free_address

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH"),
    pytest.mark.xdist_group("console"),
    pytest.mark.timeout(600),
]
COUNTS = {"view": "", "statistics.entries": "1"}
FIRST = "Häufigkeit bei Erwachsenen"


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    with Stage.playing(tmp_path_factory.mktemp("demo")) as stage:
        Accounts(stage.demo.homes[DECIDING]).set("ann", ["officer", "steward"], stage.demo.password, by="a test")
        stage.researcher, stage.officer = Person(stage, HUB), Person(stage, DECIDING, "officer")
        stage.researcher.looks_at("sign-in", "No account, or a forgotten password?")
        stage.researcher.signs_in("researcher")
        stage.columns = list(load_dictionary(stage.demo.homes[HUB].path / "columns.toml").columns)
        yield stage


@pytest.fixture
def stage(members):
    for person in (members.researcher, members.officer):
        person.page.goto(person.url)
    return members


def composes(researcher, name, fields):
    researcher.page.goto(f"{researcher.url}/compose?draft=new")
    researcher.fills({"name": name, "purpose": "To plan next year's clinics", **fields})


def launches(stage, name):
    stage.researcher.submits("Review and launch", "Ask the sites")
    stage.researcher.submits("Ask the sites", "The sites have been asked")
    stage.approve(name)


def test_a_table_and_statistics_from_the_form_through_approval_to_a_verified_download(stage, tmp_path):
    researcher, officer, page = stage.researcher, stage.officer, stage.researcher.page
    researcher.opens("Compose", "Fill in “Name of the release”.")
    page.get_by_label("Name of the release").fill(FIRST)
    page.get_by_label("Purpose").fill("To plan next year's clinics by age and sex")
    researcher.presses("summary", "A condition on Age")
    page.get_by_label("Age from").fill("18")
    for column, first_letter in (("age", "C"), ("sex", "C"), ("diagnosis", "S")):
        page.locator(f'[name="role.{column}"]').press(first_letter)
    researcher.sees("in groups of at least 10")
    researcher.fills({"index.events": ["stay"]})
    researcher.presses("checkbox", "Publish figures", "Space")
    page.locator('[name="statistics.0.kind"]').press("C")
    researcher.fills({"statistics.0.by": ["diagnosis"]})
    researcher.sees("count by diagnosis")

    # Neither the draft nor the sign-in is lost with the console, nor an edit as the page is left.
    stage.stop(f"console of {HUB}")
    stage.start_console(HUB)
    page.reload()
    page.get_by_label("Investigator").fill("The last edit")
    researcher.opens("Glossary", "Quasi-identifier", "glossary")
    researcher.opens("Compose", "count by diagnosis", "compose")
    saved = researcher.downloads("button", "Save as a file").read_text()
    assert "[cohort.age]" in saved and "The last edit" in saved
    researcher.submits("Review and launch", "Ask the sites", "review")
    researcher.submits("Ask the sites", "keeps itself up to date", "waiting-for-sites")

    officer.looks_at("waiting", FIRST)
    officer.opens(FIRST, "What could go wrong for a patient", "request")
    assert "birth date" in officer.text and "whose age is at least 18" in officer.text and "ε" not in officer.text
    assert "takes 2% of this hospital's lifetime privacy allowance, leaving 98%" in officer.text
    assert 200 < len(officer.page.locator("#summary").inner_text().split()) <= MOST_WORDS
    officer.presses("summary", "The exact terms")
    officer.looks_at("exact-terms", "It is inside this site's policy.")
    officer.presses("checkbox", "I have read", "Space")
    with officer.page.expect_navigation():  # as a double click does, but surely twice
        officer.page.evaluate("""async () => {
            const form = document.querySelector("[action$=approve]");
            await fetch(form.action, { method: "POST", body: new FormData(form) });
            form.submit();
        }""")
    officer.sees("Approved by officer officer")
    assert "Nothing was" not in officer.text and len(stage.officers[DECIDING].audit.about('approved"')) == 1
    request = page.url
    researcher.opens("Glossary", "Quasi-identifier")
    stage.approve(FIRST)  # a cohort waits for every site's officer

    eventually(lambda: page.goto(f"{researcher.url}/releases") and FIRST in researcher.text, 120)
    researcher.looks_at("releases", FIRST)
    page.goto(request)
    result = researcher.gets_verified(tmp_path, FIRST)
    researcher.looks_at("release", "view.csv, its first 25 rows")
    numbers = researcher.downloads("link", "as numbers").read_text()
    assert numbers == result.numeric.to_csv(index=False, lineterminator="\n")
    researcher.opens("Open the report", "The promise in short")
    assert researcher.page.locator("svg").count()
    officer.opens("Budget and views", "49 left of 50")
    officer.opens("Policy", "Days in hospital", "policy")


def test_a_follow_up_adds_every_other_column(stage, tmp_path):
    researcher, name = stage.researcher, f"{FIRST}, followed up"
    researcher.opens(FIRST, "Follow it up")
    researcher.submits("Follow it up", "its columns: age, sex, diagnosis")
    assert not researcher.page.locator('[name="role.age"]').count()
    assert not [
        key for key in ("k", "means", "persons") if researcher.page.locator(f'[name="view.{key}"]').is_visible()
    ]
    added = {"zip": "quasi"} | dict.fromkeys(["days", "readmitted", "days_to_readmission"], "sensitive")
    researcher.fills({f"role.{column}": role for column, role in added.items()})
    researcher.looks_at("follow-up", f"It follows {FIRST}")
    stage.researcher.submits("Review and launch", "Ask the sites")
    stage.researcher.submits("Ask the sites", "The sites have been asked")
    stage.officer.opens(name, "adding ZIP code, days in hospital", "request-follow-up")
    assert "override would" not in stage.officer.text
    stage.approve(name)
    assert set(stage.columns) <= set(researcher.gets_verified(tmp_path, name).view)

    composes(researcher, "Later", {})
    with researcher.page.expect_navigation():
        researcher.fills({"view.kind": "follow-up"})
    [latest] = researcher.page.locator('[name="view.follows"] option').all_inner_texts()
    assert latest.startswith(name)
    researcher.fills({"view.refine": True, "view.finer_k": "5"})
    launches(stage, "Later")
    assert set(stage.columns) <= set(researcher.gets_verified(tmp_path, "Later").view)


@pytest.mark.parametrize("part", [slice(3), slice(3, None)])
def test_a_private_sample_of_every_column(stage, tmp_path, part):
    """In two parts, since too few of the demo's patients share a row of all."""
    researcher, shown, name = stage.researcher, stage.columns[part], f"Sample of {stage.columns[part][0]}"
    composes(researcher, name, {"view.kind": "private", "view.private.epsilon": "4", "view.private.rate": "0.7"})
    researcher.fills({f"role.{column}": "quasi" for column in shown})
    researcher.presses("summary", "Less detail")
    for field in researcher.page.locator('[name^="detail."]').all():
        field.press("End")
    researcher.looks_at("compose-private", "What the run takes")
    launches(stage, name)
    assert set(shown) <= set(researcher.gets_verified(tmp_path, name).view)


def test_statistics_of_every_column_and_ratios_on_a_timeline_adjusted_for_age(stage, tmp_path):
    researcher = stage.researcher
    composes(researcher, "Readmission", {"view": False, "statistics": True})
    researcher.fills({"index.events": ["stay"], "statistics.0.kind": "hazards", "statistics.0.event": "readmitted"})
    researcher.fills({"statistics.0.time": "days_to_readmission", "statistics.0.covariates": ["age", "sex"]})
    researcher.presses("summary", "Less detail")
    researcher.fills({"detail.age": "step 50", "detail.days_to_readmission": "step 60"})
    researcher.submits("Add a question", "Question 2")
    researcher.fills({"statistics.1.kind": "count", "statistics.1.by": ["zip", "diagnosis", "days"], "persons": "900"})
    researcher.sees("too many cells")
    researcher.fills({"statistics.1.by": ["days"]})  # which takes its tick away
    researcher.submits("Add a question", "Question 3")
    researcher.fills({"statistics.2.kind": "mean", "statistics.2.column": "days"})
    launches(stage, "Readmission")
    figures = researcher.gets_verified(tmp_path, "Readmission").statistics
    assert "age" in figures["hazards_1"].to_csv() and {"zip", "diagnosis"} <= set(figures["count_2"])
    assert len(figures["mean_3"]) == 1


def test_synthetic_rows_of_every_column(stage, tmp_path):
    pytest.importorskip("mbi")
    researcher = stage.researcher
    composes(researcher, "Made up", {"view": False, "synthetic": True, "synthetic.columns": stage.columns})
    launches(stage, "Made up")
    researcher.gets_verified(tmp_path, "Made up")
    rows = pd.read_csv(researcher.downloads("link", "Download synthetic rows"))
    assert set(rows) == {"synthetic", *stage.columns} and len(rows) > 1000


def test_a_model_and_a_first_table_of_every_column(stage, tmp_path):
    researcher = stage.researcher
    composes(researcher, "Adjusted", {"view": False, "model": True, "model.0.kind": "cox"})
    researcher.fills({"model.0.time": "days_to_readmission", "model.0.event": "readmitted"})
    researcher.fills({"model.0.covariates": ["age", "sex"], "model.0.covariates+": "log1p(days)"})
    researcher.submits("Add a model", "Model 2")
    researcher.fills({"model.1.kind": "table", "model.1.by": ["sex"]})
    researcher.fills({"model.1.columns": [column for column in stage.columns if column != "sex"]})
    researcher.looks_at("compose-models", "What the run takes")
    launches(stage, "Adjusted")
    terms = researcher.gets_verified(tmp_path, "Adjusted").models["cox_1"]["term"]
    assert list(terms) == ["age", "sex=Male", "log1p(days)"]
    researcher.looks_at("release-models", "model-cox_1.csv")
    stage.officer.opens("Budget and views", "2 of the 20 that the policy allows", "ledger")


def test_a_count_needs_no_officer_and_can_be_changed(stage, tmp_path):
    researcher = stage.researcher
    researcher.opens("Count", "Count patients")
    researcher.presses("summary", "A condition on Diagnosis")
    researcher.presses("summary", "A condition on Age")
    researcher.fills({"min.age": "0", "by": "sex", "count_epsilon": "1"})
    researcher.looks_at("count", "Stroke")
    researcher.submits("Count", "95% interval", "counted")
    assert sum(
        int(cell.replace(",", "")) for cell in researcher.page.locator("td b").all_inner_texts()
    ) == pytest.approx(1500, abs=60)
    request = researcher.page.url
    researcher.gets_verified(tmp_path, "Count where age is at least 0 by sex")
    researcher.page.goto(request)
    researcher.submits("Copy it and change it", "Count patients")
    assert researcher.page.get_by_label("Age from").input_value() == "0"


def test_a_repeat_is_offered_no_override(stage):
    researcher = stage.researcher
    researcher.page.get_by_role("link", name=FIRST, exact=True).press("Enter")
    researcher.submits("Copy it and change it", "The plan so far")
    researcher.submits("Review and launch", "Ask the sites")
    researcher.submits("Ask the sites", "The sites have been asked")
    stage.officer.sees("Waits for an officer")
    stage.officer.opens(FIRST, "I have read")
    assert "override would" not in stage.officer.text
    stage.officer.page.goto(f"{stage.officer.page.url}/override")
    stage.officer.sees("An override cannot help")
    researcher.presses("summary", "Cancel this request")
    researcher.submits("Cancel the request", "It was cancelled")
    eventually(lambda: not stage.officers[DECIDING].approvals.pending())


def test_a_declined_request_takes_its_override_along_and_can_be_changed_and_sent_again(stage):
    researcher, officer, books = stage.researcher, stage.officer, stage.officers[DECIDING].books
    stage.demo.ask(name="Second table", statistics="")
    composes(researcher, "Another draft", {})
    officer.opens("Second table", "this cannot go ahead", "doomed")
    with stage.changed('approve = "manual"', "approvers = 2"):
        approvals = stage.officers[DECIDING].approvals
        approvals.approve(approvals.pending()[0].code)
        officer.opens("See what an override", "what it could expose", "override")
        officer.page.get_by_label("Why").evaluate("field => { field.value = 'long '.repeat(150) }")
        officer.submits("Record the override", "needs a reason of 1 to 500")
        assert approvals.pending()[0].officers == ("a test",) and not books.all()[0].ledger.overrides()
        approvals.take_back(approvals.pending()[0].code, "Not yet")
    officer.page.get_by_label("Why").fill("An audit")
    officer.submits("Record the override", "An officer has allowed this table")
    officer.opens("Budget and views", "Second table: An audit")
    officer.page.go_back()
    officer.gives_reason("Decline it", "ZIP codes are <b>not</b> needed", "Decline", "Declined by officer officer")
    officer.looks_at("declined-here", "What has happened")
    eventually(lambda: not books.all()[0].ledger.overrides())

    researcher.opens("Requests", "Declined", "requests")
    researcher.opens("Second table", "central's officer declined this release: ZIP codes are <b>not</b>", "declined")
    researcher.submits("Copy it and change it", "The plan so far")
    assert researcher.page.get_by_label("Name of the release").input_value() == "Second table"
    researcher.fills({"role.zip": ""})
    researcher.submits("Review and launch", "Ask the sites")
    researcher.submits("Ask the sites", "The sites have been asked")
    stage.demo.ask(name="Unrelated", **COUNTS)
    officer.opens("Waiting", "Unrelated")
    officer.opens("Second table", "It resembles “Second table”")
    officer.opens("Waiting", "Unrelated")
    officer.opens("Unrelated", "Waits for an officer")
    assert not [word for word in ("resembles", "probe") if word in officer.page.content()]
    officer.gives_reason("Decline it", "No", "Decline", "Declined")

    researcher.presses("summary", "Cancel this request")
    researcher.submits("Cancel the request", "It was cancelled")
    stage.demo.ask(name="Too much", **COUNTS, **{"statistics.epsilon": "11"})
    researcher.opens("Requests", "Another draft")
    researcher.sees("Refused")
    assert all(word in researcher.text for word in ("Declined", "Cancelled", "Done"))

    officer.opens("Audit log", "name: Second table")
    officer.submits("Check the log", "entries holds", "audit")
    head = officer.page.locator(".command").inner_text()
    for typed, answer in ((head[1:], "not a whole head"), ("01"[head[0] == "0"] + head[1:], "it was mistyped")):
        officer.page.get_by_label("An earlier head").fill(typed)
        officer.submits("Check the log", answer)


def test_the_pages_and_the_command_show_the_nodes_own_state_and_policy(stage):
    officer, home = stage.officer, stage.demo.homes[DECIDING]
    stage.stop("south")  # so that nothing starts
    stage.demo.ask(name="Counts", **COUNTS)
    with stage.changed('approve = "manual"', "approvers = 2\nleast_kk = 1", "policy-faulty"):
        officer.opens("Counts", "Waits for an officer")
        assert "(waits for an officer)" in fedanon("approve", home.path).stdout
        officer.opens("Policy", "has a fault, and is not in force")

    with stage.changed('approve = "manual"', "approvers = 2"):
        officer.opens("Waiting", "Waits for two officers")
        officer.opens("Counts", "Decision")
        officer.approves("and needs a second officer")
        officer.gives_reason("Take the approval back", "Too soon", "Take back", "is taken back")

        # His sign-in ends under a ticked form, and she signs in at his desk.
        officer.presses("checkbox", "I have read", "Space")
        Accounts(home).set("officer", ["officer"], stage.demo.password, by="a test")
        officer.submits("Approve", "Your sign-in has expired")
        officer.signs_in("ann")
        assert "Send it now" not in officer.text and not stage.officers[DECIDING].approvals.pending()[0].officers

    source = home.path / "patients.csv"
    rows = source.read_text()
    source.write_text(rows.replace(",diagnosis,", ",other,", 1))
    officer.opens("Counts", "Decision")
    Accounts(home).set("ann", ["officer", "steward"], stage.demo.password, by="a test")
    officer.submits("Start a dry run", "What you typed is kept")
    officer.signs_in("ann")
    officer.looks_at("resume", "signed in again")
    officer.submits("Send it now", "diagnosis\tall\tthe data has no such column", "dry-run")
    source.write_text(rows)

    mail = f'\n[mail]\nserver = "{free_address()}"\nsender = "a@b.example"\nto = ["c@b.example"]\n[datasets.patients]'
    with stage.changed("\n[datasets.patients]", mail):
        officer.opens("Health", "Not every officer is told of requests", "health")

    stage.stop(HUB)
    stage.stop(DECIDING)
    officer.opens("Waiting", "service is stopped", "node-stopped")
    stage.start_node(DECIDING)
    officer.sees("cannot reach the coordinator")
    officer.opens("Counts", "cannot reach the coordinator")
    officer.approves("Approved by officer ann")
    assert "It starts when" not in officer.text
    stage.start_node(HUB)
    stage.start_node("south")
    stage.approve("Counts")
    officer.opens("Waiting", "Nothing waits")


def test_a_request_that_the_policy_has_approved_says_so(stage):
    approvals = stage.officers[DECIDING].approvals
    eventually(lambda: approvals.past(1)[0].state.stage == "done")  # which lifts the hold of the refusals before
    with (
        stage.changed('approve = "manual"', 'approve = "automatic"'),
        stage.changed("automatic", "manual", site="north"),
    ):
        stage.demo.ask(name="By the rules", **COUNTS)
        stage.officer.opens("By the rules", "Decision")
        eventually(lambda: stage.officer.page.reload() and "Approved by this hospital's standing" in stage.officer.text)
        assert "I have read" not in stage.officer.text
        stage.officer.gives_reason("Decline it", "Not now", "Decline", "Declined")


def test_an_officer_accepts_a_loss_and_catches_up(stage):
    researcher, officer, own = stage.researcher, stage.officer, stage.officers[DECIDING]
    spent = own.books.all()[0].budget.spent()
    (own.books.home.state / "budget.sqlite").unlink()
    officer.opens("Waiting", "has lost records")
    officer.opens("See what can be done", "Go on without them", "loss")
    assert "left of" not in officer.text
    officer.gives_reason("Go on without them", "No backup", "Accept the loss", "goes on without what was lost")

    stage.demo.ask(name="Behind", **COUNTS)
    stage.approve("Behind")
    researcher.opens("Requests", "Refused")
    researcher.opens("Behind", "must catch up, on the page “Budget and views”", "refused")
    officer.opens("Waiting", "until an officer catches up")
    officer.opens("See what was missed", FIRST, "catch-up")
    officer.submits("Catch up now", "It is charged", "caught-up")
    assert own.books.all()[0].budget.spent() == spent != (0, 0)
    officer.opens("Waiting", "Nothing waits")
    assert "catches up" not in officer.text
    stage.demo.ask(name="Caught up", **COUNTS)
    stage.approve("Caught up")
    eventually(lambda: own.approvals.past(1)[0].state.stage == "done")


def test_an_officer_declines_one_proposal_and_accepts_another(stage):
    officer, hub, books = stage.officer, stage.demo.homes[HUB].path, stage.officers[DECIDING].books
    wider = hub / "wider.toml"
    wider.write_text(f'{(hub / "columns.toml").read_text()}\n[columns.smoker]\ntype = "category"\nvalues = ["n", "y"]')

    def reads(note):
        assert not fedanon("propose", hub, "--dictionary", wider, "--site", DECIDING, "--note", note).returncode
        officer.opens("Waiting", "proposes a change")
        officer.opens("Read the proposal", note, "proposal")

    reads("<i>Smoking</i>")
    officer.gives_reason("Decline it", "Say why", "Decline", "You declined the proposal")
    assert "smoker" not in books.dataset("patients").dictionary.columns
    reads("For the second year")
    officer.presses("checkbox", "I have read", "Space")
    officer.submits("Accept", "You accepted the proposal")
    eventually(lambda: "smoker" in books.dataset("patients").dictionary.columns)
    officer.opens("Policy", "smoker")


def test_an_officer_retires_a_site(stage):
    officer, own = stage.officer, stage.officers[DECIDING]
    officer.opens("Budget and views", "If a hospital has left for good")
    officer.presses("summary", "If a hospital has left")
    officer.opens("Retire south", "published a second time", "retire")
    assert "south is still a member" in officer.text
    officer.page.get_by_label("Why").fill("It has closed")
    officer.submits("Retire south", "Retired: south")
    [entry] = own.audit.about("site retired")
    assert (entry["by"], entry["reason"]) == ("officer ann", "It has closed")


def test_an_upload_keeps_its_files_after_an_error(stage, tmp_path):
    researcher = stage.researcher
    release = 'name = "Sent"\n[columns.sex]\nrole = "quasi"\ntype = "category"\nvalues = "sex.txt"\n[view]\nk = 1\n'
    (tmp_path / "study.toml").write_text(release)
    (tmp_path / "sex.txt").write_text("Female\nMale")
    researcher.opens("Upload", "Upload a release file")
    researcher.page.locator("[name=release]").set_input_files(tmp_path / "study.toml")
    researcher.page.locator("[name=others]").set_input_files(tmp_path / "sex.txt")
    researcher.submits("Review the plan", "view.k: must be", "upload")
    researcher.fills({"release_text": release.replace("k = 1", "k = 10")})
    researcher.submits("Review the plan", "2 categories")

    researcher.page.goto(f"{researcher.url}/audit")
    researcher.looks_at("forbidden", "with the role officer")
    dictionary = stage.demo.homes[HUB].path / "columns.toml"
    hidden = dictionary.rename(dictionary.with_suffix(".away"))
    researcher.opens("Compose", "no dictionary to compose from", "no-dictionary")
    hidden.rename(dictionary)


def test_the_form_of_a_site_with_an_identity_provider(stage):
    folder = stage.demo.homes["north"].path
    (folder / "secret").write_text("a secret")
    settings = f'issuer = "https://{free_address()}"\nclient_id = "console"\nclient_secret_file = "secret"\n'
    (folder / "sign-in.toml").write_text(settings + 'roles = { officer = ["privacy"] }')
    stage.start_console("north")
    Person(stage, "north").looks_at("sign-in-provider", "Sign in with your North Hospital account")
