"""A new kind of output is one folder and one registration."""

import json

import pytest

from fedanon.core import outputs
from fedanon.core.errors import InputError, RefusedError
from fedanon.core.release.folder import write_folder
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.release.verify import verify
from fedanon.party.books.budget import Budget
from fedanon.party.books.losses import require_whole
from fedanon.party.node.dataset import Dataset
from tests.support.federation import Federation
from tests.support.releases import STUDY

CENSUS = STUDY + '[census]\ncolumn = "sex"\nepsilon = 2.0\n'
SYNTHETIC = '[synthetic]\ncolumns = ["age", "sex"]\nepsilon = 1.0\ndelta = 1e-6\nsites_per_person = 1\n'


@pytest.fixture
def census():
    outputs.KINDS.append(outputs.Kind("census", "tests.support.census.output:Census"))
    yield
    outputs.KINDS.pop()


def test_an_unregistered_output_is_an_unknown_key():
    with pytest.raises(InputError, match="census: unknown key"):
        release_from_toml(CENSUS)


def test_a_new_output_reaches_the_plan_and_the_policy(census, tmp_path):
    assert "A count of sex at 4 sites." in describe(release_from_toml(CENSUS), 4)
    federation = Federation(tmp_path)
    with pytest.raises(RefusedError, match=r"a census is not allowed.*sex may not have .*ε is 2,"):
        federation.test(lambda: federation.release(CENSUS))


def test_a_new_output_reaches_the_run_the_budget_the_report_and_verify(census, tmp_path, monkeypatch):
    monkeypatch.setattr(Dataset, "objections", lambda dataset, job: [])
    federation = Federation(tmp_path)
    files = federation.test(lambda: federation.release(CENSUS))
    women = sum(source.read_text().count(",F,") for source in federation.sources.values())
    assert 0 < women <= json.loads(files["census.json"])[0] <= women + 3
    assert Budget(federation.homes["west"].state, "patients", 10, 0).spent() == (2, 0)
    assert b"counted in the census" in files["report.html"] and b"A count of sex" in files["report.html"]
    report = files["report.html"].decode()
    assert "<h2>The census of sex</h2>" in report
    # The toy tells nothing of its members or its charge, so the report may claim nothing of either.
    assert "held and learned in making the census" in report and "Budget was charged for the census" in report
    assert "No differential-privacy budget" not in report and "ledger of earlier views" in report
    write_folder(tmp_path / "out", files)
    assert "the census has a count for each value" in verify(tmp_path / "out").checked


@pytest.mark.parametrize("table", [CENSUS.removeprefix(STUDY), SYNTHETIC], ids=["census", "synthetic"])
def test_any_budgeted_output_is_noticed_when_its_budget_is_lost(census, tmp_path, monkeypatch, table):
    monkeypatch.setattr(Dataset, "objections", lambda dataset, job: [])
    federation = Federation(tmp_path, budget_delta=1e-5)
    federation.test(lambda: federation.release(STUDY + table))
    state = federation.homes["west"].state
    require_whole(state)
    for lost in ("budget.sqlite", "witness.sqlite"):  # and then its receipts too
        (state / lost).unlink()
        with pytest.raises(RefusedError, match="west has lost entries of its budget,"):
            require_whole(state)
