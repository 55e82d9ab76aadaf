"""The report and the evaluation's plot in headless Chromium, on screen and printed."""

import hashlib
import html
import json
import os
import re
import shutil
import subprocess

import pytest
from markupsafe import Markup

from fedanon.core.page.templates import ENVIRONMENT
from fedanon.core.release.load import load_release
from fedanon.scenarios.evaluation.output import as_files
from fedanon.scenarios.evaluation.run import evaluate
from tests.support.report_world import HOSTILE, ROSTER, publish, report_of, write_hostile

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The pages under test hold no script, so this one looks at them from outside their frames.
PROBE = """<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    return [frame.name, {
      title: page.title,
      text: page.body.innerText,
      headings: all("h2").map(heading => heading.textContent),
      active: all("script, img, iframe, link, a, form, object, [src], [href], [onerror]").length,
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      styled: frame.contentWindow.getComputedStyle(page.querySelector("main")).maxWidth != "none",
      marks: all(".mark, .series").map(mark => mark.getBoundingClientRect().width),
    }];
  })));
</script>"""


def chromium(folder, *arguments):
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8").stdout


def unguarded(page):
    """Without its content security policy, so that escaping alone is on trial."""
    page, removed = re.subn(rb'<meta http-equiv="Content-Security-Policy"[^>]*>', b"", page)
    assert removed == 1
    return page


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    path, sites = write_hostile(folder)
    release, files = load_release(path), publish(path, sites)
    plot = as_files(evaluate(release, sites, [2, 4], [1], [1, 10]))["evaluation.html"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ENVIRONMENT, "finalize", Markup)
        leaky = report_of(release, files)
    signed = sorted(files.keys() - {"report.html", "manifest.json"})
    (folder / "hashes.json").write_text(json.dumps({name: hashlib.sha256(files[name]).hexdigest() for name in signed}))
    pages = {"report": files["report.html"], "plot": plot, "leaky": leaky}
    for name, page in pages.items():
        (folder / f"{name}.html").write_bytes(page)
        (folder / f"unguarded-{name}.html").write_bytes(unguarded(page))
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    frames = [(path.stem, path.name, 1000) for path in folder.glob("*.html")]
    frames += [(f"narrow-{name}", f"{name}.html", 420) for name in ("report", "plot")]
    probe = PROBE + "".join('<iframe name="{}" src="{}" width="{}"></iframe>'.format(*frame) for frame in frames)
    (folder / "probe.htm").write_text(probe)
    dom = chromium(folder, "--allow-file-access-from-files", "--dump-dom", (folder / "probe.htm").as_uri())
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize("name", ["report", "plot", "narrow-report", "narrow-plot"])
def test_the_page_is_styled_draws_its_charts_and_fits_the_screen(seen, name):
    page = seen[name]
    assert page["styled"] and page["overflow"] == 0
    assert len(page["marks"]) >= 4 and max(page["marks"]) > 50


def test_the_report_has_every_section(seen):
    openings = ["Warnings", "The promise in short", "Sign-off", "The promise in full", "Re-identification"]
    openings += ["What the view tells", "What the view is good for"]
    openings += ["The statistics", "Who learned what", "Budget and overrides", "Signatures"]
    assert all(map(str.startswith, seen["report"]["headings"], openings))
    assert len(seen["report"]["headings"]) == len(openings)


@pytest.mark.parametrize("name", ["unguarded-report", "unguarded-plot"])
def test_labels_stay_text_and_nothing_is_loaded(seen, name):
    page = seen[name]
    assert page["active"] == page["loaded"] == 0
    assert page["title"].endswith(HOSTILE[0] + "[/]")
    assert all(label in page["text"] for label in (HOSTILE if "report" in name else HOSTILE[:1]))


def test_without_escaping_the_labels_would_run_and_only_the_policy_would_stop_them(seen):
    assert seen["unguarded-leaky"]["title"] == "run"
    assert seen["leaky"]["active"] and seen["leaky"]["title"] != "run"


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_on_paper_every_sheet_names_the_release_and_the_first_is_the_one_to_sign(folder):
    chromium(folder, "--no-pdf-header-footer", f"--print-to-pdf={folder / 'r.pdf'}", (folder / "report.html").as_uri())
    text = subprocess.run(["pdftotext", "-layout", folder / "r.pdf", "-"], capture_output=True, check=True).stdout
    sheets = ["".join(sheet.split()) for sheet in text.decode().split("\f")[:-1]]
    assert 3 <= len(sheets) <= 8
    assert all(load_release(folder / "release.toml").digest.hex()[:16] in sheet for sheet in sheets)
    assert "Warnings" in sheets[0] and "=1+1" in sheets[0]
    listing = "".join(
        f"{digest}  {name}\n" for name, digest in json.loads((folder / "hashes.json").read_text()).items()
    )
    for needed in ("Thepromiseinshort", "Signature", ROSTER.fingerprint, hashlib.sha256(listing.encode()).hexdigest()):
        assert needed in sheets[0]
    assert sheets[1].startswith("Thepromiseinfull")
