"""The dictionary: the definitions of columns and persons that a consortium has agreed on. Each site keeps a copy."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.spec import limits
from fedanon.core.spec.coarsening import OWN_KEYS, differences, level_of, meaning, unequal
from fedanon.core.spec.cohort import Cohort, ConditionSettings, make_cohort, meaning_of
from fedanon.core.spec.column import CategorySettings, Column, Name, make_column
from fedanon.core.spec.events import EventSet, Index, Timeline
from fedanon.core.spec.inline import inline
from fedanon.core.spec.model import Strict, refuse_newer, suggestion, validate
from fedanon.core.spec.release import Person, Release
from fedanon.core.spec.text_file import parse_toml, read_text
from fedanon.core.spec.timeline import on_timeline
from fedanon.core.text import excerpt

MAX_COLUMNS = 1000


class _File(Strict):
    format: Literal[1, 2] = 1  # both mean the same, so that all of a consortium's files can start alike
    person: Person | None = None
    events: dict[Name, EventSet] = Field(default_factory=dict, max_length=MAX_COLUMNS)
    index: Index | None = None
    columns: dict[Name, dict[str, Any]] = Field(default_factory=dict, max_length=MAX_COLUMNS)
    cohorts: dict[Name, dict[Name, ConditionSettings]] = Field(default_factory=dict, max_length=MAX_COLUMNS)


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`tables` are the file's own, with hierarchies inside. A column's role means nothing here."""

    person: Person | None
    columns: dict[str, Column] = field(repr=False)
    tables: dict[str, dict[str, Any]] = field(repr=False)
    cohorts: dict[str, Cohort] = field(default_factory=dict, repr=False)  # the standing ones
    timeline: Timeline = field(default_factory=Timeline, repr=False)
    document: dict[str, Any] = field(default_factory=dict, repr=False)  # which `dictionary_of` reads without any file

    @cached_property
    def fingerprint(self) -> str:
        """The same for two files that differ only in layout, order, comments or the spelling of defaults."""
        columns = {name: meaning(column) for name, column in self.columns.items()}
        for name, column in self.columns.items():
            if column.strata:
                columns[name]["strata"] = column.strata
        person = self.person and self.person.model_dump(exclude_defaults=True)
        cohorts = {"cohorts": {name: meaning_of(one) for name, one in self.cohorts.items()}} if self.cohorts else {}
        sets = {name: events.meaning for name, events in self.timeline.sets.items()}
        timeline = {"events": sets, "index": self.timeline.meaning_of_index} if sets or self.timeline.index else {}
        return fingerprint_of({"columns": columns, "person": person} | cohorts | timeline)

    def name_of(self, cohort: Cohort) -> str | None:
        """The standing cohort that has the same meaning, if there is one."""
        return next((name for name, one in self.cohorts.items() if meaning_of(one) == meaning_of(cohort)), None)

    def objections(self, release: Release) -> Iterator[str]:
        """Each way in which a release is neither these definitions nor a coarsening of them."""
        for name, column in release.columns.items():
            if name not in self.columns:
                yield f"column {name} is not in the dictionary"
            else:
                yield from (f"column {name}: {found}" for found in differences(column, self.columns[name]))
        for name in sorted(release.timeline.sets.keys() & self.timeline.sets.keys()):
            own, standing = release.timeline.sets[name].meaning, self.timeline.sets[name].meaning
            yield from (
                f"events {name}: {unequal(key, own[key], standing[key])}" for key in own if own[key] != standing[key]
            )
        if release.person and self.person:
            asked, agreed = release.person.model_dump(), self.person.model_dump()
            changed = [key for key in asked if asked[key] != agreed[key]]
            yield from (f"[person]: {unequal(key, asked[key], agreed[key])}" for key in changed)
        elif release.person:
            yield "[person] is not in the dictionary"
        elif self.person:
            yield "it lacks the dictionary's [person]"


def fingerprint_of(definitions: object) -> str:
    """160 bits, since whoever writes two definitions could otherwise search for a pair with one fingerprint."""
    return hashlib.sha256(json.dumps(definitions, sort_keys=True, default=str).encode()).hexdigest()[:40]


