"""The demo's members and consoles, and people who use them in Chromium: at a tablet's width, and by keyboard.

With FEDANON_PICTURES set to a folder, a picture of each page goes there, at that width and at a desk's.
"""

import os
import shutil
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import fedanon
from fedanon._console.demo import DECIDING, HUB, Demo
from fedanon._console.front import Front
from fedanon._console.server import serving
from fedanon.party.officer import Officer
from tests.support.federation import eventually, free_address

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TABLET, DESK = {"width": 768, "height": 1024}, {"width": 1280, "height": 860}
MILLISECONDS = int(os.environ.get("FEDANON_PATIENCE", 120_000))
# The words of table cells that the browser has broken over two lines, though they are of an ordinary length.
BROKEN_WORDS = """[...document.querySelectorAll("td, th")].slice(0, 400).flatMap(cell => {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [], range = new Range();
    const words = /\\b([\\d.]+e-\\d+|[\\w.,]{2,20})\\b/g;
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(words)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
})"""


class Stage:
    """Each member and each console can be stopped."""

    def __init__(self, demo):
        self.demo, self.browser, self.running, self.urls = demo, None, {}, {}
        self.officers = {name: Officer(home, "a test") for name, home in demo.homes.items() if name != HUB}

    @classmethod
    @contextmanager
    def playing(cls, folder):
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        with sync_playwright() as playwright:
            stage = cls(Demo(folder, 1500, key_bits=512))
            try:
                for name in reversed(stage.demo.homes):
                    stage.start_node(name)
                for name in (HUB, DECIDING):
                    stage.start_console(name)
                stage.browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
                stage.demo.wait_for_members()
                yield stage
            finally:
                for name in list(stage.running):
                    stage.stop(name)

    def start_node(self, name):
        self.running[name] = ExitStack()
        self.running[name].enter_context(self.demo.member(name))

    def start_console(self, name):
        port = int((self.urls.get(name) or free_address()).rpartition(":")[2])
        stack = self.running[f"console of {name}"] = ExitStack()
        self.urls[name] = stack.enter_context(serving(self.demo.homes[name], Front("127.0.0.1", port)))

    def stop(self, name):
        self.running.pop(name).close()

    def approve(self, name):
        """At each site where the release of this name waits for an officer, until it has started there."""

        def has_left(approvals):
            for one in approvals.pending():
                if one.job.release.name == name and one.state.words == "waits for an officer":
                    approvals.approve(one.code)
            return name in [past.name for past in approvals.past(3)]

        eventually(lambda: all([has_left(officer.approvals) for officer in self.officers.values()]))  # noqa: C419

    @contextmanager
    def changed(self, old, new, event="policy-reread", site=DECIDING):
        """While the site's node file has this change, which its node has seen."""
        path, audit = self.demo.homes[site].node_file, self.officers[site].audit

        def save(text, event):
            before = len(audit.about(event))
            path.write_text(text)
            eventually(lambda: len(audit.about(event)) > before)

        text = path.read_text()
        assert old in text
        save(text.replace(old, new), event)
        try:
            yield
        finally:
            save(text, "policy-reread")


class Person:
    """Uses no mouse. Whatever the browser complains of, such as a breach of the security policy, is in `faults`."""

    def __init__(self, stage, member, name=None):
        self.page, self.faults, self.url = stage.browser.new_page(viewport=TABLET), [], stage.urls[member]
        self.stage = stage
        self.page.set_default_timeout(MILLISECONDS)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        self.page.on("request", lambda sent: sent.url.startswith(self.url) or self.faults.append(sent.url))
        self.page.goto(self.url)
        if name:
            self.signs_in(name)

    def signs_in(self, name):
        self.page.get_by_label("Name").fill(name)
        self.page.keyboard.press("Tab")
        self.page.keyboard.insert_text(self.stage.demo.password)
        self.page.keyboard.press("Enter")
        self.sees("Sign out")

    def presses(self, role, name, key="Enter"):
        summaries = self.page.locator("summary", has_text=name)
        control = (summaries if role == "summary" else self.page.get_by_role(role, name=name)).first
        assert control.evaluate("control => control.tabIndex") == 0
        control.press(key)

    def fills(self, fields):
        """By their names in the form. A list ticks boxes, and True or False a single one."""
        for name, value in fields.items():
            field = self.page.locator(f'[name="{name}"]')
            if isinstance(value, list):
                for one in value:
                    self.page.locator(f'[name="{name}"][value="{one}"]').press("Space")
            elif isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)

    def opens(self, link, text, picture=None):
        with self.page.expect_navigation():
            self.presses("link", link)
        self.looks_at(picture, text) if picture else self.sees(text)

    def submits(self, button, text, picture=None):
        with self.page.expect_navigation():
            self.presses("button", button)
        self.looks_at(picture, text) if picture else self.sees(text)

    def approves(self, then):
        self.presses("checkbox", "I have read", "Space")
        self.submits("Approve", then)

    def gives_reason(self, summary, reason, button, then):
        self.presses("summary", summary)
        self.page.keyboard.press("Tab")
        self.page.keyboard.insert_text(reason)
        self.submits(button, then)

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text, timeout=MILLISECONDS, use_inner_text=True)
        self.page.wait_for_load_state()

    @property
    def text(self):
        return self.page.locator("main").inner_text()

    def looks_at(self, picture, text):
        """And axe checks it."""
        self.sees(text)
        if folder := os.environ.get("FEDANON_PICTURES"):
            for name, size in (("desk", DESK), ("tablet", TABLET)):
                self.page.set_viewport_size(size)
                self.page.screenshot(path=Path(folder) / f"{picture}-{name}.png", full_page=True)
        found = Axe().run(self.page)
        assert not found.violations_count, f"{picture}: {found.generate_report()}"
        assert self.page.evaluate("document.documentElement.scrollWidth") <= TABLET["width"], picture
        assert not self.page.evaluate(BROKEN_WORDS) and not self.faults, picture
        assert "`fedanon" not in self.text.replace("`fedanon node`", ""), picture

    def downloads(self, role, name):
        with self.page.expect_download() as download:
            self.presses(role, name)
        return Path(download.value.path())

    def gets_verified(self, folder, name):
        """From a request's page, the release of this name, as `fedanon.load` reads the download."""
        self.page.wait_for_selector("#progress:not([data-live])")
        assert "its files are verified" in self.text, self.text
        self.opens("Get the report", "What was checked")
        zipfile.ZipFile(self.downloads("link", "Download all files")).extractall(folder / name)
        [files] = (folder / name).iterdir()
        assert fedanon.verify(files, self.stage.demo.homes[HUB].member().roster.fingerprint).name == name
        return fedanon.load(files)
