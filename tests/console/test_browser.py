"""The console in Chromium at a tablet's width, by keyboard, against the demo's nodes. axe checks each page.

With FEDANON_PICTURES set to a folder, a picture of each page goes there.
"""

import os
import shutil
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import fedanon
from fedanon._console.accounts import Accounts
from fedanon._console.demo import DECIDING, HUB, Demo
from fedanon._console.front import Front
from fedanon._console.server import serving
from fedanon.party.officer import Officer
from tests.support.federation import eventually, free_address

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH"), pytest.mark.xdist_group("console")]
TABLET, DESK = {"width": 768, "height": 1024}, {"width": 1280, "height": 860}
MILLISECONDS = 120_000


class Stage:
    """The demo's members and two of their consoles, each of which can be stopped."""

    def __init__(self, demo, browser):
        self.demo, self.browser, self.running, self.urls = demo, browser, {}, {}

    def start_node(self, name):
        self.running[name] = ExitStack()
        self.running[name].enter_context(self.demo.member(name))

    def start_console(self, name):
        port = int((self.urls.get(name) or free_address()).rpartition(":")[2])
        stack = self.running[f"console of {name}"] = ExitStack()
        self.urls[name] = stack.enter_context(serving(self.demo.homes[name], Front("127.0.0.1", port)))

    def stop(self, name):
        self.running.pop(name).close()


class Person:
    """Uses no mouse. Whatever the browser complains of, such as a breach of the security policy, is in `faults`."""

    def __init__(self, stage, member, name):
        self.page, self.faults, url = stage.browser.new_page(viewport=TABLET), [], stage.urls[member]
        self.page.set_default_timeout(MILLISECONDS)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        self.page.on("request", lambda sent: sent.url.startswith(url) or self.faults.append(sent.url))
        self.page.goto(url)
        if name == "researcher":
            self.looks_at("sign-in", "No account, or a forgotten password?")
        self.page.get_by_label("Name").press_sequentially(name)
        self.page.keyboard.press("Tab")
        self.page.keyboard.type(f"{stage.demo.password}\n")
        self.sees("Sign out")

    def presses(self, role, name, key="Enter"):
        control = self.page.get_by_text(name) if role == "summary" else self.page.get_by_role(role, name=name)
        assert control.first.evaluate("control => control.tabIndex") == 0
        control.first.press(key)

    def opens(self, link, picture, text):
        self.presses("link", link)
        self.looks_at(picture, text)

    def approves(self):
        self.presses("checkbox", "I have read", "Space")
        self.page.keyboard.press("Tab")
        self.page.keyboard.press("Enter")
        self.sees("You approved")

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text, timeout=MILLISECONDS, use_inner_text=True)
        self.page.wait_for_load_state()

    def looks_at(self, picture, text):
        self.sees(text)
        if folder := os.environ.get("FEDANON_PICTURES"):
            self.page.set_viewport_size(DESK)
            self.page.screenshot(path=Path(folder) / f"{picture}.png", full_page=True)
            self.page.set_viewport_size(TABLET)
        found = Axe().run(self.page)
        assert not found.violations_count, f"{picture}: {found.generate_report()}"
        assert self.page.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
        assert not self.faults

    def downloads(self, role, name):
        with self.page.expect_download() as download:
            self.presses(role, name)
        return Path(download.value.path())


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        stage = Stage(Demo(tmp_path_factory.mktemp("demo"), 400, key_bits=512), None)
        try:
            for name in reversed(stage.demo.homes):
                stage.start_node(name)
            stage.start_console(HUB)
            stage.start_console(DECIDING)
            stage.browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
            stage.demo.wait_for_members()
            yield stage
        finally:
            for name in list(stage.running):
                stage.stop(name)


@pytest.fixture
def stage(members):
    yield members
    for context in members.browser.contexts:
        context.close()


