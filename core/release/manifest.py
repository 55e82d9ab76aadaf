"""manifest.json: what was approved, by whom, on which day, and every file's hash. It holds no run id or site's size."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field

from fedanon.core.errors import FedanonError, VerificationError
from fedanon.core.members.roster import Roster
from fedanon.core.outputs import seated
from fedanon.core.outputs.base import SEATS
from fedanon.core.release.load import parse_signed_release
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release
from fedanon.core.storage.files import newest_format, require_known_format, validated
from fedanon.crypto.identity import is_signed

FORMAT = 3
NAME = "manifest.json"
FILE_NAME = r"^[a-z][A-Za-z0-9_-]{0,200}\.[a-z]{1,8}$"


class _Document(Strict):
    format: Literal[1, 2, 3]
    release: dict[str, Any]
    roster: Roster
    sites: list[str]
    date: str | None = Field(default=None, pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")  # from format 3
    algorithm: int | None = None  # formats 1 and 2 have these two, and nothing reads them
    versions: dict[str, int] | None = None
    notes: dict[str, Any]
    files: dict[Annotated[str, Field(pattern=FILE_NAME)], str]
    signatures: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{128}$")]]


@dataclass(frozen=True)
class Manifest:
    """A manifest that every one of its sites has signed."""

    format: int  # before 3, the log of openings does not name its questions
    release: Release
    roster: Roster
    sites: tuple[str, ...]
    notes: dict[str, Any]
    hashes: dict[str, str]

    @property
    def seats(self) -> int:
        return seats_of(self.roster, self.notes)

    def check_files(self, files: Mapping[str, bytes]) -> None:
        for name, digest in self.hashes.items():
            if name not in files:
                raise VerificationError(f"{name} is missing. Ask a site for its copy of the release.")
            if hashlib.sha256(files[name]).hexdigest() != digest:
                raise VerificationError(f"{name} is not the file that the sites signed. Ask a site for its copy.")


def seats_of(roster: Roster, notes: Mapping[str, Any]) -> int:
    """The seats whose guarantee a release has. A view that was repeated or resumed keeps that of its weakest run."""
    return 3 if SEATS in notes else len(roster.trustees)


def draft(
    release: Release, roster: Roster, sites: Sequence[str], notes: Mapping[str, Any], day: date
) -> dict[str, Any]:
    """A manifest without its hashes and signatures."""
    return {
        "format": FORMAT,
        "release": release.document,
        "roster": roster.model_dump(),
        "sites": list(sites),
        "date": day.isoformat(),
        "notes": json.loads(json.dumps(notes, sort_keys=True)),
    }


def hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}


def statement(unsigned: Mapping[str, Any]) -> bytes:
    """What a site signs. Keys are not sorted, since the order of the columns means something."""
    return b"manifest " + hashlib.sha256(_compact(unsigned)).digest()


def dump(unsigned: Mapping[str, Any], signatures: Mapping[str, bytes]) -> bytes:
    """One line for each top-level key: a hierarchy can have a great many rows."""
    document = {**unsigned, "signatures": {site: signature.hex() for site, signature in signatures.items()}}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_manifest(data: bytes) -> Manifest:
    """Raises VerificationError unless the manifest is well formed and every site's signature holds."""
    try:
        document = json.loads(data, object_pairs_hook=_once_each)
    except (ValueError, RecursionError) as error:
        raise VerificationError(f"{NAME} cannot be read: {error}. Ask a site for its copy.") from None
    require_known_format(document, NAME, newest_format(_Document))
    try:
        fields = validated(_Document, document, NAME)
        sites = fields.roster.seating(fields.sites).sites
        signed = statement({key: value for key, value in document.items() if key != "signatures"})
        if set(fields.signatures) != set(sites):
            raise VerificationError(f"{NAME} must be signed by exactly its sites: {', '.join(sites)}.")
        for site, signature in fields.signatures.items():
            if not is_signed(fields.roster.cards[site].signing_key, "statement", signed, bytes.fromhex(signature)):
                raise VerificationError(f"{NAME} is not what {site} signed. Ask a site for its copy of the release.")
        release = parse_signed_release(_compact(fields.release))
        if fields.format >= 3:  # before, no private output linked persons
            release = seated(release, len(sites), fields.roster.has_four_seats)
    except FedanonError as error:
        raise VerificationError(str(error)) from None
    return Manifest(fields.format, release, fields.roster, sites, fields.notes, fields.files)


def _compact(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Readers disagree on which of two equal keys counts, so one of them could see something that nobody signed.
    if len(table := dict(pairs)) != len(pairs):
        raise ValueError("a key occurs twice")
    return table
