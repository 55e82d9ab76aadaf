"""Generated hospitals of any size, whose patients are mostly distinct."""

from pathlib import Path

import numpy as np

from fedanon.scenarios.hospitals import PERSON, write_release, write_sites
from fedanon.scenarios.population import CONDITIONS, OLDEST, YEAR, generate_visits

SUBCODES = 50  # invented subdivisions of each ICD-10 category

_LARGE = f"""\
name = "large"
purpose = "Diagnosis codes by birth date, sex and ZIP code at invented hospitals"
{{person}}
[columns.birth_date]
role = "quasi"
type = "date"
min = "{YEAR - OLDEST - 1}-01-01"
max = "{YEAR - 1}-12-31"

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
{{view}}
"""


def write_large(
    folder: Path, patients: int, *, sites: int = 3, linked: bool = False, view: str = "k = 10", seed: int = 1
) -> tuple[Path, dict[str, Path]]:
    """Mostly distinct patients: birth dates, 30,000 ZIP codes and 1,100 diagnosis codes. `view` is that table's text.

    Unless `linked`, every patient has one row at one site, and the release has no [person].
    """
    rng = np.random.default_rng(seed)
    areas = np.sort(rng.choice(np.arange(10, 1000), 750, replace=False))
    endings = np.sort(rng.permuted(np.tile(np.arange(100), (len(areas), 1)), axis=1)[:, :40])
    zips = np.strings.zfill((areas[:, None] * 100 + endings).ravel().astype(str), 5).tolist()
    visits = generate_visits(patients, sites, len(zips), shared=0.2 * linked, repeats=0.1 * linked, seed=seed)
    diagnoses = [
        (f"{code}.{sub:02}", code, chapter, "*") for _, code, chapter, *_ in CONDITIONS for sub in range(SUBCODES)
    ]
    subcode = (rng.geometric(0.12, patients) - 1) % SUBCODES
    text = _LARGE.format(person=PERSON.replace('"birth_date", "sex"', "") * linked, view=view)
    release = write_release(Path(folder), text, zips, 4, diagnoses)
    names = [f"site{number:02}" for number in range(1, sites + 1)]
    codes = visits.condition * SUBCODES + subcode[visits.patient]
    return release, write_sites(release.parent, names, visits, zips, [line[0] for line in diagnoses], codes)
