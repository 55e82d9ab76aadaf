"""The report takes all that it says of a part from the part's chapter, and only a run pays for templates."""

import subprocess
import sys

import pytest

from fedanon.core import outputs
from fedanon.core.page.chapter import Books, Chapter, Knowledge, Members
from fedanon.core.release.folder import write_folder
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.report.members import budget_rows
from tests.support.census.output import Census
from tests.support.federation import Federation
from tests.support.releases import STATISTICS, STUDY
from tests.support.report_world import Page, report_of

CENSUS = 'name = "toy"\n[columns.sex]\nrole = "statistic"\ntype = "category"\nvalues = ["F", "M"]\n'
CENSUS += '[census]\ncolumn = "sex"\nepsilon = 2.0\n'


def balance(spent):
    return {"epsilon_spent": spent, "epsilon": 10, "delta_spent": 0, "delta": 0}


class Talkative:
    def plan(self, sites):
        return {"It promises": ["Little.", "Warning: it is a toy."], "Expected noise": ["About one."]}

    def report(self, files):
        return Chapter(
            subject="census",
            supersedes=["Expected noise"],
            assumptions=["Nobody is counted twice."],
            members=Members(Knowledge(["its coin"]), Knowledge(["shares of a tally"], ["The parity."])),
            books=lambda notes: Books(notes["census"], warnings=["The coin is bent."]),
        )


@pytest.fixture
def talkative(monkeypatch):
    monkeypatch.setattr(Census, "plan", Talkative.plan)
    monkeypatch.setattr(Census, "report", Talkative.report)
    outputs.KINDS.append(outputs.Kind("census", "tests.support.census.output:Census"))
    yield
    outputs.KINDS.pop()


def test_an_output_that_the_report_never_heard_of_words_its_own_entries(talkative):
    page = Page(report_of(release_from_toml(CENSUS), {}, notes={"census": {"a": balance(2)}}))
    assert page.row("Each site")[0] == "Its own rows, its coin."
    held, learned = page.row("Each trustee")
    assert held == "Shares of a tally." and learned.startswith("The parity.")
    assert page.row("The coordinator")[0] == "Sealed messages."
    assert ["a", "2", "10", "0", "0"] in page.rows
    assert page.warns("The census: it is a toy.") and page.warns("The coin is bent.")
    assert "Little." in page.text and "Nobody is counted twice." in page.text
    for claim in ("About one.", "Nothing more about the data", "ledger", "does not cover", "no site's account"):
        assert claim not in page.text


@pytest.mark.parametrize("spent", [(1, 3), (3, 1)])
def test_of_two_charges_the_later_balance_is_shown(spent):
    assert budget_rows([Books({"a": balance(own)}) for own in spent]) == [["a", "3", "10", "0", "0"]]


def test_help_plan_and_the_summary_do_not_import_jinja(tmp_path):
    federation = Federation(tmp_path / "members")
    write_folder(tmp_path / "out", federation.test(lambda: federation.release(STUDY + STATISTICS)))
    (tmp_path / "release.toml").write_text(STUDY + STATISTICS)
    summary = "import pathlib, fedanon._cli.display as d; d.print_summary(pathlib.Path('out'), 1, {'a': 1})"
    for arguments in (["-m", "fedanon", "--help"], ["-m", "fedanon", "plan", "release.toml"], ["-c", summary]):
        command = [sys.executable, "-X", "importtime", *arguments]
        imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        assert "fedanon" in imports and "jinja2" not in imports
