"""The small files that a member keeps: read with clear errors, written whole or not at all.

Each kind of file has its own format version. Its model lists those that it reads, as `format: Literal[1, 2]`.
"""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel

from fedanon.core.errors import InputError
from fedanon.core.spec.model import validate
from fedanon.core.spec.text_file import parse_toml
from fedanon.core.storage.system import flush_to_disk, rename

LARGEST = 2**24

Model = TypeVar("Model", bound=BaseModel)


def load_file(model: type[Model], path: Path) -> Model:
    """A TOML or JSON file, by its suffix."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST)
        document = parse_toml(text) if path.suffix == ".toml" else json.loads(text)
    except InputError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    except UnicodeError:
        raise InputError(f"{path} cannot be read: it is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and who owns it.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}. Correct it, or restore it from a copy.") from None
    return validated(model, document, str(path))


def require_known_format(document: Any, place: str, newest: int) -> None:
    """Refuse a newer file before its keys are looked at, since they would only be called unknown."""
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > newest:
        raise InputError(f"{place} has format {version}, and this fedanon reads format {newest}. Upgrade fedanon.")


def newest_format(model: type[BaseModel]) -> int:
    """The highest version that the model's `format` field lists."""
    versions: tuple[int, ...] = get_args(model.model_fields["format"].annotation)
    return max(versions)


def validated(model: type[Model], document: Any, place: str) -> Model:
    """A parsed file as its model, or an InputError that starts with `place`."""
    require_known_format(document, place, newest_format(model))
    try:
        return validate(model, document)
    except InputError as error:
        raise InputError(f"{place}: {error}".replace(": the file: ", ": ")) from None


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """What changes when a file is saved. None if it is absent."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size


def sync_folder(folder: Path) -> None:
    """Make a rename in this folder outlast a power cut, where the system can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            flush_to_disk(handle)
        finally:
            os.close(handle)


def save_file(path: Path, content: bytes | BaseModel, *, public: bool = False) -> None:
    """Replace a file in one step. Only its owner can read it, unless it is public."""
    data = content if isinstance(content, bytes) else content.model_dump_json(indent=2).encode() + b"\n"
    draft = None
    try:
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        with open(handle, "wb") as file:
            file.write(data)
            file.flush()
            flush_to_disk(handle)
        if public:
            os.chmod(draft, 0o644)
        rename(draft, path)
        sync_folder(path.parent)
    except OSError as error:
        if draft:
            Path(draft).unlink(missing_ok=True)
        raise InputError(f"{path} cannot be written: {error.strerror}. Check the folder and its disk.") from None
