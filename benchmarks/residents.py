"""A generated table that no rule of the algorithm was tuned to: residents of a region, at three uneven hospitals."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.samples import as_toml

SITES = {"site1": 0.5, "site2": 0.3, "site3": 0.2}
SHARED = 0.1
TOWNS, ILLNESSES, SCHOOLS = 60, 200, ["none", "primary", "secondary", "college", "university", "doctorate"]

QUASI = {
    "age": {"type": "number", "min": 0, "max": 99},
    "sex": {"type": "category", "values": ["F", "M"]},
    "town": {"type": "category", "values": [f"town{number}" for number in range(TOWNS)]},
    "school": {"type": "category", "values": SCHOOLS},
    "height": {"type": "number", "min": 120, "max": 210},
}
OTHERS = {
    "illness": {"type": "category", "values": [f"illness{number}" for number in range(ILLNESSES)]},
    "days": {"type": "number", "min": 0, "max": 3650},
    "died": {"type": "category", "values": ["no", "yes"]},
    "smokes": {"type": "category", "values": ["no", "yes"]},
}


def residents(persons: int, seed: int = 1) -> pd.DataFrame:
    random = np.random.default_rng(seed)

    def skewed(values: list[str]) -> np.ndarray:
        weights = 1 / np.arange(1, len(values) + 1)
        return random.choice(values, persons, p=weights / weights.sum())

    def word(length: int) -> np.ndarray:
        return random.integers(97, 123, (persons, length), np.uint8).view(f"S{length}").ravel().astype(str)

    age, is_male, smokes = random.triangular(0, 65, 100, persons).astype(int), *(random.random((2, persons)) < 0.5)
    days = random.exponential(9000 * np.exp((60 - age) / 20 - 0.5 * smokes))
    born = np.datetime64("2024-01-01") - (365 * age + random.integers(365, size=persons))
    return pd.DataFrame(
        {
            "id": np.strings.add("P", np.arange(10**7, 10**7 + persons).astype(str)),
            "given": word(6),
            "family": word(8),
            "born": born.astype(str),
            "postcode": random.integers(10_000, 20_000, persons),
            "age": age,
            "sex": np.where(is_male, "M", "F"),
            "town": skewed(QUASI["town"]["values"]),
            "school": skewed(SCHOOLS),
            "height": random.normal(164 + 13 * is_male, 7).clip(120, 210).astype(int),
            "illness": skewed(OTHERS["illness"]["values"]),
            "days": days.clip(0, 3650).astype(int),
            "died": np.where(days < 3650, "yes", "no"),
            "smokes": np.where(smokes, "yes", "no"),
        }
    )


def write_residents(folder: Path, persons: int) -> dict[str, Path]:
    """A tenth of the persons are also at a second hospital."""
    table, random = residents(persons), np.random.default_rng(2)
    home = random.choice(len(SITES), persons, p=list(SITES.values()))
    second = np.where(random.random(persons) < SHARED, (home + random.integers(1, 3, persons)) % 3, home)
    files = {name: folder / f"{name}.csv" for name in SITES}
    for site, path in enumerate(files.values()):
        table[(home == site) | (second == site)].to_csv(path, index=False)
    return files


def columns(**roles: str) -> str:
    """Lines of a release file, for columns by their roles."""
    tables = {name: {"role": role} | (QUASI | OTHERS)[name] for name, role in roles.items()}
    return "".join(f"columns.{name} = {as_toml(table)}\n" for name, table in tables.items())
