"""Loading an uploaded release file. It can name the files that came with it and the console's own, and no other."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import tomlkit
from werkzeug.datastructures import FileStorage

from fedanon.core.errors import InputError
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.limits import MAX_RELEASE_BYTES
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release
from fedanon.core.spec.text_file import parse_toml, read_text

MOST_FILES, MOST_BYTES = 100, 32 * 2**20
# Keys whose text is never opened. Any other is taken for a path, so that a new key is safe without a change here.
_WORDS = {"name", "purpose", "label", "study", "aliases", "unit"}
_FILE_NAME = re.compile(r"[^/\\:\x00-\x1f]{1,100}(?<![. ])")


def _load_text(text: str, folder: Path, own: Mapping[str, Path]) -> Release:
    """A release file in `folder`. `own` has the console's dictionary and releases, by the names that it may use."""
    document = _confined(text)
    if isinstance(named := document.get("dictionary"), str):
        if (path := folder / named.replace("\\", "/")).is_file():
            _confined(read_text(path, MAX_RELEASE_BYTES))
        elif named in own:
            document["dictionary"] = str(own[named].resolve())
    match document:
        case {"view": {"follows": str(earlier)} as view}:
            if earlier not in own:
                raise InputError(
                    "view.follows: name a release that was launched here, as Compose does in a saved file."
                )
            view["follows"] = str(own[earlier].resolve())
    return release_from_toml(text if document == parse_toml(text) else tomlkit.dumps(document), folder)


def load_with_files(text: str, files: Mapping[str, bytes], own: Mapping[str, Path]) -> Release:
    with _folder_of(files) as folder:
        return _load_text(text, folder, own)


def text_of(file: FileStorage) -> str:
    """As a command would read that file."""
    with _folder_of(files_of({}, [file])) as folder:
        return read_text(folder / str(file.filename), MAX_RELEASE_BYTES)


def files_of(kept: Mapping[str, bytes], uploaded: Sequence[FileStorage]) -> dict[str, bytes]:
    """A file replaces a kept one of its name."""
    new: dict[str, bytes] = {}
    for file in uploaded:
        if not _FILE_NAME.fullmatch(name := file.filename or "") or name in new:
            raise InputError(f"The file name {quoted(name)} cannot be used, or is given twice. Rename the file.")
        new[name] = file.read()
    files = {**kept, **new}
    if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_BYTES:
        raise InputError(f"A release file may have {MOST_FILES} files beside it, and {MOST_BYTES // 2**20} MiB in all.")
    return files


@contextmanager
def _folder_of(files: Mapping[str, bytes]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        try:
            for name, data in files.items():
                (Path(scratch) / name).write_bytes(data)
            yield Path(scratch)
        except OSError as error:
            raise InputError(f"The upload cannot be read: {error.strerror}. Check the files' names.") from None
        except InputError as error:
            raise InputError(str(error).replace(str(Path(scratch) / "_")[:-1], "")) from None


def _confined(text: str) -> dict[str, Any]:
    """The document, unless it names a path outside its folder. Such a file could be a site's rows."""
    document = parse_toml(text)
    for key, value in _texts(document, ()):
        path = PureWindowsPath(value)  # which knows both kinds of slash, and drives
        if path.anchor or ".." in path.parts:
            raise InputError(f"{key}: an uploaded file can name only the files that come with it, without a folder.")
    return document


def _texts(table: dict[str, Any], place: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        # The name of a column, a set of events or a coding system can be any word. A unit can be /min.
        is_a_name = place in (("columns",), ("events",)) or place[-1:] == ("codes",)
        if key in _WORDS and not is_a_name:
            continue
        if isinstance(value, str):
            yield ".".join((*place, key)), value
        elif isinstance(value, dict) and len(place) < 8:
            yield from _texts(value, (*place, key))
