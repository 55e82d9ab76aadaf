"""What a SOURCE names, and how that data differs from what a release declares. It stays at the site."""

import codecs
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from fedanon.core.errors import DataError, InputError
from fedanon.core.spec.events import Kind, as_list
from fedanon.core.spec.fields import Day, Name, Text
from fedanon.core.spec.model import Strict, quoted, validate
from fedanon.core.spec.spelling import heading_key
from fedanon.party.sources.folders import layout_of

ENGINES = {"sqlite": "sqlite", "duckdb": "duckdb", "postgres": "postgres", "postgresql": "postgres", "spark": "spark"}
ENGINES |= {"mysql": "mysql", "mariadb": "mysql", "mssql": "mssql", "sqlserver": "mssql", "oracle": "oracle"}
MAX_MAPPING_BYTES = 16 * 2**20
DAY_NUMBERS = ("excel", "sas", "stata", "unix")
T = TypeVar("T")
# True and false may be written without quotes.
Listed = Annotated[Text, BeforeValidator(lambda value: str(value).lower() if type(value) is bool else value)]


@dataclass(frozen=True)
class Address:
    """A source taken apart, as in `sqlite:ward.db#visits`."""

    scheme: str  # empty for a plain path
    place: str
    part: str | None  # after the #: a table or a sheet

    @classmethod
    def of(cls, source: str) -> "Address":
        """The name of a file that exists is taken whole, whatever characters it has."""
        if os.path.exists(source):
            return cls("", source, None)
        # Not urlsplit: a path is no URL. It would cut sqlite:a?b.db at the ?, and take ward:3.csv to have a scheme.
        place, _, part = source.rpartition("#") if "#" in source else (source, "", "")
        found = re.match(r"(sqlite|duckdb|spark):(?://)?|([a-z][a-z0-9+]+)://", place)
        return cls(found[1] or found[2], place[found.end() :], part or None) if found else cls("", place, part or None)


def locate(source: str | Path, folder: Path) -> str:
    """The same source, made to work from any working directory. A relative path starts at `folder`."""
    address = Address.of(str(source))
    is_path = address.scheme in ("", "sqlite", "duckdb") or (address.scheme == "spark" and ":" not in address.place)
    if not is_path or not address.place:
        return str(source)
    path = os.path.abspath(folder / os.path.expanduser(address.place))
    return f"{address.scheme}{':' * bool(address.scheme)}{path}{'#' + address.part if address.part else ''}"


def _entry(table: dict[str, T], name: str) -> T | None:
    """Names match as loosely as headings do, or a release could reach a column and miss its codes."""
    return table.get(name) or next((table[key] for key in table if heading_key(key) == heading_key(name)), None)


def _first_and_last(names: object) -> object:
    if names != "always" and not (isinstance(names, list) and len(names) == 2):
        raise ValueError('must name two columns, as in ["registered", "last_seen"], or be "always"')
    return names


# Given the ids on the list of withdrawals and their heading, it returns those that the list had and has lost.
Remember = Callable[[Sequence[str], str], dict[str, str]]


