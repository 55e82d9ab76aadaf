"""Loading an uploaded release file. It can name the files that came with it and the console's own, and no other."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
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

MOST_FILES = 100
# Keys whose text is never opened. Any other is taken for a path, so that a new key is safe without a change here.
_WORDS = {"name", "purpose", "label", "study", "aliases", "unit"}
_FILE_NAME = re.compile(r"[^/\\:\x00-\x1f]{1,100}(?<![. ])")


def load_text(text: str, folder: Path, own: Mapping[str, Path]) -> Release:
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


def load_upload(main: FileStorage, others: Sequence[FileStorage], own: Mapping[str, Path]) -> tuple[Release, str]:
    """The release and its text."""
    if len(others) > MOST_FILES:
        raise InputError(f"An upload may have {MOST_FILES} files beside the release file.")
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        folder = Path(scratch)
        try:
            *_, path = [_saved(file, folder) for file in (*others, main)]
            text = read_text(path, MAX_RELEASE_BYTES)
            return load_text(text, folder, own), text
        except OSError as error:
            raise InputError(
                f"The upload cannot be stored or read: {error.strerror}. Check the files' names."
            ) from None
        except InputError as error:
            raise InputError(str(error).replace(str(folder / "_")[:-1], "")) from None


def _saved(file: FileStorage, folder: Path) -> Path:
    if not _FILE_NAME.fullmatch(name := file.filename or "") or (folder / name).exists():
        raise InputError(f"The file name {quoted(name)} cannot be used, or is given twice. Rename the file.")
    file.save(folder / name)
    return folder / name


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
