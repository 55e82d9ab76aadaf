"""Generated hospitals as files: a table for each, hierarchies, and a release file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.scenarios.population import CONDITIONS, OLDEST, YEAR, Visits, generate_visits

NAMES = ("central", "north", "south")
ZIPS = tuple(f"0{area}{block}{last}" for area in (21, 22, 23) for block in range(4) for last in range(1, 6))

PERSON = """
[person]
id = "patient_id"
scope = "federation"
keep = "first"
confirm = ["birth_date", "sex"]
"""

_AGE = """\
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 90
top_coded = true
"""
_BY_DAY_AND_CENT = f"""\
[columns.birth_date]
role = "quasi"
type = "date"
min = "{YEAR - OLDEST - 1}-01-01"
max = "{YEAR - 1}-12-31"

[columns.cost]
role = "quasi"
type = "number"
min = 0
max = 100000
step = 0.01
scale = "log"
"""

_DEMO = f"""\
name = "demo"
purpose = "Diagnoses by age, sex and ZIP code at three invented hospitals"
{PERSON}
{_AGE}
[columns.sex]
role = "quasi"
type = "category"
values = ["Female", "Male"]

[columns.zip]
role = "quasi"
type = "category"
hierarchy = "zip.csv"

[columns.diagnosis]
role = "sensitive"
type = "category"
hierarchy = "diagnosis.csv"

[view]
k = 5
l = 3
"""

_STATISTICS = """
[columns.days]
role = "statistic"
type = "number"
min = 0
max = 30

[statistics]
epsilon = 2.0
sites_per_person = 3

[[statistics.query]]
name = "by_diagnosis"
kind = "count"
by = ["diagnosis"]
weight = 2

[[statistics.query]]
name = "days_by_sex"
kind = "mean"
column = "days"
by = ["sex"]

[[statistics.query]]
name = "age_quartiles"
kind = "quantile"
column = "age"
q = [0.25, 0.5, 0.75]
"""


def write_demo(folder: Path, patients: int = 3000, *, yes_or_no: bool = False) -> tuple[Path, dict[str, Path]]:
    """Three hospitals that share patients. Returns the release file, and the sites' files by name.

    With `yes_or_no`, a diagnosis says only whether it is a mental illness.
    """
    visits = generate_visits(patients, len(NAMES), len(ZIPS), shared=0.25, repeats=0.3, seed=1)
    diagnoses: list[tuple[str, ...]] = [(name, chapter, "*") for name, _, chapter, *_ in CONDITIONS]
    text, codes = _DEMO + _STATISTICS, visits.condition
    if yes_or_no:
        codes = np.array([line[1] != "Mental" for line in diagnoses], int)[codes]
        diagnoses, text = [("Mental illness", "*"), ("Other", "*")], _DEMO.replace("l = 3", "l = 2")
    release = write_release(Path(folder), text, ZIPS, 2, diagnoses)
    return release, write_sites(release.parent, NAMES, visits, ZIPS, [line[0] for line in diagnoses], codes)


def write_referrals(folder: Path, patients: int = 1500) -> tuple[Path, dict[str, Path]]:
    """Five hospitals that refer half of their patients to each other, each with one lasting diagnosis of 220 codes."""
    names = (*NAMES, "east", "west")
    visits = generate_visits(patients, len(names), len(ZIPS), shared=0.5, repeats=0, seed=1)
    return _with_lasting_codes(Path(folder), _DEMO.replace("three invented", "five invented"), names, visits, 10)


def write_uneven(folder: Path, patients: int = 6000) -> tuple[Path, dict[str, Path]]:
    """Three hospitals, of which one has four fifths of the patients. Each has one lasting diagnosis of 1,100 codes."""
    visits = generate_visits(patients, 10, len(ZIPS), shared=0.25, repeats=0, seed=1)
    hospital = np.array([0, 0, 0, 0, 1, 0, 0, 0, 0, 2])[visits.hospital]
    return _with_lasting_codes(Path(folder), _DEMO, NAMES, replace(visits, hospital=hospital), 50)


def write_residents(folder: Path, residents: int = 30_000) -> tuple[Path, dict[str, Path]]:
    """A town, with birth dates by day and a cost in cents among the quasi-identifiers."""
    visits = generate_visits(residents, len(NAMES), len(ZIPS), shared=0, repeats=0, seed=1)
    cost = np.random.default_rng(1).lognormal(7.5, 0.8, residents).clip(max=99_999).round(2).astype("U8")
    text, names = _DEMO.replace(_AGE, _BY_DAY_AND_CENT).replace("k = 5", "k = 10"), [row[0] for row in CONDITIONS]
    release = write_release(Path(folder), text, ZIPS, 2, [(name, "*") for name in names])
    return release, write_sites(release.parent, NAMES, visits, ZIPS, names, visits.condition, cost=cost)


def _with_lasting_codes(
    folder: Path, text: str, names: Sequence[str], visits: Visits, subcodes: int
) -> tuple[Path, dict[str, Path]]:
    _, first_visit = np.unique(visits.patient, return_index=True)
    subcode = (np.random.default_rng(1).geometric(2.5 / subcodes, len(first_visit)) - 1) % subcodes
    codes = (visits.condition[first_visit] * subcodes + subcode)[visits.patient]
    diagnoses = [(f"{code}.{sub}", chapter, "*") for _, code, chapter, *_ in CONDITIONS for sub in range(subcodes)]
    release = write_release(folder, text, ZIPS, 2, diagnoses)
    return release, write_sites(release.parent, names, visits, ZIPS, [line[0] for line in diagnoses], codes)


def write_release(
    folder: Path, text: str, zips: Sequence[str], levels: int, diagnoses: Sequence[Sequence[str]]
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    lines = ([code[: 5 - hidden] + "*" * hidden for hidden in range(levels + 1)] + ["*"] for code in zips)
    _write_lines(folder / "zip.csv", map(";".join, lines))
    _write_lines(folder / "diagnosis.csv", map(";".join, diagnoses))
    _write_lines(folder / "release.toml", text.splitlines())
    return folder / "release.toml"


def write_sites(
    folder: Path,
    names: Sequence[str],
    visits: Visits,
    zips: Sequence[str],
    diagnoses: Sequence[str],
    codes: NDArray[Any],
    **further: NDArray[Any],
) -> dict[str, Path]:
    files = {name: folder / f"{name}.csv" for name in names}
    for hospital, path in enumerate(files.values()):
        own = np.flatnonzero(visits.hospital == hospital)
        columns: Mapping[str, NDArray[Any]] = {
            "patient_id": np.strings.add("P", (10_000_000 + visits.patient[own]).astype("U9")),
            "admitted": visits.date[own].astype("U10"),
            "birth_date": visits.birth_date[own].astype("U10"),
            "age": visits.age[own].astype("U3"),
            "sex": np.where(visits.female[own], "Female", "Male"),
            "zip": np.array(zips)[visits.zip[own]],
            "diagnosis": np.array(diagnoses)[codes[own]],
            "days": visits.days[own].astype("U2"),
            **{name: cells[own] for name, cells in further.items()},
        }
        rows = zip(*(cells.tolist() for cells in columns.values()), strict=True)
        _write_lines(path, [",".join(columns), *map(",".join, rows)])
    return files


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")
