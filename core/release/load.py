"""The only way to make a `Release`: from the user's own file, from the form in which it travels, or from a manifest."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, field_validator

from fedanon.core.errors import InputError
from fedanon.core.outputs import KINDS, outputs_of
from fedanon.core.release.older import as_it_was_meant
from fedanon.core.spec import limits
from fedanon.core.spec.cohort import ConditionSettings, make_cohort
from fedanon.core.spec.column import Column, Name, make_column
from fedanon.core.spec.events import EventSet, Index, Timeline
from fedanon.core.spec.keys import WORDS, Key, Table, defined, with_defaults
from fedanon.core.spec.model import UNPRINTABLE, quoted, refuse_newer, validate
from fedanon.core.spec.release import Person, Release, Study
from fedanon.core.spec.spelling import fold, heading_key
from fedanon.core.spec.timeline import having_an_index, on_timeline
from fedanon.core.spec.view import Rules

FORMAT = 2


class _File(Table):
    """The keys that belong to no output. Those of a column are checked when its type is known."""

    format: Annotated[Literal[1, 2], Key(harmless="it chooses nothing")] = 2
    name: Annotated[Name, WORDS]
    purpose: Annotated[str, WORDS] = Field(default="", max_length=4000)
    study: Annotated[Study | None, WORDS] = None
    person: Annotated[Person | None, defined("person")] = None
    cohort: Annotated[dict[Name, ConditionSettings] | None, defined("cohort")] = Field(
        default=None, max_length=limits.MAX_COLUMNS
    )
    events: Annotated[dict[Name, EventSet], defined("columns")] = Field(default={}, max_length=limits.MAX_COLUMNS)
    index: Annotated[Index | None, defined("cohort")] = None
    columns: Annotated[dict[Name, dict[str, Any]], defined("columns")] = Field(
        default={}, max_length=limits.MAX_COLUMNS
    )

    @field_validator("purpose")
    @classmethod
    def _printable(cls, purpose: str) -> str:
        if UNPRINTABLE.search(re.sub("[\n\t]", " ", purpose)):
            raise ValueError("must not hold a control character")
        return purpose


@cache
def _file_with(**tables: Any) -> type[_File]:
    """The whole file, with the outputs' tables of these types."""
    own = Key(harmless="each of its keys has its own bound")
    fields: dict[str, Any] = {name: (Annotated[table, own], None) for name, table in tables.items()}
    return create_model("File", __base__=_File, **fields)


