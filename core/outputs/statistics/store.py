"""What a trustee keeps: its share of the key, and which sum it agreed to decrypt for each run."""

import json
from pathlib import Path

from fedanon.core.storage.database import Schema, transaction
from fedanon.crypto.paillier import KeyShare, PublicKey

# One file, so that a key is never found without the record of what it has decrypted.
_FORMAT_1 = (
    "CREATE TABLE shares (trustees BLOB PRIMARY KEY, seat INTEGER NOT NULL, numbers TEXT NOT NULL)",
    "CREATE TABLE decryptions (run BLOB PRIMARY KEY, ciphertexts BLOB NOT NULL)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])


class TrusteeStore:
    def __init__(self, state: Path) -> None:
        self._path = Path(state) / "trustee.sqlite"

    def share(self, trustees: bytes) -> KeyShare | None:
        with transaction(self._path, _SCHEMA) as database:
            row = database.execute("SELECT seat, numbers FROM shares WHERE trustees = ?", (trustees,)).fetchone()
        if row is None:
            return None
        modulus, theta, own, following = (int(number, 16) for number in json.loads(row[1]))
        return KeyShare(PublicKey(modulus, theta), row[0], own, following)

    def keep(self, trustees: bytes, share: KeyShare) -> None:
        """Erase every earlier share: with one stolen from a past trustee, it would open what was sent."""
        numbers = [f"{n:x}" for n in (share.public.modulus, share.public.theta, share.own, share.following)]
        with transaction(self._path, _SCHEMA) as database:
            database.execute("DELETE FROM shares")
            database.execute("INSERT INTO shares VALUES (?, ?, ?)", (trustees, share.seat, json.dumps(numbers)))

    def has_decrypted(self, run: bytes) -> bool:
        with transaction(self._path, _SCHEMA) as database:
            return database.execute("SELECT 1 FROM decryptions WHERE run = ?", (run,)).fetchone() is not None

    def bind(self, run: bytes, ciphertexts: bytes) -> bool:
        """Tie the run to this digest of ciphertexts for good. False if it is already tied to another."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("INSERT OR IGNORE INTO decryptions VALUES (?, ?)", (run, ciphertexts))
            [bound] = database.execute("SELECT ciphertexts FROM decryptions WHERE run = ?", (run,)).fetchone()
        return bool(bound == ciphertexts)
