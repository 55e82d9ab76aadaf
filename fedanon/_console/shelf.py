"""A member's copies of releases, and checking one before it is shown or handed out."""

import json
from functools import lru_cache
from pathlib import Path

from fedanon.core.errors import VerificationError
from fedanon.core.members.home import Home
from fedanon.core.release import manifest
from fedanon.core.release.verify import Verified, read_folder, verify


def folders(home: Home) -> dict[str, float]:
    """When each copy was kept, by its folder's name, newest first."""
    found = [(one.stat().st_mtime, one.name) for one in home.releases.glob("[!.]*") if one.is_dir()]
    return {name: time for time, name in sorted(found, reverse=True)}


def name_of(home: Home, folder: str) -> str:
    """As its manifest states it, which is not checked here."""
    try:
        path = home.releases / folder / manifest.NAME
        return _name_in(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, LookupError, TypeError):
        return folder


@lru_cache(maxsize=4096)
def _name_in(path: Path, saved: int) -> str:
    return str(json.loads(path.read_bytes())["release"]["name"])


def verified(home: Home, name: str) -> tuple[Verified, manifest.Manifest, dict[str, bytes]]:
    """What `fedanon verify` finds under a roster that this member has accepted, and the very files that it passed."""
    folder = home.releases / name
    signed, files = read_folder(folder)
    files[manifest.NAME] = (folder / manifest.NAME).read_bytes()
    fingerprint = signed.roster.fingerprint
    if fingerprint not in {roster.fingerprint for roster in home.rosters()}:
        raise VerificationError("This release was signed under a roster that this member has never accepted.")
    return _verify(folder, fingerprint, tuple(manifest.hashes(files).values())), signed, files


@lru_cache(maxsize=256)
def _verify(folder: Path, fingerprint: str, hashes: tuple[str, ...]) -> Verified:
    """Replaying a large view takes seconds. `hashes` is there so that an answer is reused only for the same bytes."""
    return verify(folder, fingerprint)
