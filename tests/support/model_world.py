"""Generated patients for models, and fits of them: in the clear with the real reader, or through the real protocol."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.models import category, number
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.study import study_of
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.make import conclude_release, make_release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.models.rows import arrays_of
from fedanon.party.outputs.sides import sides_of
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from fedanon.party.tables.withdrawn import read_withdrawn
from fedanon.scenarios.fitting import joint_fit, sites_of, unprotected
from tests.support.report_world import ROSTER, SITES
from tests.support.world import World

COLUMNS = {
    "age": number(18, 110),
    "sex": category("F", "M"),
    "arm": category("A", "B", "C"),
    "creatinine": number(10, 2000, 10),
    "nodes": number(0, 200),
    "bmi": number(10, 80, 5),
    "systolic": number(0, 400, 1),
    "visits": number(0, 500),
    "start": number(0, 2000),
    "days": number(0, 2000, 30),
    "died": category("yes", "no"),
    "cause": category("alive", "cancer", "heart"),
}
EXACT = replace(unprotected(3), least_k=10)
USUAL = Protection(3)


def patients(size, seed=0):
    """Three sites with different ages, treatments and baselines."""
    random = np.random.default_rng(seed)
    site = random.choice(3, size, p=[0.55, 0.3, 0.15])
    rows = pd.DataFrame({"site": site, "age": random.normal(55 + 6 * site, 11).clip(18, 100).astype(int)})
    rows["sex"] = random.choice(["F", "M"], size)
    rows["arm"] = np.where(random.random(size) < 0.3 + 0.1 * site, "B", random.choice(["A", "C"], size))
    rows["creatinine"] = (90 * np.exp(random.normal(0, 0.4, size))).round(1)
    rows["nodes"], rows["bmi"] = random.geometric(0.3, size) - 1, random.normal(27, 4, size).round(2)
    risk = 0.03 * (rows.age - 60) + 0.3 * (rows.sex == "M") - 0.4 * (rows.arm == "B") + 0.4 * site
    risk += 0.6 * np.log(rows.creatinine / 90) + 0.01 * (rows.bmi - 27) ** 2
    rows["systolic"] = (130 + 10 * risk + random.normal(0, 12, size)).round(1)
    rows["start"] = random.integers(0, 200, size)
    dies, leaves = random.exponential(1500 * np.exp(-risk)), random.uniform(300, 1700, size)
    rows["days"] = rows.start + 1 + np.minimum(dies, leaves).astype(int) // 7 * 7
    rows["died"] = np.where(dies < leaves, "yes", "no")
    rows["cause"] = np.where(dies < leaves, random.choice(["cancer", "heart"], size), "alive")
    rows["visits"] = random.poisson(rows.days / 400 * np.exp(risk / 2))
    return rows.assign(id=[f"p{n:06}" for n in range(size)])


def model(kind, name=None, **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in ({"name": name or kind, "kind": kind} | keys).items()]
    return "\n".join(["[[model]]", *lines, ""])


def release_text(*models, more="", **columns):
    lines = [f'{json.dumps(name)} = {{ role = "statistic", {keys} }}' for name, keys in (COLUMNS | columns).items()]
    return "\n".join(['name = "study"', more, "[columns]", *lines, *models])


def release_of(*models, **keys):
    return release_from_toml(release_text(*models, **keys))


def write_sites(folder, rows):
    for number_of_site, name in enumerate(SITES):
        rows[rows.site == number_of_site].to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in SITES}


def read(release, rows):
    with tempfile.TemporaryDirectory() as folder:
        return [arrays_of(read_site(release, one).tables["model"]) for one in write_sites(Path(folder), rows).values()]


def course_of(release, rows, protection=USUAL):
    """`rows` are a frame, or as `read` gives them."""
    study, codes = study_of(release), read(release, rows) if isinstance(rows, pd.DataFrame) else rows
    return joint_fit(study, sites_of(study, codes, protection), protection)


def run(folder, release, rows, world=None, policies=None, withdrawn=None):
    """The files of a whole release, with the sites' books in `folder`. `withdrawn` is site a's list."""
    sources, world = write_sites(folder, rows), world or World(SITES)

    async def member(ctx):
        sides, own = {}, folder / ctx.me / "state"
        if ctx.me in sources:
            mapping = Mapping(withdrawn=str(withdrawn)) if withdrawn and ctx.me == "a" else Mapping()
            data, books = read_site(release, sources[ctx.me], mapping), (Ledger(own, "data"), Budget(own, "data", 0, 0))
            sides = sides_of(release, data, *books, read_withdrawn(mapping), (policies or {}).get(ctx.me))
        files = await make_release(ctx, release, ROSTER, sides, own)
        conclude_release(release, sides)
        return files

    return world.run(member)["a"]
