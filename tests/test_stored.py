"""What users stored with an earlier release must open whole in this one.

Each archive in tests/stored holds keys, ledgers and output folders of generated patients. Never remake one. When a
format changes, add another: python -m tests.test_stored tests/stored/NAME.tar.gz [--checked]
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from fedanon import RefusedError, load, simulate, verify
from fedanon.coordinator.journal import Journal
from fedanon.core.members.home import Home
from fedanon.core.net.failed_check import FailedCheck
from fedanon.party.books.runs import FailedChecks
from tests.support.commands import fedanon, in_process
from tests.support.federation import write_patients
from tests.support.releases import COLUMNS, PERSON, STATISTICS, STUDY, VIEW

SITES = ("north", "south", "west")
PASSWORD = "for this archive only"
PRIVATE = "[view]\nk = 20\n[view.private]\nepsilon = 1.0\nrate = 0.3\nsites_per_person = 1\nedges = { age = [] }\n"
RELEASES = {
    "linked": COLUMNS + PERSON + VIEW + STATISTICS,
    "private": COLUMNS.replace("study", "sample") + PRIVATE,
}
# In all but the first archive, in a state of their own: a view with synthetic data, and its follow-up.
FIRST = COLUMNS.replace("max = 99", "max = 99\nstrata = [65]") + PERSON.replace("[]", '["sex"]')
ADDED = '[columns.stay]\nrole = "sensitive"\ntype = "number"\nmin = 0\nmax = 6\n'
SERIES = {
    "first": FIRST + VIEW + "[synthetic]\nepsilon = 1.0\ndelta = 1e-9\nsites_per_person = 1\n",
    "second": FIRST + ADDED + VIEW + 'together = []\nfollows = "first"\n',
}


def sources(folder):
    return {site: folder / f"{site}.csv" for site in SITES}


def add_stays(path):
    pd.read_csv(path, dtype=str).assign(stay=lambda rows: rows.index % 7).to_csv(path, index=False)


def pair(folder):
    return {site: sources(folder)[site] for site in SITES[:2]}


def fail_a_check(state):
    """As the coordinator's, which only north has heard of."""
    check = FailedCheck(bytes(16), "study", "coordinator", ("south", "trustee"), "Two hashes differ.")
    Journal(state / "members/coordinator/state").notice(check, SITES[:2])
    FailedChecks(state / "members/north/state", "north").hear(check)


def accounts_in(folder):
    pytest.importorskip("argon2", reason="the console extra is not installed")
    from fedanon._console.accounts import Accounts

    return Accounts(Home(folder / "east"))