def load_dictionary(path: Path) -> Dictionary:
    """Read a dictionary, and the hierarchies that it names."""
    text = read_text(path, limits.MAX_RELEASE_BYTES)
    try:
        return dictionary_from_toml(text, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def dictionary_from_toml(text: str, folder: Path) -> Dictionary:
    """Paths are relative to `folder`."""
    return dictionary_of(parse_toml(text), folder)


def dictionary_of(document: dict[str, Any], folder: Path) -> Dictionary:
    """The files that the document names are written into it."""
    refuse_newer(document, 2, "dictionary")
    inline({"events": document.get("events")}, folder)
    file, columns = validate(_File, document), {}
    for name, table in file.columns.items():
        for key in sorted(table.keys() & OWN_KEYS - {"scale", "label"}):
            raise InputError(f"columns.{name}.{key}: each release chooses this. Move it to the release file.")
        inline({"columns": {name: table}}, folder)
        columns[name] = make_column(name, table | {"role": "statistic"}, None, in_dictionary=True)
    for name, column in columns.items():
        if (first := column.settings.reading_of) and (first not in columns or columns[first].settings.reading_of):
            raise InputError(f"columns.{name}.reading_of: name the dictionary's column of the first reading.")
    timeline = Timeline(file.events, file.index)
    columns = on_timeline(columns, timeline, in_dictionary=True)
    cohorts = {name: make_cohort(f"cohorts.{name}", table, columns) for name, table in file.cohorts.items()}
    return Dictionary(file.person, columns, file.columns, cohorts, timeline, document | {"columns": file.columns})


def with_definitions(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The tables, with their `dictionary`'s `[person]`, a named cohort, columns without a type, and events."""
    path = document.pop("dictionary")
    if not isinstance(path, str):
        raise InputError('dictionary: must be a file\'s name in quotes, such as "columns.toml".')
    return defined_by(load_dictionary(folder / path.replace("\\", "/")), document)


def defined_by(dictionary: Dictionary, document: dict[str, Any]) -> dict[str, Any]:
    """As `with_definitions`, from a dictionary that is at hand."""
    if dictionary.person and isinstance(own := document.get("person", {}), dict):
        document["person"] = dictionary.person.model_dump(exclude_unset=True, by_alias=True) | own
    if isinstance(named := document.get("cohort"), str):
        if named not in dictionary.cohorts:
            advice = suggestion(named, dictionary.cohorts) if dictionary.cohorts else "Write [cohort] out."
            raise InputError(f"cohort: the dictionary has no cohort {excerpt(named)}. {advice}")
        document["cohort"] = dictionary.document["cohorts"][named]
    columns = document.get("columns")
    is_cut = isinstance(view := document.get("view"), dict) and "private" not in view
    for name, table in columns.items() if isinstance(columns, dict) else ():
        if isinstance(table, dict) and "type" not in table:
            defined = document["columns"][name] = _defined(name, table, dictionary)
            if "strata" not in table and not (is_cut and table.get("role") == "quasi"):
                defined.pop("strata", None)
            if dictionary.columns[name].counts_from_index and dictionary.timeline.index:
                document.setdefault("index", True)
            table = defined
        if isinstance(table, dict):
            _take_events(document, [table.get(key) for key in ("events", "until", "since")], dictionary)
    if document.get("index") is True and dictionary.timeline.index:
        document["index"] = dictionary.document["index"]
    if isinstance(index := document.get("index"), dict):
        _take_events(document, named if isinstance(named := index.get("events"), list) else [named], dictionary)
    return document


def _take_events(document: dict[str, Any], names: list[Any], dictionary: Dictionary) -> None:
    """Add those of these sets that the dictionary has and the release does not."""
    for name in dictionary.timeline.sets:
        if name in names and isinstance(own := document.setdefault("events", {}), dict):
            own.setdefault(name, dictionary.document["events"][name])


def _defined(name: str, own: dict[str, Any], dictionary: Dictionary) -> dict[str, Any]:
    if name not in dictionary.columns:
        advice = suggestion(name, dictionary.columns) if dictionary.columns else "That file defines no column."
        raise InputError(f"columns.{excerpt(name)}: has no type, and is not in the dictionary. {advice}")
    table, agreed = dictionary.tables[name] | own, dictionary.columns[name].settings
    if isinstance(agreed, CategorySettings) and type(own.get("finest")) is int:
        if own["finest"] < (first := level_of(agreed) - agreed.finest):
            raise InputError(f"columns.{name}.finest: the dictionary's is {level_of(agreed)}. Use that or more.")
        # The built-in ZIP codes start at the dictionary's level, and levels are counted from five digits.
        table["finest"] -= first
    return table
