"""The public data sets of the benchmarks, dealt to sites, with their release files."""

import csv
import json
import random
import sys
from dataclasses import dataclass
from pathlib import Path

ADULT_QUASI = ("sex", "age", "race", "marital-status", "education", "native-country", "workclass")


@dataclass(frozen=True)
class Job:
    release: Path
    sites: dict[str, Path]

    def command(self, out: Path) -> list[str | Path]:
        sites = [f"--site={name}={path}" for name, path in self.sites.items()]
        return [sys.executable, "-P", "-m", "fedanon", "simulate", self.release, *sites, "--out", out, "--no-checked"]


def adult(data: Path, folder: Path, view: str, sites: int = 3, times: int = 1) -> Job:
    """Rows are dealt in turn. `times` resamples them to so many times as many."""
    headings, *rows = csv.reader((data / "adult/adult.csv").read_text().splitlines(), delimiter=";")
    if times > 1:
        rows = random.Random(0).choices(rows, k=times * len(rows))
    columns = {
        name: {"role": "quasi" if name in ADULT_QUASI else "sensitive"}
        | (
            {"type": "number", "min": 17, "max": 90}
            if name == "age"
            else {"type": "category", "hierarchy": str(data.resolve() / f"adult/adult_hierarchy_{name}.csv")}
        )
        for name in (*ADULT_QUASI, "occupation")
    }
    return _written(folder, columns, view, headings, [rows[site::sites] for site in range(sites)])


def eicu(data: Path, folder: Path, view: str, sites: int = 3, diagnoses: bool = False, linked: bool = False) -> Job:
    """Hospitals are dealt by their number. The sensitive column is the place of discharge, or the diagnosis."""
    headings, *rows = csv.reader((data / "eicu/stays.csv").read_text().splitlines())

    def category(name: str, role: str = "quasi") -> dict[str, object]:
        values = sorted({row[headings.index(name)].strip() for row in rows} - {"", "Other/Unknown"})
        return {"role": role, "type": "category", "values": values, "missing": ["Other/Unknown"]}

    number, sensitive = (
        {"role": "quasi", "type": "number"},
        "apacheadmissiondx" if diagnoses else "hospitaldischargelocation",
    )
    columns = {
        "age": number | {"min": 0, "max": 90, "top_coded": True, "aliases": {"> 89": "90"}},
        "gender": category("gender"),
        "ethnicity": category("ethnicity"),
        "admissionheight": number | {"min": 100, "max": 220, "step": 0.5, "outside": "missing"},
        "region": category("region"),
        sensitive: category(sensitive, "sensitive"),
    }
    if linked:
        view += '\n[person]\nid = "uniquepid"\nscope = "federation"\nconfirm = []\norder_by = "patientunitstayid"'
    hospital = headings.index("hospitalid")
    dealt = [[row for row in rows if int(row[hospital]) % sites == site] for site in range(sites)]
    return _written(folder, columns, view, headings, dealt)


def _written(folder: Path, columns: dict, view: str, headings: list[str], dealt: list[list[list[str]]]) -> Job:
    sites = {f"site{number:02}": folder / f"site{number:02}.csv" for number in range(len(dealt))}
    for path, rows in zip(sites.values(), dealt, strict=True):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([headings, *rows])
    lines = [f"columns.{name} = {as_toml(keys)}" for name, keys in columns.items()]
    (folder / "release.toml").write_text("\n".join(['name = "benchmark"', *lines, "[view]", view, ""]), "utf-8")
    return Job(folder / "release.toml", sites)


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
