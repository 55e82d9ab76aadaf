"""`fedanon check` on a site's folder says what that node would."""

import pytest

from fedanon.core.outputs.view.admission import Proposal
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.ledger import Entry, Ledger
from tests.support.commands import in_process
from tests.support.federation import Federation
from tests.support.releases import COLUMNS, STATISTICS, STUDY

DATASET = """
[datasets.patients]
source = "export.csv"
mapping = { columns = { age = "Alter" }, where_not = { Widerspruch = ["ja"] } }
[datasets.patients.policy]
launchers = ["hub"]
require_four_seats = false
one_row_per_person = true
shares_patients = false
budget_epsilon = 1.5
columns = { age = ["quasi"], sex = ["quasi"], diagnosis = ["sensitive", "statistic"] }
"""


@pytest.fixture
def north(tmp_path):
    home = Federation(tmp_path).homes["north"]
    (tmp_path / "north/export.csv").write_text("Alter,sex,diagnosis,Widerspruch\n30,F,flu,\n40,M,gout,\n50,F,flu,ja\n")
    home.node_file.write_text('coordinator = "127.0.0.1:1"\n' + DATASET)
    return home


def check(home, release, code, *options):
    folder = home.node_file.parent
    (path := folder.parent / "study.toml").write_text(release)
    done = in_process("check", path, folder, "--no-preview", *options)
    assert done.returncode == code, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def test_the_mapping_and_the_policy_apply_and_nothing_is_recorded(north):
    words = check(north, STUDY + STATISTICS, 0)
    assert "No objection" in words and 'Rows 3 1 dropped by `where_not` on Widerspruch: "ja" (1) Persons 2' in words
    assert not Ledger(north.state, "patients").entries() and not Budget(north.state, "patients", 1, 0).charges()
    words = check(north, STUDY.replace("k = 10", "k = 5").replace("max = 99", "max = 35"), 3)
    assert "k is 5" in words and "outside min and max" in words
    assert "It has patients" in check(north, STUDY, 2, "--dataset", "visits")


def test_the_dictionary_applies(north):
    lines = [line for line in COLUMNS.split("\n") if not line.startswith(("role", "name"))]
    north.node_file.with_name("columns.toml").write_text("\n".join(lines))
    north.node_file.write_text(
        north.node_file.read_text().replace("mapping =", 'dictionary = "columns.toml"\nmapping =')
    )
    assert "dictionary, ledger" in check(north, STUDY, 0)
    assert "column age" in check(north, STUDY.replace("max = 99", 'max = 99\naliases = { "30" = "0" }'), 3)


def test_the_ledger_and_the_budget_apply(north):
    Budget(north.state, "patients", 1.5, 0).charge(Cost(b"run", "earlier", "statistics", 1.0, 0), b"")
    assert "0.5 left" in check(north, STUDY + STATISTICS, 3)
    check(north, STUDY, 0)
    ledger, proposal = Ledger(north.state, "patients"), Proposal("00", ("north", "south", "west"), "")
    ledger.record(Entry(proposal, (), "patients", "", "earlier", "", state="finished"), b"", [])
    assert "in an earlier view" in check(north, STUDY, 3)
