"""The manual holds together: its links lead somewhere, and so do the paths that the source gives for it."""

import re

import pytest

from tests.support.docs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCES = ["benchmarks", "coordinator", "core", "crypto", "deploy", "fedanon", "party", "protos", "scenarios", "tests"]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(link, start):
    path, _, anchor = link.partition("#")
    target = start.parent / path if path else start
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_a_missing_page_or_heading_is_noticed():
    readme = ROOT / "README.md"
    assert leads_somewhere("#limits", readme)
    assert not leads_somewhere("#no-such-heading", readme) and not leads_somewhere("no-such-page.md", readme)


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert len(PAGES) > 20 and set(PAGES) - listed == {ROOT / "README.md"}


def test_every_page_that_the_source_names_exists():
    files = [
        file for folder in SOURCES for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"
    ]
    named = {
        (path.decode(), file)
        for file in [*files, *PAGES, ROOT / "pyproject.toml"]
        for path in re.findall(rb"\bdocs/[\w/-]+\.(?:md|svg|png)(?:#[\w-]+)?", file.read_bytes())
    }
    assert named and [(path, file) for path, file in named if not leads_somewhere(path, ROOT / "README.md")] == []
