"""A study of new users on OMOP tables in Parquet, beside the same study as one hand-written DuckDB query.

python -m benchmarks.timelines --persons 1000000 --events 100000000
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

STUDY = """
name = "new-users"
person = { id = "person_id", scope = "site" }
index = { events = "drug", observed_before = 365 }
[events]
drug = { table = "drugs", codes.omop = [9000], descendants = true }
kidney = { table = "conditions", codes.omop = [21, 22, 23, 24, 25] }
stroke = { table = "conditions", codes.omop = [31, 32, 33] }
hba1c = { table = "measurements", codes.omop = [3], unit = "%" }
[columns]
age = { role = "quasi", type = "number", birth_date = "birth_date", age_on = "index", min = 0, max = 110 }
kidney = { role = "quasi", type = "flag", events = "kidney", window = [-365, -1] }
stroke = { role = "quasi", type = "flag", events = "stroke", window = [1, 1825] }
days = { role = "quasi", type = "number", until = "stroke", window = [1, 1825], min = 0, max = 1825 }
[columns.hba1c]
role = "quasi"
type = "number"
events = "hba1c"
take = "last"
window = [-180, 0]
min = 3
max = 20
step = 0.1
[view]
k = 10
"""
BY_HAND = """
WITH periods AS (
  SELECT person_id, observation_period_start_date AS start, least(observation_period_end_date, death_date) AS stop
  FROM 'observation_period.parquet' LEFT JOIN 'death.parquet' USING (person_id)),
cohort AS (
  SELECT person_id, min(drug_exposure_start_date) AS zero, any_value(start) AS start, any_value(stop) AS stop
  FROM 'drug_exposure.parquet' JOIN periods USING (person_id)
  WHERE drug_concept_id IN (SELECT descendant_concept_id FROM 'concept_ancestor.parquet' WHERE ancestor_concept_id = 9000)
    AND drug_exposure_start_date BETWEEN start AND stop
  GROUP BY 1 HAVING min(drug_exposure_start_date) - any_value(start) >= 365),
conditions AS (
  SELECT person_id,
    bool_or(condition_concept_id < 30 AND condition_start_date - zero BETWEEN -365 AND -1) AS kidney,
    min(condition_start_date - zero) FILTER (condition_concept_id > 30 AND condition_start_date - zero BETWEEN 1 AND 1825)
      AS stroke
  FROM 'condition_occurrence.parquet' JOIN cohort USING (person_id)
  WHERE condition_concept_id IN (21, 22, 23, 24, 25, 31, 32, 33) AND condition_start_date <= stop GROUP BY 1),
labs AS (
  SELECT person_id, arg_max(value_as_number, (measurement_date, value_as_number)) AS hba1c
  FROM 'measurement.parquet' JOIN cohort USING (person_id)
  WHERE measurement_concept_id = 3 AND unit_concept_id = 8554 AND measurement_date - zero BETWEEN -180 AND 0 GROUP BY 1)
SELECT person_id, date_sub('year', make_date(year_of_birth, month_of_birth, day_of_birth), zero) AS age,
  coalesce(kidney, false) AS kidney, stroke IS NOT NULL AS stroke, least(stroke, stop - zero, 1825) AS days,
  coalesce(round(10 * hba1c) - 30, 171) AS hba1c
