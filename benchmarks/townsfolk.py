"""A generated region, made to be hard on match keys: households, twins, sons named after fathers, and common names.

For a million persons there are 200 postcodes in 100 towns, the largest with a third of everyone, and 10,000 streets
that share 4,000 names. About 1 in 100 has the commonest family name. Nobody's fields hold an error.
"""

import numpy as np
import pandas as pd

SIZES = {1: 0.29, 2: 0.34, 3: 0.15, 4: 0.14, 5: 0.06, 6: 0.02}  # of households
TWINS = 0.05  # of the children who follow another child in a household, the share who are its twin
ALIKE = 0.2  # of twins, the share whose names differ only at the end
JUNIORS = 0.05  # of eldest children who are sons
_ONSETS = [*"bcdfghjklmnprstvw", "br", "ch", "cl", "gr", "sh", "st", "th", ""]
_CODAS = [*"dklmnrst", "ng", "ll", "", "", "", ""]


def townsfolk(persons: int, seed: int) -> pd.DataFrame:
    """One row for each person, as text, with a column for each match field."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(list(SIZES), persons, p=list(SIZES.values()))
    home = np.repeat(np.arange(persons), sizes)[:persons]
    place = np.arange(persons) - np.searchsorted(home, home)  # two adults, and then children
    homes = int(home[-1]) + 1

    postcodes, streets = max(2, persons // 5000), max(20, persons // 100)
    street = rng.integers(streets, size=homes)[home]
    postcode = street % postcodes
    town = np.where(postcode < postcodes // 3, 0, 1 + postcode % 99)
    family = _zipf(rng, 60_000, 10, homes)[home]
    family = np.where((place == 1) & (rng.random(persons) < 0.3), _zipf(rng, 60_000, 10, persons), family)

    is_male = np.where(place == 1, False, rng.random(persons) < np.where(place == 0, 0.7, 0.5))
    given = _words(rng, 4000)[2 * _zipf(rng, 2000, 6, persons) + is_male]
    parent = rng.uniform(np.where(sizes[:homes] > 2, 28, 19), np.where(sizes[:homes] > 2, 55, 92))[home]
    age = np.where(place < 2, parent + rng.normal(0, 2, persons), rng.uniform(0, np.clip(parent - 20, 1, 24)))
    born = np.datetime64("2025-01-01") - (age * 365.25).astype("timedelta64[D]")
    number = rng.integers(10**8, 10**9, persons)

    twins = np.flatnonzero((place > 2) & (rng.random(persons) < TWINS))
    born[twins], number[twins] = born[twins - 1], number[twins - 1] + 1
    alike = twins[rng.random(len(twins)) < ALIKE]
    given[alike] = given[alike - 1] + "a"
    juniors = np.flatnonzero((place == 2) & is_male & np.roll(is_male, 2) & (rng.random(persons) < JUNIORS))
    given[juniors] = given[juniors - 2]
    fields = {
        "given": given,
        "family": _words(rng, 60_000)[family],
        "birth_date": born,
        "sex": np.where(is_male, "M", "F"),
        "postcode": 10_000 + postcode,
        "town": _words(rng, 100)[town],
        "street": _words(rng, 4000)[_zipf(rng, 4000, 50, streets)][street] + " street",
        "house": rng.geometric(1 / 40, homes)[home],
        "id_end": number,
    }
    return pd.DataFrame({name: np.asarray(values).astype(str) for name, values in fields.items()})


def _zipf(rng: np.random.Generator, names: int, offset: int, size: int) -> np.ndarray:
    weights = 1 / (np.arange(names) + offset)
    return rng.choice(names, size, p=weights / weights.sum())


def _words(rng: np.random.Generator, count: int) -> np.ndarray:
    """Words of two syllables."""
    words = np.full(count, "", object)
    for letters in (_ONSETS, list("aeiou"), _CODAS) * 2:
        words += rng.choice(np.array(letters, object), count)
    return words
