"""Which code a member runs. Members whose code differs could open different things, or write different files."""

import hashlib
from pathlib import Path

from fedanon import core, crypto, protos


def digest_of(*packages: Path) -> str:
    """A version number would not do, since two checkouts can share one. Line endings do not count."""
    digest = hashlib.sha256()
    for package in packages:
        # An editor's hidden files are no part of a package.
        files = [path for suffix in ("py", "css", "jinja") for path in package.rglob(f"[!.]*.{suffix}")]
        for name in sorted(path.relative_to(package).as_posix() for path in files):
            text = (package / name).read_bytes().replace(b"\r\n", b"\n")
            digest.update(f"{name} {len(text)} ".encode() + text)
    return digest.hexdigest()[:12]


# Read when the process starts, so that a service which outlives an upgrade still names the code that it loaded.
BUILD = digest_of(*(Path(package.__path__[0]) for package in (core, crypto, protos)))
