"""How a draft recognises a patient at several sites: by an id that they share, or else by name and date of birth."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fedanon.core.protocol.linking.confirm import FEWEST, SHARE
from fedanon.core.release.load import release_from_toml
from fedanon.party.prepare.draft_text import release_text
from fedanon.party.prepare.guess import Guess, PersonGuess
from fedanon.party.prepare.headings import Heading
from fedanon.party.prepare.survey import Source
from fedanon.party.tables.read import inspect_site
from fedanon.party.tables.table import Table

# Numbers that a country, a region or a trial hands out, and no single hospital.
_ISSUED_FOR_ALL = re.compile(r"\b(ssn|nhs|chi|nir|dni|nif|cpf|bsn|cpr|pesel|hetu|kvnr|ahv|empi|usubjid|uniquepid)\b")
_OF_PATIENT = r"(pat(ient)? ?)?"
_FIELDS = {
    "given": "(first|given|fore) ?name|first|given|vorname|prenom|nombre|nome|voornaam",
    "family": "(last|family|sur) ?name|last|family|(nach|familien|zu)name|nom|apellidos?|cognome|achternaam",
    "sex": "sex|gender|sexe|sexo|sesso|geschlecht|geslacht",
    "town": "city|town|wohnort|ort|ville|ciudad",
    "street": "street|strasse|rue|calle",
}
# Strangers have the same sex half of the time, so it takes more of them to show that an id is shared.
_FEWEST_BY_SEX = 4 * FEWEST


def linked(guesses: list[Guess], person: PersonGuess, sources: list[Source]) -> PersonGuess:
    """With the first way of linking that every source can be read with, and that their rows bear out."""
    for way in _ways(person, _fields(sources)) if person.id else ():
        release = release_from_toml(release_text(guesses, way))
        readings = [inspect_site(release, source.address, source.mapping) for source in sources]
        if any(reading.errors for reading in readings):
            continue
        if way.match:
            return way
        shared, differing = _compared([next(iter(reading.tables.values())) for reading in readings])
        is_borne_out = shared >= (FEWEST if any(Heading(name).is_birth for name in way.confirm) else _FEWEST_BY_SEX)
        if SHARE * differing <= shared and (is_borne_out or _ISSUED_FOR_ALL.search(Heading(str(way.id)).words)):
            return way
    return person


def _fields(sources: list[Source]) -> dict[str, str]:
    """By field of `match`, the first column that every source has for it."""
    found: dict[str, str] = {}
    for key, name in sources[0].names.items():
        heading = Heading(name)
        fields = [field for field, words in _FIELDS.items() if re.fullmatch(f"{_OF_PATIENT}({words})", heading.words)]
        fields += ["birth_date"] * (heading.is_birth and not heading.is_year and not heading.is_part_of_date)
        fields += ["postcode"] * heading.is_postcode
        if fields and all(key in source.names for source in sources):
            found.setdefault(fields[0], name)
    return found


def _ways(person: PersonGuess, fields: dict[str, str]) -> Iterator[PersonGuess]:
    """An id links more surely than names do. Sex may be coded apart, so each column is also tried alone."""
    lasting = [fields[field] for field in ("birth_date", "sex") if field in fields]
    for confirm in [lasting, *([name] for name in lasting if len(lasting) > 1)]:
        yield replace(person, scope="federation", confirm=confirm)
    if fields.keys() >= {"given", "family", "birth_date"}:
        yield replace(person, scope="matched", match=fields)


def _compared(tables: list[Table]) -> tuple[int, int]:
    """How many ids are at several sites with values to confirm them, and for how many of those the values differ."""
    known = [pd.Series(one.marks, one.ids) for one in tables if one.marks is not None and one.ids is not None]
    marks = pd.concat(known) if known else pd.Series([], dtype=np.uint64)
    by_id = marks[marks != 0].groupby(level=0)
    return int((by_id.size() > 1).sum()), int((by_id.nunique() > 1).sum())
