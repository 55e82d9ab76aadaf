"""What users stored with an earlier release must open whole in this one.

Each archive in tests/stored holds keys, ledgers and output folders of generated patients. Never remake one. When a
format changes, add another: python -m tests.test_stored tests/stored/NAME.tar.gz
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from fedanon import RefusedError, load, simulate, verify
from tests.support.commands import fedanon
from tests.support.federation import write_patients
from tests.support.releases import COLUMNS, PERSON, STATISTICS, VIEW

SITES = ("north", "south", "west")
PRIVATE = "[view]\nk = 20\n[view.private]\nepsilon = 1.0\nrate = 0.3\nsites_per_person = 1\nedges = { age = [] }\n"
RELEASES = {
    "linked": COLUMNS + PERSON + VIEW + STATISTICS,
    "private": COLUMNS.replace("study", "sample") + PRIVATE,
}


def sources(folder):
    return {site: folder / f"{site}.csv" for site in SITES}


def make(archive):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "x:gz") as tar:
        folder = Path(scratch)
        for path in sources(folder).values():
            write_patients(path, 600)
        for name, text in RELEASES.items():
            (folder / f"{name}.toml").write_text(text)
            simulate(folder / f"{name}.toml", sources(folder), out=folder / name, state=folder / "state")
        fedanon("init", folder / "east", "--operator", "East Hospital", "--coordinator", "127.0.0.1:7443")
        tar.add(folder, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path


def test_output_folders_verify_and_load(stored):
    for name in RELEASES:
        assert verify(stored / name).sites == SITES
        assert len(load(stored / name).view)


def test_keys_ledgers_and_budgets_still_bind(stored):
    for name in RELEASES:
        again, first = simulate(stored / f"{name}.toml", sources(stored), state=stored / "state"), load(stored / name)
        for file in first.files.keys() & {"view.csv", "partition.json", "statistics.json"}:
            assert again.files[file] == first.files[file]
    with pytest.raises(RefusedError, match="override"):
        simulate(COLUMNS + PERSON + "[view]\nk = 11\n", sources(stored), state=stored / "state")
    assert fedanon("ledger", stored / "state").stdout.count("epsilon 2 of 10") == len(SITES)


def test_a_node_file_and_an_audit_log_open(stored):
    assert "Views: 0" in fedanon("ledger", stored / "east").stdout
    assert "The chain of 6 entries holds" in fedanon("audit", stored / "state/members/north").stdout


if __name__ == "__main__":
    make(sys.argv[1])
