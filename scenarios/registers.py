"""Generated hospitals that share no id, and whose registers hold typos, blanks and old addresses."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.scenarios.hospitals import NAMES, ZIPS, write_demo
from fedanon.scenarios.population import CONDITIONS, YEAR, generate_visits

TYPOS = BLANKS = 0.05  # of each field's cells
MOVED = 0.1  # of the records, the share with another address

Texts = NDArray[Any]


def write_registers(folder: Path, patients: int = 1500) -> tuple[Path, dict[str, Path]]:
    """The demo's release and sites, with one record for each patient at a site, and one lasting diagnosis.

    `local_id` recognises nobody elsewhere. For scoring, `patient_id` is the truth and `record` numbers all records.
    """
    release, sites = write_demo(folder, patients)
    visits, rng = generate_visits(patients, len(NAMES), len(ZIPS), 0.4, 0, seed=1), np.random.default_rng(1)
    who, records = visits.patient, len(visits.patient)
    _, first_visit = np.unique(who, return_index=True)
    moved = rng.random(records) < MOVED
    home = np.where(moved, patients + np.arange(records), who)
    slip = np.where(rng.random(records) < TYPOS, rng.choice([1, 10, 31, 365, 3652], records), 0)
    born = visits.birth_date - slip
    years = (YEAR - 1971 - born.astype("datetime64[Y]").astype(int)).astype(str)
    typed = {
        "given": _names(rng, 300, patients)[who],
        "family": _names(rng, 1000, patients)[who],
        "street": _names(rng, 200, patients + records)[home],
        "house": rng.integers(1, 100, patients + records).astype(str)[home],
        "insurance": rng.integers(10**5, 10**6, patients).astype(str)[who],
    }
    fields = {name: _mistyped(rng, texts) for name, texts in typed.items()} | {
        "birth_date": born.astype(str),
        "sex": np.where(visits.female, "Female", "Male"),
        "zip": np.array(ZIPS)[np.where(moved, rng.integers(len(ZIPS), size=records), visits.zip)],
    }
    fields = {name: np.where(rng.random(records) < BLANKS, "", texts) for name, texts in fields.items()}
    columns = fields | {
        "local_id": np.strings.add("L", np.arange(records).astype(str)),
        "record": np.arange(records),
        "patient_id": np.strings.add("P", who.astype(str)),
        "age": np.where(fields["birth_date"] == "", "", years),
        "diagnosis": np.array([name for name, *_ in CONDITIONS])[visits.condition[first_visit][who]],
        "days": visits.days,
    }
    rows = np.column_stack([cells.astype(str) for cells in columns.values()])
    for hospital, path in enumerate(sites.values()):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([list(columns), *rows[visits.hospital == hospital].tolist()])
    return release, sites


def _names(rng: np.random.Generator, different: int, size: int) -> Texts:
    """Invented words of six letters, some far commoner than others."""
    letters = np.column_stack([rng.choice(list(own), different) for own in ("bdfghklmnprstvz", "aeiou") * 3])
    weights = 1 / (np.arange(different) + 10)
    return rng.choice(letters.view("U6").ravel(), size, p=weights / weights.sum())


def _mistyped(rng: np.random.Generator, texts: Texts) -> Texts:
    """In some of the texts, one character gives way to a letter or digit from another."""
    characters = texts.view("U1").reshape(len(texts), -1).copy()
    rows = np.flatnonzero(rng.random(len(texts)) < TYPOS)
    characters[rows, rng.integers(np.strings.str_len(texts[rows]))] = rng.choice(characters[:, 0], len(rows))
    return characters.view(texts.dtype).ravel()
