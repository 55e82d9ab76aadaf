"""A copy of a member's folder as it stood at one moment, in a zip archive that is encrypted with age."""

import io
import json
import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import pyrage

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.storage.files import require_known_format, save_file, stamp_of, sync_folder
from fedanon.core.storage.system import make_private, rename
from fedanon.party.books.approvals import ApprovalStore
from fedanon.party.books.history import History
from fedanon.party.books.ledger import drop_overrides
from fedanon.party.node import presence

FORMAT, ABOUT = 1, "fedanon-backup.json"
SHORTEST_PASSPHRASE = 12
# The library encrypts under a passphrase only in memory.
LARGEST = 4 * 2**30
PATIENCE_SECONDS = 120
_PASSING = ("*.lock", ".draft-*", "state/*.sqlite-journal", f"state/{presence.FOLDER}")

Files = dict[str, bytes]  # by path within the folder


def make_backup(home: Home, file: Path, passphrase: str) -> None:
    """The member may be running."""
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise InputError(f"The passphrase needs {SHORTEST_PASSPHRASE} characters or more. Choose a longer one.")
    about = {"format": FORMAT, "member": home.card().name, "made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in (snapshot(home.path) | {ABOUT: json.dumps(about).encode()}).items():
            archive.writestr(name, content)
    save_file(file, pyrage.passphrase.encrypt(buffer.getvalue(), passphrase))


def restore(file: Path, folder: Path, passphrase: str) -> str:
    """Make the member's folder anew. Returns when the backup was made."""
    try:
        if file.stat().st_size > 2 * LARGEST:
            raise ValueError
        with zipfile.ZipFile(io.BytesIO(pyrage.passphrase.decrypt(file.read_bytes(), passphrase))) as archive:
            about = json.loads(archive.read(ABOUT))
            require_known_format(about, str(file), FORMAT)
            if sum(entry.file_size for entry in archive.infolist()) > 2 * LARGEST:
                raise ValueError
            files, made = {name: archive.read(name) for name in archive.namelist() if name != ABOUT}, str(about["made"])
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}. Check the path and who owns it.") from None
    except pyrage.DecryptError as error:
        raise InputError(
            f"{file} cannot be opened ({error}). Check the passphrase, and that the file is whole."
        ) from None
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError):
        raise InputError(f"{file} is not from `fedanon backup`. Give one that is.") from None
    unpack(files, folder, made)
    return made


def snapshot(folder: Path) -> Files:
    """Whatever has changed is read again, until nothing has. All files then stood so when that last look began.

    No lock is held for longer than one database takes to read, so a run goes on meanwhile.
    """
    files: Files = {}
    read_at: dict[str, object] = {}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            paths = {path.relative_to(folder).as_posix(): path for path in _files_in(folder, folder)}
            stamps = {name: _stamp(name, path) for name, path in paths.items()}
            if stamps == read_at:
                # Restored in this order, requests and releases keep theirs.
                return {name: files[name] for name in sorted(paths, key=lambda name: paths[name].stat().st_mtime_ns)}
            if sum(path.stat().st_size for path in paths.values()) > LARGEST:
                raise InputError(f"{folder} holds over {LARGEST // 2**30} GiB. Keep exports outside it.")
            for name, path in paths.items():
                if read_at.get(name) != stamps[name]:
                    files[name], read_at[name] = _content(name, path), stamps[name]
            read_at = stamps
        except FileNotFoundError:
            continue  # it was replaced or removed meanwhile
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}. Run this as its owner.") from None
    raise InputError(f"{folder} never stood still for long enough. Try again when no release is running.")


def unpack(files: Files, folder: Path, made: str = "an unknown time") -> None:
    """All or nothing. No approval or override comes back, since it may have been used or taken back since."""
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists, and is never overwritten. Move it aside, or choose another folder.")
    scratch = None
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        make_private(scratch := Path(tempfile.mkdtemp(dir=folder.parent, prefix=".draft-")))
        for name, content in files.items():
            if not (path := (scratch / name).resolve()).is_relative_to(scratch.resolve()):
                raise InputError("The backup names a file outside its folder. Give one from `fedanon backup`.")
            for parent in reversed(path.relative_to(scratch.resolve()).parents):
                (scratch / parent).mkdir(mode=0o700, exist_ok=True)
            save_file(path, content)
        (home := Home(scratch)).state.mkdir(mode=0o700, exist_ok=True)
        if (card := home.card()).role in ("site", "trustee"):
            ApprovalStore(home.state, card.name).start_afresh(made)
            drop_overrides(home.state)
            # The backup may have been made in the middle of a run, which would then look like one that was killed.
            History(home.state).forget_marks()
        rename(scratch, folder)
        sync_folder(folder.parent)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}. Check the path and the disk.") from None
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)


def _files_in(folder: Path, top: Path) -> Iterator[Path]:
    """A link to a folder is followed only for the member's own two, so that none leads into a loop or a data lake."""
    for path in folder.iterdir():
        if any(PurePosixPath("/", *path.relative_to(top).parts).match(pattern) for pattern in _PASSING):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and (not path.is_symlink() or path in (Home(top).state, Home(top).releases)):
            yield from _files_in(path, top)


def _is_database(name: str) -> bool:
    return name.startswith("state/") and name.endswith(".sqlite")


def _stamp(name: str, path: Path) -> object:
    """A database's header counts its commits, of which two may fall within one tick of the file's clock."""
    with path.open("rb") as file:
        return stamp_of(path), file.read(100) if _is_database(name) else b""


def _content(name: str, path: Path) -> bytes:
    if not _is_database(name) or not path.stat().st_size:
        return path.read_bytes()
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=60)) as database:
            database.execute("BEGIN")
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            return database.serialize()
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be copied: {error}. Keep your earlier backups.") from None