def load_release(path: str | Path) -> Release:
    """Read the user's own release file, and the hierarchies that it names."""
    from fedanon.core.spec.text_file import read_text

    path = Path(path)
    text = read_text(path, limits.MAX_RELEASE_BYTES)
    try:
        return release_from_toml(text, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def release_from_toml(text: str, folder: Path | None = None) -> Release:
    """Paths are relative to `folder`, or else to the working directory."""
    from fedanon.core.spec.inline import inline
    from fedanon.core.spec.text_file import parse_toml

    document, folder = parse_toml(text), folder or Path()
    if "dictionary" in document:
        from fedanon.core.spec.dictionary import with_definitions

        document = with_definitions(document, folder)
    for kind in KINDS:
        if kind.table in document:
            document = kind.keys.written_out(document, folder, parse_signed_release)
    return _completed(_declared(inline(document, folder)))


def parse_release(data: bytes) -> Release:
    """Read the travelling form, which may come from anyone. It can name no path, preset or built-in."""
    return _completed(_declared(_parsed(data)))


def parse_signed_release(data: bytes) -> Release:
    """Read the release of a manifest, which keeps its bytes. Never run it: it may have an older release's defaults."""
    return _checked(as_it_was_meant(_declared(_parsed(data))))


def _completed(release: Release) -> Release:
    """With the defaults written in. Its `format` changes none."""
    for kind in KINDS:
        if kind.is_in(release):
            kind.keys.before_a_run(release)
    document = release.document | {"format": FORMAT}
    for name, settings in ({"person": release.person} | release.tables).items():
        if settings is not None:
            document[name] = with_defaults(settings, document[name], release)
    return _checked(_declared(document, release.columns))


def _parsed(data: bytes) -> object:
    _check_size(data)
    try:
        return json.loads(data.decode())
    except (ValueError, RecursionError):
        raise InputError("The release is not valid JSON. Launch it again from its release file.") from None


def _check_size(data: bytes) -> None:
    # Parsed JSON can take thirty times its bytes, so the objects are counted first.
    lists, items = data.count(b"[") + data.count(b"{"), data.count(b",") + data.count(b":")
    if len(data) > limits.MAX_RELEASE_BYTES or lists > limits.MAX_LISTS or items > limits.MAX_ITEMS:
        raise InputError(
            f"With its hierarchies, a release may have {limits.MAX_RELEASE_BYTES // 2**20} MiB, "
            f"{limits.MAX_LISTS:,} lines and {limits.MAX_ITEMS:,} names. Use fewer or smaller hierarchies."
        )


def _ordered(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Keys in sorted order, so that moving one changes no digest. The order of columns has a meaning."""
    if len(path) > limits.MAX_NESTING or value is None:
        cause = "has no value" if value is None else "is nested too deeply"
        raise InputError(f"{quoted('.'.join(filter(None, path)))} {cause}. Remove it.")
    if isinstance(value, dict):
        if len(value) > (limits.MAX_LISTED if path[-1:] == ("aliases",) else 1000):
            raise InputError(f"{quoted('.'.join(path))} has too many keys. Remove some.")
        return {key: _ordered(value[key], (*path, key)) for key in (value if path == ("columns",) else sorted(value))}
    if isinstance(value, list) and not (len(path) == 3 and path[::2] == ("columns", "hierarchy")):
        if len(value) > (limits.MAX_VALUES if path[:1] == ("columns",) and path[2:] == ("values",) else 10_000):
            raise InputError(f"{quoted('.'.join(path))} has too many entries. Remove some.")
        return [_ordered(item, (*path, "")) for item in value]
    return value


def _declared(document: object, columns: dict[str, Column] | None = None) -> Release:
    """What a document declares, before its outputs are checked. `columns` are its own, if they were made before."""
    if not isinstance(document, dict):
        raise InputError("The release is not a table of keys. Launch it again from its release file.")
    refuse_newer(document, FORMAT, "release")
    document = _ordered(document)
    # Every unknown key becomes a record of its own before the first is reported.
    if len(repr({key: value for key, value in document.items() if key != "columns"})) > limits.MAX_SETTINGS_BYTES:
        raise InputError(f"Outside [columns], a release may have {limits.MAX_SETTINGS_BYTES // 1024} KiB. Ask less.")
    # An output that the release lacks is not imported. Its name still helps to explain a misspelt one.
    types = {kind.table: kind.keys.table if kind.table in document else None for kind in KINDS}
    file = validate(_file_with(**types), document)
    tables = {name: getattr(file, name) for name in types if name in document}
    if not tables:
        *others, last = (f"[{name}]" for name in types)
        raise InputError(f"The release publishes nothing. Add {', '.join(others)} or {last}.")
    timeline = Timeline(file.events, file.index)
    if (file.events or file.index) and not file.person:
        raise InputError("Events and an index need [person], to tell whose each event is. Add it.")
    if columns is None:
        rules = next((table for table in tables.values() if isinstance(table, Rules)), None)
        columns = {name: make_column(name, table, rules) for name, table in file.columns.items()}
        columns = on_timeline(columns, timeline)
    _check_names(columns, file.person)
    cohort = () if file.cohort is None else make_cohort("cohort", file.cohort, columns)
    cohort = (having_an_index(timeline), *cohort) if file.index else cohort
    if file.person:
        _check_person(file.person)
    try:
        canonical = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    except ValueError:
        raise InputError("The release holds a number that is not finite, where none fits. Remove it.") from None
    _check_size(canonical)
    return Release(file.name, file.purpose, file.person, columns, tables, document, canonical, cohort, timeline)


def _checked(release: Release) -> Release:
    for output in outputs_of(release):
        output.check()
    return release


def _check_person(person: Person) -> None:
    if person.confirm and person.scope != "federation":
        raise InputError('person.confirm tests ids that the sites share. Remove it, or set scope = "federation".')
    if len({heading_key(name) for name in (person.id, *person.confirm)}) <= len(person.confirm):
        raise InputError("person.confirm names a column twice, or the id, which cannot confirm itself. Remove it.")
    if person.match is None and person.scope == "matched":
        raise InputError(
            'person.match: scope = "matched" needs the columns that tell who a patient is, as in match = { given = '
            '"first_name", family = "last_name", birth_date = "dob", postcode = "zip" }.'
        )
    if person.match and person.scope != "matched":
        raise InputError('person.match links persons who have no shared id. Remove it, or set scope = "matched".')
    if person.match and heading_key(person.id) in map(heading_key, person.compared):
        raise InputError(
            "person.match names the id, which each site hands out itself. Remove it, or set "
            'scope = "federation" if the sites share it.'
        )


def _check_names(columns: dict[str, Column], person: Person | None) -> None:
    seen: dict[str, str] = {}
    for name, column in columns.items():
        if fold(name) == "class":
            raise InputError(f"columns.{name}: view.csv uses this name itself. Rename the column.")
        if (first := seen.setdefault(heading_key(name), name)) != name:
            raise InputError(f"columns.{first} and columns.{name} would match the same heading. Rename one.")
        if column.settings.take and not person:
            raise InputError(f"columns.{name}.take: needs [person], to tell whose each row is. Add it, or remove take.")
        if person and heading_key(person.id) in map(heading_key, (name, *column.sources)):
            raise InputError(f"columns.{name}: this is the person's id, which is never published. Remove the column.")
