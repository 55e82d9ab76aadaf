"""Checking a release from its files alone."""

from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.members.roster import KEY_BITS, same_fingerprint
from fedanon.core.net.outcome import printable
from fedanon.core.parts.private_view.files import check_sampled
from fedanon.core.parts.view.v1.replay import check_view
from fedanon.core.parts.view.v1.run import ALGORITHM
from fedanon.core.release import openings
from fedanon.core.release.manifest import NAME, Manifest, read_manifest
from fedanon.core.spec.release import Release

OPENED = "opened.jsonl"

# What file managers leave in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Verified:
    """A release in which no fault was found, with what was checked and what its files cannot show."""

    name: str
    sites: tuple[str, ...]
    fingerprint: str
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]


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


def verify(folder: str | Path, fingerprint: str | None = None) -> Verified:
    """Check a release from its files alone. Raises VerificationError at the first fault."""
    folder = Path(folder)
    manifest, files = read_folder(folder)
    actual = manifest.roster.fingerprint
    if fingerprint is not None and not same_fingerprint(fingerprint, actual):
        raise VerificationError(f"The release was signed under another roster, whose fingerprint is {actual}.")
    if manifest.algorithm > ALGORITHM:
        raise InputError(f"The release was made by algorithm {manifest.algorithm}, a newer one. Upgrade fedanon.")
    _check_names(manifest.release, files)
    _check_openings(manifest, files)
    others = sorted({path.name for path in folder.iterdir()} - {*files, NAME, *_LITTER})
    checked, unchecked = _checked(manifest, fingerprint is not None), _unchecked(manifest, fingerprint is not None)
    if others:
        unchecked.append(f"what else is in the folder, which nobody signed: {printable(', '.join(others))}")
    return Verified(manifest.release.name, manifest.sites, actual, tuple(checked), tuple(unchecked))


def _check_names(release: Release, files: dict[str, bytes]) -> None:
    needed = {OPENED}
    if release.view:
        needed |= {"view.csv"} if release.view.private else {"view.csv", "partition.json"}
    if release.statistics:
        from fedanon.core.parts.statistics.files import STATISTICS, table_names

        needed |= {STATISTICS, *table_names(release)}
    if missing := sorted(needed - files.keys()):
        raise VerificationError(f"{NAME} does not list {missing[0]}, which this release must have.")
    if extra := sorted(files.keys() - needed - {"report.html"}):
        raise VerificationError(f"{NAME} lists {extra[0]}, which is no part of this release. Do not publish it.")


def _check_openings(manifest: Manifest, files: dict[str, bytes]) -> None:
    release, sites = manifest.release, manifest.sites
    implied = (check_sampled if release.view.private else check_view)(release, sites, files) if release.view else []
    if release.statistics:
        from fedanon.core.parts.statistics.check import check_statistics

        implied += check_statistics(release, sites, files)
    expected = openings.dump(implied)
    if files[OPENED] != expected:
        pairs = zip_longest(files[OPENED].split(b"\n"), expected.split(b"\n"))
        line = next(number for number, (found, wanted) in enumerate(pairs, 1) if found != wanted)
        raise VerificationError(
            f"{OPENED} line {line} does not follow from the published files, so the trustees may have opened more "
            "than the release. Do not publish it, and tell every site."
        )


def _checked(manifest: Manifest, pinned: bool) -> list[str]:
    release = manifest.release
    checked = [f"{', '.join(manifest.sites)} signed the manifest, and its {len(manifest.hashes)} files match it"]
    if pinned:
        checked.append("the roster has the fingerprint that you gave")
    if release.view and release.view.private:
        checked.append("the view has the release's fixed labels, and each of its rows occurs at least k times")
    elif release.view:
        checked.append("the view follows from the tree of cuts, and meets the requirements that it can show")
    if release.statistics:
        checked.append("the statistics follow from the decrypted counters")
    return [*checked, "every value in the log of openings follows from the published files"]


def _unchecked(manifest: Manifest, pinned: bool) -> list[str]:
    release = manifest.release
    unchecked = ["that the sites' data are true, and that members followed the protocol and did not collude"]
    if "report.html" in manifest.hashes:
        unchecked.append("the wording of report.html, beyond its being what the sites signed")
    if not pinned:
        unchecked.insert(0, "whose keys these are: ask a member for the roster's fingerprint, and give --fingerprint")
    if release.view and release.view.insiders:
        unchecked.append("that the view holds against an insider, which takes each site's own rows")
    if release.view and release.view.private:
        unchecked.append("that the samples were drawn as stated and kept secret, and that the budgets were charged")
    elif release.view:
        unchecked.append("that no person is in the view twice, or in an earlier view")
    if release.statistics:
        unchecked.append("that the noise was drawn as stated, and that the budgets were charged")
    if release.statistics and manifest.roster.key_bits < min(KEY_BITS):
        unchecked.append(f"the encryption: a key of {manifest.roster.key_bits} bits is for tests only")
    return unchecked
