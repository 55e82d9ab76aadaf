"""A FHIR R4 bulk export: a folder of NDJSON files, plain or compressed. Each kind of resource becomes a table.

DuckDB parses the lines. What is refuted, entered in error or never done is left out.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted, suggestion
from fedanon.party.sources.cells import MAX_ROWS, Cells, Extract, typed_as_text
from fedanon.party.sources.engines import failing_as, require_extra
from fedanon.party.sources.folders import ndjson_in
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.stream import as_utf8, unpacked

PATIENT = "Patient"
BETWEEN_CODES = "\x1f"  # in a cell of `code`, which has all of a resource's codings, each as SYSTEM|CODE
MAX_RESOURCE = 2**26  # bytes
_LINES_SHOWN = 3

_TEXT = "VARCHAR"
_CONCEPT = {"coding": [{"system": _TEXT, "code": _TEXT}]}
_PERIOD = {"start": _TEXT, "end": _TEXT}
_QUANTITY = dict.fromkeys(("value", "comparator", "unit", "code"), _TEXT)
_RESULT = {"code": _CONCEPT, "valueQuantity": _QUANTITY, "valueInteger": _TEXT}


@dataclass(frozen=True)
class _Resource:
    """The `elements` that are read into the struct r, and SQL for each column and for what did not happen."""

    elements: dict[str, Any]
    columns: dict[str, str]
    left_out: str = "false"
    rows: str = "resources"


def _event(elements: dict[str, Any], codings: str, dates: str, left_out: str, **more: str) -> _Resource:
    patient = r"regexp_extract(r.subject.reference, '(?:^|/)(?:Patient/|urn:uuid:)([^/]+)', 1)"
    columns = {"patient": patient, "date": f"day(coalesce({dates}))", "code": f"codes({codings})"}
    rows = more.pop("rows", "resources")
    return _Resource({"subject": {"reference": _TEXT}, "status": _TEXT} | elements, columns | more, left_out, rows)


def _identifier(test: str) -> str:
    return f"list_filter(r.identifier, lambda one: {test})[1].value"


_NAME = "coalesce(list_filter(r.name, lambda one: one.use = 'official')[1], r.name[1])"
_RESOURCES = {
    PATIENT: _Resource(
        dict.fromkeys(("gender", "birthDate", "deceasedDateTime", "deceasedBoolean"), _TEXT)
        | {"identifier": [{"system": _TEXT, "value": _TEXT, "type": _CONCEPT}]}
        | {"name": [{"use": _TEXT, "family": _TEXT, "given": [_TEXT]}], "address": [{"postalCode": _TEXT}]},
        dict.fromkeys(("id", "patient_id", "person_id"), "r.id")
        | {
            "mrn": _identifier("'MR' IN [coding.code for coding in one.type.coding]"),
            "gender": "nullif(r.gender, 'unknown')",
            "birth_date": "r.birthDate",
            "death_date": "day(r.deceasedDateTime)",
            "died": "if(r.deceasedDateTime IS NOT NULL OR r.deceasedBoolean = 'true', 'yes', 'no')",
            "given": f"({_NAME}).given[1]",
            "family": f"({_NAME}).family",
            "postcode": "r.address[1].postalCode",
        },
    ),
    "Condition": _event(
        {"code": _CONCEPT, "verificationStatus": _CONCEPT, "onsetPeriod": _PERIOD}
        | dict.fromkeys(("onsetDateTime", "recordedDate"), _TEXT),
        "r.code.coding",
        "r.onsetDateTime, r.onsetPeriod.start, r.recordedDate",
        "list_has_any([one.code for one in r.verificationStatus.coding], ['refuted', 'entered-in-error'])",
    ),
    "Medication": _Resource({"code": _CONCEPT}, {"id": "r.id", "coding": "r.code.coding"}),
    "MedicationRequest": _event(
        {"medicationCodeableConcept": _CONCEPT, "medicationReference": {"reference": _TEXT}}
        | {"contained": [{"id": _TEXT, "code": _CONCEPT}]}
        | dict.fromkeys(("authoredOn", "intent", "doNotPerform"), _TEXT),
        "coalesce(r.medicationCodeableConcept.coding, coding, list_filter(r.contained, "
        "lambda one: '#' || one.id = r.medicationReference.reference)[1].code.coding)",
        "r.authoredOn",
        "r.status IN ('entered-in-error', 'cancelled', 'draft') OR r.intent = 'proposal' OR r.doNotPerform = 'true'",
        lacking="if(id IS NULL AND r.medicationReference.reference NOT LIKE '#%', 'yes', NULL)",
        rows="resources LEFT JOIN (SELECT DISTINCT ON (id) id, coding FROM medications ORDER BY id, coding) ON id = "
        "regexp_extract(r.medicationReference.reference, '(?:^|/)(?:Medication/|urn:uuid:)([^/]+)', 1)",
    ),
    # A component, such as a systolic pressure, is an event of its own.
    "Observation": _event(
        _RESULT
        | {"component": [_RESULT], "effectivePeriod": _PERIOD}
        | dict.fromkeys(("effectiveDateTime", "effectiveInstant", "issued"), _TEXT),
        "part.code.coding",
        "r.effectiveDateTime, r.effectivePeriod.start, r.effectiveInstant, r.issued",
        "r.status IN ('entered-in-error', 'cancelled')",
        value="coalesce(part.valueQuantity.value, part.valueInteger)",
        operator="part.valueQuantity.comparator",
        unit="coalesce(part.valueQuantity.code, part.valueQuantity.unit)",
        rows="(SELECT *, unnest(list_prepend({'code': r.code, 'valueQuantity': r.valueQuantity, "
        "'valueInteger': r.valueInteger}, r.component)) AS part FROM resources)",
    ),
    "Procedure": _event(
        {"code": _CONCEPT, "performedDateTime": _TEXT, "performedPeriod": _PERIOD},
        "r.code.coding",
        "r.performedDateTime, r.performedPeriod.start",
        "r.status IN ('entered-in-error', 'not-done', 'preparation')",
    ),
    "Encounter": _event(
        {"class": {"system": _TEXT, "code": _TEXT}, "type": [_CONCEPT], "period": _PERIOD},
        "list_prepend(r.class, flatten([one.coding for one in r.type]))",
        "r.period.start",
        "r.status IN ('entered-in-error', 'cancelled', 'planned')",
        end="day(coalesce(r.period.end, r.period.start))",
    ),
}


def read_patients(folder: str, wanted: Sequence[str] | None, mapping: Mapping) -> Extract:
    """A row for each patient. `identifier:SYSTEM` is their identifier of that system."""
    own = _RESOURCES[PATIENT].columns
    columns, values = {}, []
    for name in ("patient_id", "gender", "birth_date", "postcode", "died") if wanted is None else wanted:
        if name.startswith("identifier:"):
            values.append(name.removeprefix("identifier:"))
            columns[name] = _identifier(f"one.system = ${len(values)}")
        elif name.lower() in own:
            columns[name] = own[name.lower()]
        else:
            raise DataError(
                f"{folder}: the FHIR layout has no column {quoted(name)}. {suggestion(name, own)} "
                "Name one with `from` in the release file, or under `columns` in the site's mapping."
            )
    return _read(folder, PATIENT, columns, values, mapping)


def read_events(folder: str, kind: str, mapping: Mapping) -> Extract:
    """The columns patient, date and code. An Observation also has value, operator and unit, and an Encounter end."""
    return _read(folder, kind, _RESOURCES[kind].columns, [], mapping)


def files_of(folder: str, kind: str) -> list[Path]:
    """The standard leaves files' names free. One that is named for no kind of resource may hold any."""
    if not Path(folder).is_dir():
        raise DataError(f'{folder}: with layout = "fhir", the source is a folder of NDJSON files.')
    return [path for path in ndjson_in(Path(folder)) if _kind_named(path) in (kind, None)]