@pytest.mark.timeout(600)
def test_from_composing_through_approval_to_a_verified_download(stage, tmp_path):
    researcher = Person(stage, HUB, "researcher")
    page = researcher.page
    researcher.opens("Upload", "upload", "Upload a release file")
    researcher.presses("link", "Compose")
    researcher.sees("Give the release a name.")
    page.get_by_label("Name of the release").fill("Diagnoses of adults")
    page.get_by_label("Purpose").fill("Plan next year's clinics by age and sex")
    researcher.presses("summary", "A condition on Age")
    page.get_by_label("Age from").fill("18")
    for column, first_letter in (("age", "C"), ("sex", "C"), ("diagnosis", "S")):
        page.locator(f'[name="role.{column}"]').press(first_letter)
    researcher.sees("in groups of at least 10")
    researcher.presses("checkbox", "Publish figures", "Space")
    page.get_by_label("Kind").press("C")
    page.get_by_role("group", name="Separately by").get_by_label("Diagnosis").press("Space")
    researcher.sees("count by diagnosis")

    # Neither the draft nor the sign-in is lost with the console.
    stage.stop(f"console of {HUB}")
    stage.start_console(HUB)
    page.reload()
    researcher.looks_at("compose", "count by diagnosis")
    assert "[cohort.age]" in researcher.downloads("button", "Save as a file").read_text()
    researcher.presses("button", "Review and launch")
    researcher.looks_at("review", "Ask the sites")
    researcher.presses("button", "Ask the sites")
    researcher.looks_at("waiting-for-sites", "keeps itself up to date")

    officer = Person(stage, DECIDING, "officer")
    officer.sees("The node is connected")
    officer.looks_at("waiting", "Diagnoses of adults")
    officer.opens("Diagnoses of adults", "request", "It is inside this site's policy.")
    officer.approves()
    for site in ("north", "south"):  # a cohort waits for every site's officer
        other = Officer(stage.demo.homes[site], "a test")
        other.approvals.approve(eventually(other.approvals.pending)[0].code)

    researcher.sees("its files are verified")
    researcher.opens("Get the report", "release", "What was checked")
    zipfile.ZipFile(researcher.downloads("link", "Download all files")).extractall(tmp_path)
    [folder] = tmp_path.iterdir()
    assert fedanon.verify(folder, stage.demo.homes[HUB].member().roster.fingerprint).name == "Diagnoses of adults"
    numbers = researcher.downloads("link", "as numbers").read_text()
    assert numbers == fedanon.load(folder).numeric.to_csv(index=False, lineterminator="\n")
    researcher.opens("Requests", "launches", "Who is connected")
    officer.opens("Budget and views", "ledger", "9 left of 10")
    officer.opens("Policy", "policy", "Days in hospital")
    officer.presses("link", "Audit log")
    officer.presses("button", "Check the log")
    officer.looks_at("audit", "entries holds")
    officer.sees("officer officer")
    officer.opens("Releases", "releases", "Open the report")
    officer.presses("link", "Open the report")
    officer.sees("The promise in short")


@pytest.mark.timeout(600)
def test_two_approvers_a_stopped_node_and_declining(stage):
    home = stage.demo.homes[DECIDING]
    home.node_file.write_text(home.node_file.read_text().replace('approve = "manual"', "approvers = 2"))
    Accounts(home).set("ann", ["officer", "steward"], stage.demo.password, by="a test")
    books = Officer(home, "a test")
    eventually(lambda: "policy-reread" in [entry["event"] for entry in books.audit.entries()])
    stage.demo.ask()
    first, second = (Person(stage, DECIDING, name) for name in ("officer", "ann"))
    first.presses("link", "Diagnoses by age")
    first.sees("Two different officers must approve it.")
    first.approves()
    first.sees("Needs a second officer")

    stage.stop(DECIDING)
    second.looks_at("node-stopped", "The node is not connected.")
    second.opens("See its health", "health", "It is not connected.")
    second.presses("link", "Waiting")
    second.presses("link", "Diagnoses by age")
    second.presses("button", "Start a dry run")
    second.looks_at("dry-run", "The data fits")
    second.presses("link", "Diagnoses by age")
    if books.books.views(books.books.all()[0]):  # the other test has published one
        second.opens("See what overriding", "override", "what it could expose")
        second.presses("link", "Diagnoses by age")
    second.presses("summary", "Decline it")
    second.page.keyboard.press("Tab")
    second.page.keyboard.type("ZIP codes are <b>not</b> needed")

    # Her sign-in ends while she types, and the reason survives.
    Accounts(home).set("ann", ["officer", "steward"], stage.demo.password, by="a test")
    second.presses("button", "Decline")
    second.sees("What you typed is kept.")
    second.page.get_by_label("Name").fill("ann")
    second.page.get_by_label("Password").press_sequentially(f"{stage.demo.password}\n")
    second.looks_at("resume", "signed in again")
    second.presses("button", "Send it now")
    second.looks_at("nothing-waits", "You declined")
    first.page.goto(f"{stage.urls[DECIDING]}/compose")
    first.looks_at("forbidden", "with the role researcher")

    stage.start_node(DECIDING)
    researcher = Person(stage, HUB, "researcher")
    researcher.presses("link", "Diagnoses by age")
    researcher.looks_at("declined", "central's officer declined this release: ZIP codes are <b>not</b> needed")
    dictionary = stage.demo.homes[HUB].path / "columns.toml"
    hidden = dictionary.rename(dictionary.with_suffix(".away"))
    researcher.opens("Compose", "no-dictionary", "no dictionary to compose from")
    hidden.rename(dictionary)