class Mapping(Strict):
    """The keys of a site's mapping. Every one may be left out."""

    columns: dict[Name, Name] = Field(default_factory=dict)  # the release's name -> the site's heading
    codes: dict[Name, dict[Text, Text]] = Field(default_factory=dict)  # by the release's name: own code -> value
    # By the release's name: what stands between the codes of one cell, or "" if a cell is always one.
    code_separator: dict[Name, Annotated[str, Field(max_length=8)]] = Field(default_factory=dict)
    missing: list[Text] = Field(default_factory=list)
    genuine: list[Text] = Field(default_factory=list)  # in matching, real values that look like stand-ins
    only_new_patients: bool = False  # each export leaves out the patients of the one before
    allow_empty: bool = False  # the site takes part even if it has no rows
    where: dict[Name, list[Listed]] = Field(default_factory=dict)  # by the site's heading
    where_not: dict[Name, list[Listed]] = Field(default_factory=dict)
    withdrawn: str | None = Field(default=None, min_length=1)  # a file of ids, one a line
    withdrawn_by: Name | None = None  # the site's heading of those ids, if it is not the release's person.id
    date_format: str | None = None
    timezone: str | None = None  # without it, times count by their date in UTC
    retired_codes: Literal["ancestor"] | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = Field(default=None, pattern=r"^[\t !#-/:-@\[-`{-~]$")
    quoting: bool | None = None  # whether a cell may stand in quotes. Unless it is stated, a doubt is an error
    encoding: str | None = None
    header_row: int | None = Field(default=None, ge=1, le=1000)
    sheet: str | None = None
    table: str | None = None
    layout: Literal["omop", "fhir"] | None = None
    tables: dict[Kind, Annotated[list["EventTable"], BeforeValidator(as_list)]] = Field(default_factory=dict)
    events_by: Name | None = None  # the persons' column of the id in `tables`, if it is not the release's person.id
    observed: Annotated[list[Name] | Literal["always"] | None, BeforeValidator(_first_and_last)] = None
    observed_until: Day | None = None  # the last day that the site's records cover
    death: Name | None = None
    systems: dict[Text, Name] = Field(default_factory=dict)  # a FHIR system or OMOP vocabulary -> the release's name
    vocabulary: str | None = Field(default=None, min_length=1)  # OMOP's, if it is not with the other tables
    spark: dict[str, str] = Field(default_factory=dict)

    _remember: Remember | None = PrivateAttr(None)

    @property
    def remember(self) -> Remember | None:
        """A node's memory of withdrawals. It goes with the mapping, so that no reading of its data can miss it."""
        return self._remember

    def remembering(self, remember: Remember | None) -> "Mapping":
        """The same mapping, as a node has it."""
        copy = self.model_copy()
        copy._remember = remember
        return copy

    def heading(self, name: str) -> str:
        """What the site calls a column that a release names."""
        return _entry(self.columns, name) or name

    def codes_of(self, name: str) -> dict[str, str]:
        """From the site's own codes to the release's values, for one column."""
        return _entry(self.codes, name) or {}

    def separator_in(self, name: str) -> str | None:
        """What stands between several codes in a cell of one column. None if the site has not said."""
        keys = heading_key(name), heading_key(self.heading(name))
        return next((mark for own, mark in self.code_separator.items() if heading_key(own) in keys), None)

    def located(self, folder: Path) -> "Mapping":
        """With each path starting at `folder`, where the mapping was written."""
        paths: dict[str, object] = {"vocabulary": locate(self.vocabulary, folder)} if self.vocabulary else {}
        if self.withdrawn:
            paths["withdrawn"] = str(folder.absolute() / os.path.expanduser(self.withdrawn.replace("\\", "/")))
        if self.tables:
            paths["tables"] = {
                kind: [one.model_copy(update={"source": locate(one.source, folder)}) for one in parts]
                for kind, parts in self.tables.items()
            }
        return self.model_copy(update=paths)

    def event_tables(self, kind: Kind) -> list["EventTable"]:
        """Each spells dates, numbers and blanks as the site does, unless it says otherwise."""
        return [
            one.model_copy(
                update={key: getattr(one, key) or getattr(self, key) for key in _INHERITED}
                | {"missing": [*self.missing, *one.missing], "system": one.system and one.system.lower()}
            )
            for one in self.tables.get(kind, [])
        ]

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        import zoneinfo

        try:
            return None if name is None else zoneinfo.ZoneInfo(name).key
        except (LookupError, ValueError, OSError):
            raise ValueError('is no known time zone. Use a name such as "Europe/Berlin" or "UTC"') from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError('is no known encoding. Use a name such as "utf-8", "cp1250" or "shift_jis"') from None
        return codecs.lookup(name).name

    @field_validator("date_format")
    @classmethod
    def _whole_date(cls, form: str | None) -> str | None:
        if form is None or form in DAY_NUMBERS:
            return form
        day = re.sub(r"[ T:,]*%[HI].*", "", form)  # a time of day is recognised without help
        fields = "".join(sorted(re.findall("%(.?)", day))).lower().replace("b", "m")
        if "".join(sorted(fields)) != "dmy":
            raise ValueError(
                'must have a day, a month and a year, as "%d/%m/%Y" has, or be "excel", "sas", "stata" or "unix" '
                "for day numbers"
            )
        return day


