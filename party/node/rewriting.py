"""Writing an accepted change into a site's own files, whose comments and other lines stay."""

import base64
import itertools
import os
import shutil
import sys
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.spec import limits
from fedanon.core.spec.text_file import read_text
from fedanon.core.storage.files import save_file, sync_folder
from fedanon.party.node.terms import DICTIONARY, Terms

DICTIONARY_FOLDER = "dictionary"


def rewrite(home: Home, dataset: str, policy: dict[str, Any], terms: Terms | None) -> str | None:
    """Set these keys of the policy, and take the dictionary of `terms`. Returns that dictionary's path.

    A new dictionary goes into a new folder, so replacing the node file changes all or nothing.
    """
    path = home.node_file.resolve()
    if sys.platform != "win32" and os.geteuid() != path.stat().st_uid:
        raise InputError(f"{path} is another user's, whose node could then not read it. Run this as that user.")
    text, ending = path.read_text("utf-8-sig"), "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    wanted = tomllib.loads(text)
    own = wanted["datasets"][dataset]
    own["policy"] = {key: value for key, value in (own["policy"] | policy).items() if value is not None}
    earlier, folder = own.get("dictionary"), _unused_folder(home.path) if terms else None
    if folder:
        own["dictionary"] = f"{folder.name}/{DICTIONARY}"
    if (edited := _edited(text, wanted)) is None:
        raise InputError(f"{path} is laid out in a way that cannot be edited safely. Give the policy its own table.")
    try:
        if terms and folder:
            _write_dictionary(terms, folder, earlier and home.path / earlier.replace("\\", "/"))
        save_file(path, edited.replace("\n", ending).encode())
    except InputError:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    return f"{folder.name}/{DICTIONARY}" if folder else None


def _unused_folder(member: Path) -> Path:
    names = itertools.chain([DICTIONARY_FOLDER], (f"{DICTIONARY_FOLDER}-{number}" for number in itertools.count(2)))
    return next(member / name for name in names if not os.path.lexists(member / name))


def _write_dictionary(terms: Terms, folder: Path, earlier: Path | None) -> None:
    """As it was proposed, or as an edit of the site's copy if that has comments of its own."""
    terms.unpack(folder)
    for name, content in terms.files.items():
        save_file(folder / name, base64.b64decode(content))  # now durably
    proposed = read_text(folder / DICTIONARY, limits.MAX_RELEASE_BYTES)
    own = read_text(earlier, limits.MAX_RELEASE_BYTES) if earlier else ""
    has_own_comments = any(line.partition("#")[2] not in proposed for line in own.split("\n"))
    if has_own_comments and (edited := _edited(own, tomllib.loads(proposed))):
        save_file(folder / DICTIONARY, edited.encode())
    sync_folder(folder.parent)


def _edited(text: str, wanted: dict[str, Any]) -> str | None:
    """The same TOML with only the keys changed that differ. None unless it then reads back as `wanted`."""
    with suppress(TOMLKitError, ValueError):
        _bring_in_line(document := tomlkit.parse(text), tomllib.loads(text), wanted)
        if tomllib.loads(edited := document.as_string()) == wanted:
            return edited
    return None


def _bring_in_line(table: MutableMapping[str, Any], has: dict[str, Any], wanted: dict[str, Any]) -> None:
    for key in has.keys() - wanted.keys():
        del table[key]
    for key, value in wanted.items():
        if key not in has:
            _add(table, key, value)
        elif isinstance(value, dict) and isinstance(has[key], dict):
            _bring_in_line(table[key], has[key], value)
        elif value != has[key]:
            table[key] = value


def _add(table: MutableMapping[str, Any], key: str, value: Any) -> None:
    """Before the comments at the table's end, which are mostly about what follows it."""
    if not isinstance(table, Table):
        table[key] = value
        return
    body, closing = table.value.body, []
    while body and body[-1][0] is None:
        closing.append(body.pop())
    table[key] = value
    body.extend(reversed(closing))
