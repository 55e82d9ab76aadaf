"""From the composer's form to a release file's text. The ordinary loader then reads it, and holds every rule.

Each part of the form makes its own fields, and reads them into its part of the file.
"""

from collections.abc import Sequence
from typing import Any

import tomlkit
from werkzeug.datastructures import MultiDict

from fedanon._console.composer.figures import Figures
from fedanon._console.composer.persons import Persons, detail_fields, in_detail
from fedanon._console.composer.table import Earlier, ViewPart
from fedanon._console.fields import Lines, Parsed, Sheet, Typed, boxes, day, filled, number
from fedanon.core import outputs
from fedanon.core.errors import InputError
from fedanon.core.spec.dictionary import Dictionary

_STUDY = {"investigator": "Investigator", "ethics": "Ethics approval", "recipient": "Recipient"}


def whom_fields(sites: Sequence[str]) -> dict[str, Any]:
    """What a launch needs beside its release."""
    return {
        "site": boxes("Sites to ask", [(site, site) for site in sites]),
        "dataset": Parsed("Data set", description="as the sites name it"),
        "persons": Parsed("Persons at all sites", number, description="roughly, for the estimates"),
    }


def whom_at_first(sites: Sequence[str], dataset: str) -> list[tuple[str, str]]:
    return [("dataset", dataset), ("persons", "10000"), *(("site", site) for site in sites)]


class Composer:
    """`earlier` are the tables that can be followed."""

    def __init__(self, dictionary: Dictionary, sites: Sequence[str], earlier: Sequence[Earlier], typed: Typed) -> None:
        self.dictionary, self._sites = dictionary, sites
        self.persons, self.table = Persons(dictionary), ViewPart(dictionary, earlier, typed)
        others = {kind.table: kind.keys.table for kind in outputs.KINDS if kind.table != ViewPart.NAME}
        self.figures = [Figures(name, table, dictionary, typed) for name, table in others.items()]
        fields = {
            "name": Parsed("Name of the release"),
            "purpose": Lines("Purpose", description="officers read this first"),
            **{key: Parsed(label) for key, label in _STUDY.items()},
            "date": day("Date"),
            **whom_fields(sites),
            **detail_fields(dictionary),
        }
        parts: list[Persons | ViewPart | Figures] = [self.persons, self.table, *self.figures]
        self.sheet = Sheet(fields | {name: field for part in parts for name, field in part.fields().items()}, typed)

    def first_draft(self, dataset: str, four_seats: bool) -> Typed:
        """The form before anything is typed. A person who cannot be counted once may count at every site."""
        person = self.dictionary.person
        sites = "" if four_seats and person and person.scope == "federation" else len(self._sites)
        parts: list[ViewPart | Figures] = [self.table, *self.figures]
        starts = [(name, start.format(sites=sites)) for part in parts for name, start in part.starts()]
        return MultiDict([*whom_at_first(self._sites, dataset), (ViewPart.NAME, "on"), *starts])

    def release_text(self, dictionary_name: str) -> str:
        """A release file that takes its definitions from the dictionary of this name."""
        sheet = self.sheet
        name, figures = sheet.required("name"), [part for part in self.figures if sheet[part.name]]
        if not sheet[ViewPart.NAME] and not figures:
            raise InputError("Choose what to publish, by ticking at least one of the boxes.")
        own = self.table.document(sheet) if sheet[ViewPart.NAME] else {}
        columns, included = own.pop("columns", {}), own | self.persons.document(sheet)
        tables = {part.name: part.document(sheet) for part in figures}
        named = [column for part in figures for column in part.columns_named]
        for column in (*self.persons.columns_in(included.get("cohort")), *named):
            columns.setdefault(column, {"role": "statistic"})
        for column in columns.keys() - self.table.kept.keys():
            columns[column] |= in_detail(sheet, column)
        start = {"format": 2, "name": name, "purpose": sheet["purpose"], "dictionary": dictionary_name}
        start["study"] = filled((key, sheet[key]) for key in (*_STUDY, "date"))
        in_order = {key: included.pop(key, None) for key in ("person", "events", "index", "cohort")}
        return tomlkit.dumps(filled((start | in_order | {"columns": columns} | included | tables).items()))
