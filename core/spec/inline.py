"""Turn the user's own release file into the travelling form, which names no file, preset or built-in."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.spec.builtin import EDITIONS, apply_preset, icd_lines, prefix_lines, zip_lines
from fedanon.core.spec.code_list import read_codes
from fedanon.core.spec.hierarchy import Lines, read_hierarchy
from fedanon.core.spec.limits import MAX_COLUMNS, MAX_LEVELS, MAX_LISTS, MAX_RELEASE_BYTES
from fedanon.core.spec.model import suggestion
from fedanon.core.spec.text_file import read_text
from fedanon.core.text import excerpt

ZIP, PREFIX = "us-zip-v1", "prefix-v1"


def inline(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The same document, with each file, preset and built-in written out."""
    for place, codes, system in _code_files(document):
        try:
            codes[system] = read_codes(_path(folder, codes[system]), system)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    columns, sizes, lines = document.get("columns"), dict[str, int](), 0
    for name, table in columns.items() if isinstance(columns, dict) and len(columns) <= MAX_COLUMNS else ():
        if isinstance(table, dict):
            _inline_column(f"columns.{excerpt(name)}", table, folder)
            listed = [table[key] for key in ("hierarchy", "values") if isinstance(table.get(key), list)]
            sizes[name] = len(json.dumps(listed, separators=(",", ":"), default=str))
            lines += len(table["hierarchy"]) if isinstance(table.get("hierarchy"), list) else 0
            if sum(sizes.values()) > MAX_RELEASE_BYTES or lines > MAX_LISTS:
                raise _too_large(sizes)
    return document


def named_files(document: dict[str, Any]) -> Iterator[str]:
    """The files of values, hierarchies and codes that `inline` would read."""
    yield from (codes[system] for _, codes, system in _code_files(document))
    for _, table in _tables(document.get("columns")):
        for key in ("values", "hierarchy"):
            if isinstance(name := table.get(key), str) and not (key == "hierarchy" and name.startswith("builtin:")):
                yield name


def _code_files(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Where a set of events names a file: the place, its table of codes, and the coding system."""
    for name, table in _tables(document.get("events")):
        codes: Any = table.get("codes")
        for system, listed in codes.items() if isinstance(codes, dict) else ():
            if isinstance(listed, str):
                yield f"events.{excerpt(name)}.codes.{excerpt(system)}", codes, system


def _tables(named: object) -> list[tuple[str, dict[str, Any]]]:
    """What has the wrong shape is left for validation to explain."""
    return [(name, one) for name, one in named.items() if isinstance(one, dict)] if isinstance(named, dict) else []


def _too_large(sizes: dict[str, int]) -> InputError:
    """`sizes` has the bytes of each column so far. The rest are not expanded, which could take minutes."""
    largest = sorted(sizes, key=lambda name: -sizes[name])[:6]
    named = ", ".join(f"{excerpt(name)} ({sizes[name] / 2**20:.1f} MiB)" for name in largest if sizes[name] > 2**16)
    return InputError(
        f"With its hierarchies, a release may have {MAX_RELEASE_BYTES // 2**20} MiB and {MAX_LISTS:,} lines. "
        f"These columns already take it past that: {named}. Use fewer or smaller hierarchies."
    )


def _inline_column(place: str, table: dict[str, Any], folder: Path) -> None:
    if isinstance(window := table.get("window"), list):
        table["window"] = [str(end) if end in (-math.inf, math.inf) else end for end in window]
    if "preset" in table:
        apply_preset(place, table)
    hierarchy = table.get("hierarchy")
    if "prefixes" in table and hierarchy != f"builtin:{PREFIX}":
        raise InputError(f'{place}.prefixes: only goes with hierarchy = "builtin:{PREFIX}". Add that, or remove it.')
    key = "values"
    try:
        if isinstance(values := table.get("values"), str):
            lines = read_text(_path(folder, values), MAX_RELEASE_BYTES).split("\n")
            table["values"] = [value for line in lines if (value := line.strip())]
        key = "hierarchy"
        if isinstance(hierarchy, str) and hierarchy.startswith("builtin:"):
            table["hierarchy"] = _builtin(hierarchy.removeprefix("builtin:"), table)
        elif isinstance(hierarchy, str):
            table["hierarchy"] = read_hierarchy(_path(folder, hierarchy))
    except InputError as error:
        raise InputError(f"{place}.{key}: {error}") from None


def _path(folder: Path, name: str) -> Path:
    return folder / name.replace("\\", "/")


def _builtin(name: str, table: dict[str, Any]) -> Lines:
    table.setdefault("spelling", "zip" if name == ZIP else "code")
    if name in EDITIONS:
        return icd_lines(name)
    if name == ZIP:
        finest = table.pop("finest", 0)
        if type(finest) is not int or not 0 <= finest <= 4:
            raise InputError("finest must be from 0, for five digits, to 4, for one. Choose one.")
        return zip_lines(finest)
    if name != PREFIX:
        known = [f"builtin:{one}" for one in (*EDITIONS, ZIP, PREFIX)]
        raise InputError(f"there is no such built-in. {suggestion(f'builtin:{name}', known)}")
    values, lengths = table.pop("values", None), table.pop("prefixes", None)
    if not isinstance(values, list) or not all(type(value) in (str, int) for value in values):
        raise InputError('this built-in needs the codes. Add values = [...], or values = "FILE" with one a line.')
    if not isinstance(lengths, list) or not all(type(length) is int and length > 0 for length in lengths):
        raise InputError("this built-in needs the lengths to group by. Add, for example, prefixes = [3, 1].")
    if len(lengths) > MAX_LEVELS - 2:
        raise InputError(f"prefixes may have at most {MAX_LEVELS - 2} lengths. Remove some.")
    return prefix_lines(map(str, values), sorted(set(lengths), reverse=True))