FROM cohort JOIN 'person.parquet' USING (person_id) LEFT JOIN conditions USING (person_id) LEFT JOIN labs USING (person_id)
"""  # noqa: E501
FIGURES = ("Reduction, s", "Reduction, s of CPU", "Process, s", "Process, s of CPU", "Peak MB")
NAMES = ("age", "kidney", "stroke", "days", "hba1c")


def generate(folder: Path, persons: int, events: int) -> None:
    """Events are in no order. Of 2,000 concepts in each table, the nth is about 1/n as common as the first."""
    import duckdb

    def draw(salt: int, size: int | str) -> str:
        return f"(hash(range * 16 + {salt}) % {size})::INT"

    def of_events(stem: str, day: str, salt: int) -> str:
        concept = f"floor(pow(2000, {draw(salt, 10**6)} / 1e6))::INT"
        return f"{draw(salt + 1, persons)}::BIGINT AS person_id, {concept} AS {stem}_concept_id, DATE '2010-01-01' + {draw(salt + 2, 5400)} AS {day}"  # noqa: E501

    born = (
        f"1930 + {draw(0, 60)} AS year_of_birth, 1 + {draw(1, 12)} AS month_of_birth, 1 + {draw(2, 28)} AS day_of_birth"
    )
    period = f"DATE '2010-01-01' + {draw(3, 1500)} AS observation_period_start_date, "
    period += f"DATE '2024-12-31' - {draw(4, 1500)} AS observation_period_end_date"
    labs = f"(40 + {draw(13, 100)}) / 10 AS value_as_number, 8554 AS unit_concept_id, 0 AS operator_concept_id"
    tables = {
        "person": (f"range AS person_id, {born}", persons),
        "observation_period": (f"range AS person_id, {period}", persons),
        "death": (f"range * 10 AS person_id, DATE '2015-01-01' + {draw(5, 3600)} AS death_date", persons // 10),
        "concept_ancestor": ("9000 AS ancestor_concept_id, 100 + range AS descendant_concept_id", 20),
        "drug_exposure": (of_events("drug", "drug_exposure_start_date", 4), events * 3 // 10),
        "condition_occurrence": (of_events("condition", "condition_start_date", 7), events * 3 // 10),
        "measurement": (f"{of_events('measurement', 'measurement_date', 10)}, {labs}", events * 4 // 10),
    }
    for name, (fields, rows) in tables.items():
        duckdb.sql(f"SELECT {fields} FROM range({rows})").write_parquet(str(folder / f"{name}.parquet"))


def reduce(way: str) -> None:
    """In the folder of the tables. Prints the clocks of the reduction alone, and sums that both ways must agree on."""
    clocks = []

    def clocked(work: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            wall, cpu = time.perf_counter(), time.process_time()
            result = work(*arguments)
            clocks.extend([time.perf_counter() - wall, time.process_time() - cpu])
            return result

        return run

    if way == "hand":
        import duckdb

        rows = clocked(lambda: duckdb.sql(BY_HAND).fetchnumpy())()
    else:
        import ibis.backends.duckdb  # noqa: F401

        from fedanon.core.release.load import release_from_toml
        from fedanon.party.tables.read import read_site
        from fedanon.party.tables.timelines import read

        read.read_events = clocked(read.read_events)
        rows = read_site(release_from_toml(STUDY), ".").tables["view"].codes
    print(json.dumps([clocks, [len(rows["age"]), *(int(rows[name].sum()) for name in NAMES)]]))


def timed(way: str, folder: Path) -> tuple[list[float], list[int]]:
    """The FIGURES of a new process, and its sums."""
    command, started = [sys.executable, "-P", __file__, "--way", way], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        (clocks, sums), usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    return [*clocks, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024], sums


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--persons", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the tables, which are made only if it is new")
    parser.add_argument("--way", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.way:
        reduce(options.way)
        return
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        folder = options.keep or Path(scratch, "cdm")
        if not folder.exists():
            folder.mkdir()
            generate(folder, options.persons, options.events)
        turns = [[timed(way, folder) for way in ("hand", "fedanon")] for _ in range(options.repeat)]
    assert all(hand[1] == own[1] for hand, own in turns), turns
    print(f"{turns[0][0][1][0]:,} persons are in the cohort, with the same sums both ways.")
    for at, name in enumerate(FIGURES):
        hand, own = (median(turn[way][0][at] for turn in turns) for way in range(2))
        ratio = median(turn[1][0][at] / turn[0][0][at] for turn in turns)
        print(f"{name}: {hand:.1f} by hand, {own:.1f} by fedanon, {ratio:.2f} times")


if __name__ == "__main__":
    main()
