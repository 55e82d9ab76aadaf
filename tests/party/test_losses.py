"""A budget or a ledger that has lost entries is refused, and what `fedanon ledger` can do to them."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from fedanon.core.errors import RefusedError
from fedanon.core.members.home import Home
from fedanon.core.release.manifest import read_manifest
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.losses import require_whole
from fedanon.party.officer import Officer
from tests.support.commands import in_process


def delete_rows(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"DELETE FROM {'views' if path.stem == 'views' else 'charges'}")


@pytest.fixture
def north(tmp_path):
    """A site's folder as the first released version left it."""
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    home = Home(tmp_path / "state/members/north")
    assert not (home.state / "witness.sqlite").exists()
    return home


@pytest.mark.parametrize("was_opened", [False, True])
@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b""), delete_rows])
@pytest.mark.parametrize("book", ["views.sqlite", "budget.sqlite"])
def test_a_lost_book_is_refused_until_it_is_restored(north, book, lose, was_opened):
    if was_opened:
        require_whole(north.state)
        shutil.rmtree(north.releases)
    backup = (north.state / book).read_bytes()
    lose(north.state / book)
    for _ in range(2):
        with pytest.raises(RefusedError, match=f"north has lost .* restore state/{book} in its folder"):
            require_whole(north.state)
    (north.state / book).write_bytes(backup)
    require_whole(north.state)


def test_a_backup_that_lacks_the_latest_charge_is_refused(north):
    backup = (north.state / "budget.sqlite").read_bytes()
    Budget(north.state, "patients", 10, 1e-4).charge(Cost(b"run", "later", "statistics", 1, 0), b"")
    (north.state / "budget.sqlite").write_bytes(backup)
    with pytest.raises(RefusedError, match="its budget"):
        require_whole(north.state)


def test_the_commands_refuse_a_loss_until_an_officer_accepts_it(north, tmp_path):
    (north.state / "views.sqlite").unlink()
    state, sites = tmp_path / "state", [f"--site={site}={tmp_path / site}.csv" for site in ("north", "south", "west")]
    run = in_process("simulate", tmp_path / "private.toml", *sites, "--state", state, "--out", tmp_path / "out")
    assert run.returncode == 3 and "north has lost entries of its ledger of views" in run.stderr
    assert in_process("ledger", state).returncode == 3
    assert in_process("ledger", state, "--accept-loss").returncode == 2
    assert "north no longer counts" in in_process("ledger", state, "--accept-loss", "--reason", "Fire").stdout
    assert in_process("ledger", state).returncode == 0
    assert Officer(north, "Ann").audit.entries()[-1]["reason"] == "Fire"


def test_the_commands_say_the_price_of_dropping_rows_and_of_abandoning(north, tmp_path):
    ledger, state = Ledger(north.state, "patients"), tmp_path / "state"
    [entry] = ledger.entries()
    assert (
        entry.proposal.release == read_manifest((tmp_path / "linked/manifest.json").read_bytes()).release.digest.hex()
    )
    code = entry.proposal.id[:12]
    ledger.store_rows(entry.proposal.id, {"counts": b"rows"})
    assert f"{code}  study with north, south, west: done; rows stored" in in_process("ledger", state).stdout
    unasked = in_process("ledger", state, "--drop-rows", code)
    assert unasked.returncode == 2 and "only from an unchanged export" in unasked.stdout and ledger.with_rows()
    assert in_process("ledger", state, "--drop-rows", code, "--yes").returncode == 0 and not ledger.with_rows()
    assert "not a stopped one" in in_process("ledger", state, "--abandon", code, "--yes").stderr
    with closing(sqlite3.connect(ledger.path)) as database, database:
        database.execute("UPDATE views SET state = 'started'")
    said = in_process("ledger", state, "--abandon", code, "--yes").stdout
    assert "still count as published" in said and "abandoned; counts" in said
    assert [entry["event"] for entry in Officer(north, "Ann").audit.entries()[-2:]] == [
        "rows dropped",
        "view abandoned",
    ]
