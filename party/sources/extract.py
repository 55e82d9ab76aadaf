"""Choose the reader for a source, by its content and not its file name."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from fedanon.core.errors import DataError
from fedanon.core.spec.release import Person
from fedanon.party.sources.cells import Extract
from fedanon.party.sources.database import read_database
from fedanon.party.sources.delimited import read_delimited
from fedanon.party.sources.engines import database_at
from fedanon.party.sources.fhir import read_patients
from fedanon.party.sources.labelled import kind_of, read_labelled
from fedanon.party.sources.mapping import Address, Mapping
from fedanon.party.sources.omop import read_omop
from fedanon.party.sources.omop_schema import Schema
from fedanon.party.sources.selection import filters, passing
from fedanon.party.sources.stream import as_utf8, unpacked


def extract(
    source: str, wanted: Sequence[str] | None, mapping: Mapping, person: Person | None = None, alone: bool = False
) -> Extract:
    """The wanted columns (None: all) of the rows that pass the site's filter. Names here are the site's own.

    With `alone`, as differential privacy needs, no cell bears on how another row is split or filtered.
    """
    address = Address.of(source)
    filtered = [*mapping.where, *mapping.where_not]
    try:
        if not mapping.layout and (database := database_at(source)):
            return read_database(database, wanted, mapping, person, alone)
        wanted = None if wanted is None else list(dict.fromkeys([*wanted, *filtered]))
        if mapping.layout == "omop":
            found = read_omop(omop_schema(source, mapping, alone), wanted, mapping)
        elif mapping.layout == "fhir":
            found = read_patients(source, wanted, mapping)
        else:
            found = _file(address, wanted, mapping, alone)
    except OSError as error:
        raise DataError(f"{address.place}: cannot be read ({error.strerror or error}). Check the path.") from None
    if not filtered:
        return found
    kept, notices = np.ones(found.size, np.bool_), list(found.notices)
    for rule, heading in filters(found.name, list(found.columns), mapping):
        passes, more = passing(found, rule, heading, alone)
        kept &= passes
        notices += more
    return replace(found.at(np.flatnonzero(kept)), notices=tuple(notices))


def omop_schema(source: str, mapping: Mapping, alone: bool) -> Schema:
    return Schema(source, mapping, partial(one_of_several, alone=alone))


def one_of_several(source: str, wanted: Sequence[str], mapping: Mapping, alone: bool) -> Extract:
    """A table without its notes. Whether a row is one depends on its neighbours, so with `alone` none is left out."""
    found = extract(source, wanted, mapping, alone=alone)
    if found.notes is None:
        return found
    if alone and found.notes_fault:
        raise DataError(found.notes_fault)
    outcome = "count as rows. Remove them." if alone else "are left out."
    notices = (*found.notices, f"{found.name}: the totals or notes from row {found.notes} on {outcome}")
    return replace(found if alone else found.without_notes(), notices=notices)


def _file(address: Address, wanted: Sequence[str] | None, mapping: Mapping, alone: bool) -> Extract:
    path, name = Path(address.place), address.place
    if path.exists() and not path.is_file() and not path.is_dir():
        raise DataError(f"{name}: is a pipe or a device. Save the table as a file.")
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(32)
            if start[:8] == b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" or (start[:4] == b"PK\x03\x04" and _is_workbook(file)):
                from fedanon.party.sources.excel import read_excel

                return read_excel(path, address.part or mapping.sheet, wanted, mapping, alone)
            if (kind := kind_of(start)) == "xport":
                return read_labelled(path, kind, address.part or mapping.table, wanted, mapping)
            if address.part:
                raise DataError(f"{name}: is one table, with no sheet or table inside. Remove #{address.part}.")
            if kind:
                return read_labelled(path, kind, None, wanted, mapping)
            if not start.startswith(b"PAR1\x15"):
                file.seek(0)
                chunks = as_utf8(name, unpacked(name, file), mapping.encoding)
                return read_delimited(name, chunks, wanted, mapping, alone)
    from fedanon.party.sources.parquet import read_parquet

    return read_parquet(path, wanted, mapping)


def _is_workbook(file: IO[bytes]) -> bool:
    try:
        return any(name.startswith("xl/") or name == "content.xml" for name in zipfile.ZipFile(file).namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