def _kind_named(path: Path) -> str | None:
    words = re.findall("[a-z]+", path.name.lower())
    if named := [kind for kind in _RESOURCES if kind.lower() in words]:
        return named[0] if len(named) == 1 else None
    with path.open("rb") as file:
        first = re.search(rb'"resourceType"\s*:\s*"(\w+)"', next(unpacked(str(path), file), b""))
    if first is None or "log" in words:  # exporters keep their log beside the resources
        return "no resource"
    return first[1].decode() if first[1].decode().lower() in words else None


def _read(folder: str, kind: str, columns: dict[str, str], values: list[str], mapping: Mapping) -> Extract:
    require_extra("duckdb", "Reading FHIR")
    import duckdb

    files = files_of(folder, kind)
    name = str(files[0]) if len(files) == 1 else f"{folder} ({kind})"
    with failing_as(name), duckdb.connect(config={"temp_directory": ""}) as database:
        # FHIR's offset is the site's own, so a time counts by its date as it is written.
        database.execute(f"CREATE MACRO day(text) AS {'text' if mapping.timezone else 'left(text, 10)'}")
        each = "[coalesce(one.system, '') || '|' || one.code for one in codings]"
        database.execute(f"CREATE MACRO codes(codings) AS array_to_string({each}, chr({ord(BETWEEN_CODES)}))")
        unread: list[str] = []
        if kind == "MedicationRequest":
            unread += _load(database, "Medication", files_of(folder, "Medication"))
            database.execute("CREATE TABLE medications AS SELECT r.id, r.code.coding FROM resources")
        unread += _load(database, kind, files)
        if not any(map(_kind_named, files)) and not database.execute("FROM resources LIMIT 1").fetchall():
            raise DataError(f"{folder}: the release needs FHIR's {kind}. Add it, as {kind}.ndjson or the like.")
        resource = _RESOURCES[kind]
        selected = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(columns.values()))
        # A resource may be in an export twice.
        database.execute(
            "DELETE FROM resources WHERE r.id IS NOT NULL AND line NOT IN (SELECT max(line) FROM resources GROUP BY r)"
        )
        query = f"SELECT line, {selected} FROM {resource.rows} WHERE ({resource.left_out}) IS NOT true ORDER BY line"
        table = pa.table(database.execute(query, values).arrow())
    cells = {
        own: Cells.of(typed_as_text(one, None) for one in table[f"c{at}"].chunks) for at, own in enumerate(columns)
    }
    numbers = table["line"].to_numpy().astype(np.int32)
    if "lacking" in columns and (lacking := numbers[pc.is_valid(table[-1]).to_numpy()]).size:
        unread.append(f"{name} row {lacking[0]}: names a Medication that is not in the export. Add it.")
        if len(lacking) == len(numbers):  # then the table is lacking, and not a row at fault
            raise DataError(unread[-1])
    return Extract(name, list(columns), cells, len(numbers), numbers, unread=tuple(unread))


