"""Checking a release from its files alone."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from fedanon.core.errors import FedanonError, InputError, VerificationError
from fedanon.core.members.roster import same_fingerprint
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Findings
from fedanon.core.release import guarantee, openings
from fedanon.core.release.manifest import NAME, Manifest, read_manifest
from fedanon.core.release.openings import OPENED
from fedanon.core.spec.release import Release
from fedanon.core.text import printable

# What file managers leave in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}

# The first format of the manifest under which a log says what it means.
_NAMES_QUESTIONS = 3


@dataclass(frozen=True)
class Verified:
    """A release in which no fault was found, with what was checked and what its files cannot show."""

    name: str
    sites: tuple[str, ...]
    fingerprint: str
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]
    seats: int = 3

    @property
    def guarantee(self) -> str:
        """What held, while it was made, if a member had been broken into."""
        return guarantee.in_a_line(self.seats == 4)


def read_folder(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The files of a release, each of them as its sites signed it."""
    try:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the output folder of a release.")
        if not (folder / NAME).is_file():
            raise VerificationError(f"{folder} has no {NAME}. Give the whole output folder of a release.")
        manifest = read_manifest((folder / NAME).read_bytes())
        files = {name: (folder / name).read_bytes() for name in manifest.hashes if (folder / name).is_file()}
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}. Check who owns it.") from None
    manifest.check_files(files)
    return manifest, files


def copies_of(release: Release, releases: Path) -> Iterator[tuple[Manifest, dict[str, bytes]]]:
    """A member's own copies of this release, but for any that somebody has edited."""
    for path in sorted(releases.glob(f"*/{NAME}")):
        with suppress(FedanonError, OSError, ValueError, LookupError, TypeError):
            if json.loads(path.read_bytes())["release"] == release.document:
                yield read_folder(path.parent)


def verify(folder: str | Path, fingerprint: str | None = None) -> Verified:
    """Check a release from its files alone. Raises VerificationError at the first fault."""
    folder = Path(folder)
    manifest, files = read_folder(folder)
    actual = manifest.roster.fingerprint
    if fingerprint is not None and not same_fingerprint(fingerprint, actual):
        raise VerificationError(f"The release was signed under another roster, whose fingerprint is {actual}.")
    outputs = outputs_of(manifest.release)
    optional = {name for output in outputs for name in output.optional_file_names()} & files.keys()
    _check_names({OPENED, *optional, *(name for output in outputs for name in output.file_names())}, files)
    findings = [output.verify(manifest.roster, manifest.sites, files) for output in outputs]
    if manifest.format >= _NAMES_QUESTIONS and any(found.is_older for found in findings):
        raise VerificationError(f"{OPENED} does not say which questions were asked. Do not publish the release.")
    _check_openings(findings, files[OPENED])
    checked = [f"{', '.join(manifest.sites)} signed the manifest, and its {len(files)} files match it"]
    unchecked = [guarantee.unverifiable(manifest.seats == 4)]
    if fingerprint is None:
        unchecked.insert(0, "whose keys these are: ask a member for the roster's fingerprint, and give --fingerprint")
    else:
        checked.append("the roster has the fingerprint that you gave")
    checked += [line for found in findings for line in found.checked]
    if "report.html" in files:
        unchecked.append("the wording of report.html, beyond its being what the sites signed")
    if all(found.is_replayed for found in findings):
        checked.append("every value in the log of openings follows from the published files")
    else:
        unchecked.append("the log of what was opened for the view, which is not replayed: an earlier version made it")
    unchecked += [line for found in findings for line in found.unchecked]
    others = sorted({path.name for path in folder.iterdir()} - {*files, NAME, *_LITTER})
    if others:
        unchecked.append(f"what else is in the folder, which nobody signed: {printable(', '.join(others))}")
    return Verified(manifest.release.name, manifest.sites, actual, tuple(checked), tuple(unchecked), manifest.seats)


def _check_names(needed: set[str], files: dict[str, bytes]) -> None:
    if missing := sorted(needed - files.keys()):
        raise VerificationError(f"{NAME} does not list {missing[0]}, which this release must have.")
    if extra := sorted(files.keys() - needed - {"report.html"}):
        raise VerificationError(f"{NAME} lists {extra[0]}, which is no part of this release. Do not publish it.")


def _check_openings(findings: list[Findings], log: bytes) -> None:
    expected = b"".join(found.own_lines for found in findings)
    expected += openings.dump(opening for found in findings for opening in found.openings)
    if log != expected:
        pairs = zip_longest(log.split(b"\n"), expected.split(b"\n"))
        line = next(number for number, (found, wanted) in enumerate(pairs, 1) if found != wanted)
        raise VerificationError(
            f"{OPENED} line {line} does not follow from the published files, so the trustees may have opened more "
            "than the release. Do not publish it, and tell every site."
        )