class EventTable(Mapping):
    """One table of dated events. Its keys on how to read a source hold for it alone."""

    source: str = Field(min_length=1)
    id: Name | None = None  # unless it is headed as in the persons' table
    date: Name
    code: Name | None = None
    system: Name | None = None  # of its codes
    value: Name | None = None
    operator: Name | None = None
    unit: Name | None = None
    units: dict[Text, Text] = Field(default_factory=dict)  # by code, where no column has the unit

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in sorted(self.model_fields_set & _OF_THE_SITE):
            raise ValueError(f"`{key}` holds for the whole site. Move it above [tables]")
        if (self.code is None) != (self.system is None):
            raise ValueError('`code` names a column and `system` what its codes are, as "icd10" does. Give both')
        return self


_OF_THE_SITE = {"columns", "codes", "withdrawn", "withdrawn_by", "layout", "tables", "events_by", "observed"}
_OF_THE_SITE |= {"genuine", "only_new_patients", "observed_until", "death", "systems", "vocabulary"}
_INHERITED = ("date_format", "timezone", "decimal", "encoding", "spark")


class _MappingFile(Mapping):
    format: Literal[1] = 1
    source: str


def resolve(source: str | Path, mapping: Mapping | None) -> tuple[str, Mapping]:
    """A source that ends in .toml is a mapping file, which names the real source."""
    if not str(source).lower().endswith(".toml"):
        return str(source), _with_layout(str(source), mapping or Mapping())
    from fedanon.core.spec.text_file import parse_toml, read_text

    if mapping is not None and mapping.model_dump(exclude_defaults=True):
        raise DataError(f"{source}: this source is a mapping, and another mapping is given too. Keep one.")
    try:
        document = parse_toml(read_text(Path(source), MAX_MAPPING_BYTES))
        if type(version := document.get("format")) is int and version > 1:
            raise InputError("format: this fedanon reads format 1, and the file is newer. Upgrade fedanon.")
        file = validate(_MappingFile, document)
    except InputError as error:
        raise DataError(f"{source}: {str(error).removeprefix(f'{source}: ')}") from None
    place = locate(file.source, Path(source).parent)
    remember = mapping.remember if mapping else None
    return place, _with_layout(place, file.located(Path(source).parent)).remembering(remember)


def _with_layout(source: str, mapping: Mapping) -> Mapping:
    layout = None if mapping.layout else layout_of(Path(source))
    return mapping.model_copy(update={"layout": layout}) if layout else mapping


def find_columns(source: str, headings: Sequence[str], wanted: Sequence[str] | None) -> dict[str, int]:
    """The place of each wanted column that is there. With `wanted` None, of every column that has a heading."""
    if wanted is None:
        return {name.strip(): place for place, name in enumerate(headings) if name.strip()}
    keys, found = [heading_key(name) for name in headings], {}
    for name in wanted:
        key = heading_key(name)
        alike = [place for place, other in enumerate(keys) if other == key]
        places = [place for place in alike if headings[place].strip() == name] or alike
        if len(places) > 1:
            raise DataError(
                f"{source}: columns {places[0] + 1} and {places[1] + 1} are both headed {quoted(name)}. "
                "Rename or remove one."
            )
        if places:
            found[name] = places[0]
    return found
