"""How ids, match keys and cells are read. Ledgers keep what came of them, so these vectors must never change.

A new vector is added to vectors.json by hand, from the failing test's output.
"""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from fedanon.core.errors import DataError
from fedanon.core.release.load import release_from_toml
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import fingerprints
from tests.support import matched_world
from tests.support.releases import COLUMNS, PERSON, VIEW

FILE = Path(__file__).with_name("vectors.json")
STORED = json.loads(FILE.read_text())
# Sites that read one of these differently would not link its person, or would link two.
IDS = ["a17", " A17 ", "0042", "42", "42.0", "1e+05", "A-17", "a 17", "Straße", "E\u0301", "\uff21", "İ", "x\u00a0"]
# Likewise, they would count one cell under two values.
CELLS = ["7,F,flu", " 07 ,f,FLU", "7.0, M ,Gout", ",,flu", "NA,NULL,flu", "99,F,asthma"]
# Likewise they would miss a link, and so would a ledger that holds the earlier hashes.
MATCH_FIELDS = {
    "given": ["Zoë", " ZOE", "Zoe\u0308", "Ann-Marie", "Łukasz", "Иван", "unknown"],
    "family": ["O'Brien", "van der Berg", "Møller", "Strauß", "Ashcraft", "?"],
    "birth_date": ["1956-04-09", "19560409", "9 Apr 1956", "1956-04-09T00:30+02:00", "03/04/1956", "19561345"],
    "sex": ["F", "weiblich", "Male", "1"],
    "postcode": ["02134", "2134.0", "02134-1234", "SW1A 1AA"],
    "town": ["St. Gallen", "Århus"],
    "street": ["12 High St", "Hauptstraße"],
    "house": ["12", "012a", "3/14", "-"],
    "id_end": ["555-12-0042", "555120042.0", "42", "QQ123456C", "1.2E+11", "999-99-9999"],
}


def digest(data):
    return hashlib.sha256(data).hexdigest()[:32]


def read(text, line):
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "site.csv"
        source.write_text(f"id,age,sex,diagnosis\n{line}\n", encoding="utf-8")
        return read_site(release_from_toml(text), source).tables["view"]


def is_first_key(key):
    """Whether the oldest ledgers have it too."""
    return all(part.form in ("whole", "sound", "six letters") and not part.label for part in key)


def match_keys(fields=matched_world.FIELDS, is_wanted=is_first_key, **changed):
    with tempfile.TemporaryDirectory() as scratch:
        source = matched_world.export(Path(scratch) / "site.csv", [matched_world.patient(1, **changed)])
        release = matched_world.release(fields=fields)
        hashes = read_site(release, source).view.marks[:, list(map(is_wanted, release.match.keys))]
        return digest(hashes.astype("<u8").tobytes())


def match_vectors():
    vectors = {f"{field} {text!a}": match_keys(**{field: text}) for field, own in MATCH_FIELDS.items() for text in own}
    vectors["every key"] = match_keys(matched_world.FIELDS[:8], bool, given="Dr Ann K", family="de Vega Ruiz")
    return vectors | {f"keys of {count} fields": match_keys(matched_world.FIELDS[:count]) for count in range(3, 10)}


def id_vectors():
    linked = COLUMNS + PERSON + VIEW
    return {f"id {text!a}": fingerprints(read(linked, f"{text},1,F,flu").ids).tobytes().hex() for text in IDS}


def cell_vectors():
    vectors = {}
    for line in CELLS:
        vectors[f"cells {line!a}"] = "refused"
        with suppress(DataError):
            codes = read(COLUMNS + VIEW, f"1,{line}").codes
            vectors[f"cells {line!a}"] = " ".join(str(codes[name][0]) for name in sorted(codes))
    return vectors


READINGS = {"ids": id_vectors, "match keys": match_vectors, "cells": cell_vectors}


@pytest.mark.parametrize("name", READINGS)
def test_it_is_read_as_it_always_was(name):
    assert READINGS[name]() == STORED[name]
