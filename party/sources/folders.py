"""Tells a folder of OMOP tables or of FHIR resources by its files' names."""

import re
from pathlib import Path
from typing import Literal

_OF_OMOP = {"observation_period", "death", "condition_occurrence", "drug_exposure", "measurement", "visit_occurrence"}


def ndjson_in(folder: Path) -> list[Path]:
    """Its NDJSON files, plain or compressed, in order of name."""
    return sorted(path for path in folder.iterdir() if re.match(r"[^._].*\.(ndjson|jsonl)\b", path.name, re.IGNORECASE))


def layout_of(folder: Path) -> Literal["omop", "fhir"] | None:
    """None for anything else. A Parquet table's only part may be called person.parquet."""
    try:
        names = {path.name.lower() for path in folder.iterdir()}
    except (OSError, ValueError):
        return None
    tables = {name.partition(".")[0] for name in names}
    if "person" in tables and (tables & _OF_OMOP or "person.parquet" not in names):
        return "omop"
    return "fhir" if ndjson_in(folder) else None
