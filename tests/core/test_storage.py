"""Each stored file has its own format: an older one is migrated whole or not at all, and a newer one is refused."""

import sqlite3
from contextlib import closing
from typing import Literal

import pytest

from fedanon.core.errors import InputError
from fedanon.core.outputs.private_view.run import Record
from fedanon.core.outputs.statistics.key import TrusteeStore
from fedanon.core.spec.model import Strict
from fedanon.core.storage.database import Schema, transaction
from fedanon.core.storage.files import load_file
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.records import AuditLog

FIRST = ["CREATE TABLE notes (text TEXT)"]
SECOND = ["ALTER TABLE notes ADD COLUMN size", "UPDATE notes SET size = length(text)"]
THIRD = ["UPDATE notes SET size = size * 10"]


def version_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def notes(path, *migrations):
    with transaction(path, Schema(migrations)) as database:
        return database.execute("SELECT * FROM notes").fetchall()


@pytest.fixture
def old(tmp_path):
    with transaction(tmp_path / "toy.sqlite", Schema([FIRST])) as database:
        database.execute("INSERT INTO notes VALUES ('abc')")
    return tmp_path / "toy.sqlite"


def test_an_older_database_gets_each_migration_once_and_in_order(old):
    for _ in range(2):
        assert notes(old, FIRST, SECOND, THIRD) == [("abc", 30)]
    assert version_of(old) == 3


def test_a_failed_migration_leaves_the_file_as_it_was(old):
    before = old.read_bytes()
    with pytest.raises(InputError, match="no such table: absent"):
        notes(old, FIRST, SECOND, ["DROP TABLE notes", "DROP TABLE absent"])
    assert old.read_bytes() == before
    assert notes(old, FIRST) == [("abc",)]
    assert old.read_bytes() == before


def test_a_newer_database_is_refused_untouched(old):
    notes(old, FIRST, SECOND)
    before = old.read_bytes()
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        notes(old, FIRST)
    assert old.read_bytes() == before


def test_a_members_databases_have_their_formats(tmp_path):
    Ledger(tmp_path, "patients").entries()
    Budget(tmp_path, "patients", 1, 0).charges()
    AuditLog(tmp_path, "north").entries()
    TrusteeStore(tmp_path).share(b"")
    Record(tmp_path).has(b"")
    formats = {path.stem: version_of(path) for path in tmp_path.glob("*.sqlite")}
    assert len(formats) == 5 and min(formats.values()) == 1 and formats["views"] == 2


def test_one_files_new_format_is_not_anothers(tmp_path):
    class Toy(Strict):
        format: Literal[1, 2]

    class Other(Strict):
        format: Literal[1]

    path = tmp_path / "file.json"
    path.write_text('{"format": 2}')
    assert load_file(Toy, path).format == 2
    with pytest.raises(InputError, match=r"reads format 1\. Upgrade"):
        load_file(Other, path)