def make(archive, checked=False):
    """With `checked` every release has four seats, and the state `pair` has two sites and a trustee without data."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for path in sources(folder).values():
            add_stays(write_patients(path, 600))
        for state, releases in (("state", RELEASES), ("series", SERIES)):
            for name, text in releases.items():
                (folder / f"{name}.toml").write_text(text)
                simulate(
                    folder / f"{name}.toml", sources(folder), out=folder / name, state=folder / state, checked=checked
                )
        if checked:
            simulate(STUDY, pair(folder), out=folder / "of-pair", state=folder / "pair", checked=True)
            fedanon("init", folder / "notary", "--role=trustee", "--operator=Notary", "--coordinator=127.0.0.1:7443")
            fail_a_check(folder / "pair")
        fedanon("init", folder / "east", "--operator", "East Hospital", "--coordinator", "127.0.0.1:7443")
        accounts_in(folder).set("officer", ["officer"], PASSWORD, by="test")
        packed(folder, archive)


def packed(folder, archive):
    with tarfile.open(archive, "x:gz") as tar:
        tar.add(folder, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


def unpacked(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder


STORED = Path(__file__).with_name("stored")
ARCHIVES = sorted(path for path in STORED.iterdir() if not path.name.startswith("deployed-"))
FOUR_SEATS = STORED / "four-seats.tar.gz"
TIGHT = [STORED / "format-2.tar.gz", FOUR_SEATS]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    return unpacked(request.param, tmp_path)


def test_output_folders_verify_load_and_export(stored):
    folders = sorted(manifest.parent for manifest in stored.glob("*/manifest.json"))
    assert {folder.name for folder in folders} >= RELEASES.keys()
    for folder in folders:
        assert set(verify(folder).sites) <= set(SITES)
        done = in_process("export", folder, "--out", stored / f"{folder.name}-numbers.csv")
        assert done.returncode == 0, done.stderr
        assert len(pd.read_csv(stored / f"{folder.name}-numbers.csv")) == len(load(folder).view) > 0


def test_ledgers_and_budgets_still_refuse(stored):
    def spent():
        return in_process("ledger", stored / "state").stdout.count("epsilon 2 of 10")

    assert spent() == len(SITES)
    with pytest.raises(RefusedError, match="override"):
        simulate(COLUMNS + PERSON + "[view]\nk = 11\n", sources(stored), state=stored / "state")
    with pytest.raises(RefusedError, match="budget"):
        simulate(COLUMNS + STATISTICS.replace("1.0", "8.5"), sources(stored), state=stored / "state")
    assert spent() == len(SITES)


def follow(stored, state, series, text):
    """A new follow-up of the series' latest view, whose release file was `text`, with one more column."""
    for path in sources(stored).values():
        frame = pd.read_csv(path, dtype=str)
        frame.assign(lab=frame.index % 5).to_csv(path, index=False)
    lab = '[columns.lab]\nrole = "sensitive"\ntype = "number"\nmin = 0\nmax = 4\n'
    (stored / "later.toml").write_text(f'{text}{lab}{VIEW}together = []\nfollows = "{series[-1]}"\n')
    later = simulate(stored / "later.toml", sources(stored), out=stored / "later", state=stored / state).view
    earlier = load(stored / series[-1]).view
    assert later[earlier.columns].equals(earlier) and set(later.lab) == set("01234")
    verify([stored / name for name in (*series, "later")])


def test_a_first_view_can_be_followed(stored):
    follow(stored, "state", ["linked"], COLUMNS + PERSON)


@pytest.mark.parametrize("stored", ARCHIVES[1:], indirect=True, ids=lambda path: path.name)
def test_a_series_verifies_and_can_be_followed(stored):
    assert "synthetic data's first round" in " ".join(verify(stored / "first").checked)
    assert len(load(stored / "second").numeric) == 1800
    follow(stored, "series", ["first", "second"], (stored / "second.toml").read_text().partition("[view]")[0])


@pytest.mark.parametrize("stored", TIGHT, indirect=True, ids=lambda path: path.name)
def test_a_view_with_tight_ends_is_not_made_again_with_rounded_ones(stored):
    with pytest.raises(RefusedError, match="override"):
        simulate(stored / "first.toml", sources(stored), state=stored / "series")


@pytest.mark.parametrize("stored", ARCHIVES[1:], indirect=True, ids=lambda path: path.name)
def test_a_console_account_still_signs_in(stored):
    assert accounts_in(stored).sign_in("officer", PASSWORD) and not accounts_in(stored).sign_in("officer", "another")


def test_a_node_file_and_an_audit_log_open(stored):
    assert "Views: 0" in fedanon("ledger", stored / "east").stdout
    assert "The chain of 6 entries holds" in fedanon("audit", stored / "state/members/north").stdout


@pytest.mark.parametrize("stored", [FOUR_SEATS], indirect=True, ids=lambda path: path.name)
def test_a_trustee_without_data_and_a_failed_check_are_still_known(stored):
    assert verify(stored / "of-pair").seats == 4 and Home(stored / "notary").card().role == "trustee"
    members = stored / "pair/members"
    assert (
        FailedChecks(members / "north/state", "north").failed_checks()
        and not FailedChecks(members / "south/state", "south").failed_checks()
    )
    with pytest.raises(RefusedError, match="override"):
        simulate(STUDY.replace("k = 10", "k = 11"), pair(stored), state=stored / "pair")
    assert "coordinator noticed it, and names south, trustee" in fedanon("audit", members / "south").stdout


if __name__ == "__main__":
    make(sys.argv[1], checked="--checked" in sys.argv[2:])
