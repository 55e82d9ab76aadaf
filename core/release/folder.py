"""The output folder, which appears whole or not at all."""

import hashlib
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from fedanon.core.errors import InputError
from fedanon.core.storage.files import sync_folder
from fedanon.core.storage.system import flush_to_disk, rename


def unused_path(name: str) -> Path:
    """NAME in the working folder, or else the first of NAME-2, NAME-3 and so on that does not exist."""
    return next(path for path in _numbered(Path(name)) if not path.exists())


def require_free(out: Path, option: str = "--out") -> None:
    """Fail before a run whose files could not be written after it."""
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(
                f"{out} exists and is not an empty folder. Choose another {option}: nothing is overwritten."
            )
        target = out.resolve()
        if target == Path.cwd() or os.path.ismount(target):
            raise InputError(f"{out} cannot be replaced in one step. Give {option} a new folder inside it.")
        above = next(folder for folder in target.parents if folder.exists())
    except (OSError, RuntimeError) as error:
        raise InputError(f"{out} cannot be used: {error}. Choose another {option}.") from None
    if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
        raise InputError(f"{out} cannot be made, because {above} is not a writable folder. Choose another {option}.")


def write_folder(out: Path, files: Mapping[str, bytes], private: bool = False) -> None:
    """Only its owner can enter a `private` folder."""
    require_free(out)
    try:
        _write(out.resolve(), files, private)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Check the folder and its disk.") from None


def keep_copy(releases: Path, name: str, files: Mapping[str, bytes]) -> Path:
    """Keep a member's own copy. It is named after its manifest, so a repeated release is kept once."""
    digest = hashlib.sha256(files["manifest.json"]).hexdigest()[:16]
    folder = releases / f"{re.sub(r'[^A-Za-z0-9_]+', '-', name).strip('-')[:60] or 'release'}-{digest}"
    # Somebody may have moved or edited a file of an earlier copy, which is then left alone.
    copy = next(copy for copy in _numbered(folder) if not copy.exists() or _holds(copy, files))
    if not copy.exists():
        _write(copy, files)
    return copy


def _numbered(path: Path) -> Iterator[Path]:
    return itertools.chain([path], (path.with_name(f"{path.name}-{n}") for n in itertools.count(2)))


def _holds(folder: Path, files: Mapping[str, bytes]) -> bool:
    return all((folder / name).is_file() and (folder / name).read_bytes() == data for name, data in files.items())


def _write(target: Path, files: Mapping[str, bytes], private: bool = False) -> None:
    draft = target.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        draft.mkdir(0o700 if private else 0o777, parents=True)
        if target.is_dir() and not private:
            shutil.copymode(target, draft)
        for name, data in files.items():
            with (draft / name).open("xb") as file:
                file.write(data)
                file.flush()
                flush_to_disk(file.fileno())
        sync_folder(draft)
        if target.is_dir():
            target.rmdir()  # fails if anything has appeared in it
        rename(draft, target)
        sync_folder(target.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