def _load(database: Any, kind: str, files: list[Path]) -> Iterator[str]:
    """Fills the table `resources`, numbering lines through the files. Yields a message for each file with bad lines."""
    shape = json.dumps({"resourceType": _TEXT, "id": _TEXT} | _RESOURCES[kind].elements)
    database.execute(
        f"CREATE OR REPLACE TABLE resources AS SELECT 0 AS line, from_json('{{}}', '{shape}') AS r LIMIT 0"
    )
    start = 0
    for path in files:
        bad, before = list[int](), start
        for lines in _lines(path):
            database.register("lines", pa.table({"line": np.arange(len(lines)) + start + 1, "text": lines}))
            parsed = f"SELECT line, try(from_json(text, '{shape}')) AS r FROM lines WHERE text <> ''"
            database.execute(f"CREATE OR REPLACE TEMP TABLE parsed AS {parsed}")
            database.execute("INSERT INTO resources FROM parsed WHERE r.resourceType = ?", [kind])
            faulty = "SELECT line FROM parsed WHERE coalesce(r.resourceType, 'Bundle') = 'Bundle' ORDER BY line"
            bad += [line - before for (line,) in database.execute(faulty).fetchall()]
            start += len(lines)
            if start > MAX_ROWS:
                raise DataError(f"{path}: takes {kind} over {MAX_ROWS:,} lines, the limit. Export fewer.")
        if bad:
            more = f" and {len(bad) - _LINES_SHOWN:,} more" * (len(bad) > _LINES_SHOWN)
            yield (
                f"{path} line{'s' * (len(bad) > 1)} {', '.join(map(str, bad[:_LINES_SHOWN]))}{more}: is not one FHIR "
                "resource in JSON. Correct it, or export it again with one resource on each line."
            )


def _lines(path: Path) -> Iterator[pa.Array]:
    """Blocks of whole lines."""
    pending = b""
    with path.open("rb") as file:
        for chunk in as_utf8(str(path), unpacked(str(path), file), None):
            whole, found, pending = (pending + chunk).rpartition(b"\n")
            if found:
                yield _split(whole)
            if len(pending) > MAX_RESOURCE:
                raise DataError(f"{path}: has a line of over {MAX_RESOURCE // 2**20} MiB. Put one resource on a line.")
    if pending:
        yield _split(pending)


def _split(block: bytes) -> pa.Array:
    return pc.utf8_trim(
        pc.split_pattern(pa.array([block], pa.binary()).view(pa.string()), "\n").flatten(), " \t\r\ufeff"
    )
