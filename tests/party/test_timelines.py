"""The reduction of events, against an oracle that walks the days, in every layout and engine."""

import importlib
import math
import random
from contextlib import closing
from decimal import Decimal

import pytest

from fedanon.core.release.load import release_from_toml
from fedanon.party.sources import servers
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping
from fedanon.scenarios import histories
from tests.support.engines import connect_to
from tests.support.timelines import DAY_0, expected, histories_of, put_all, rows_by_id, study_text

ibis = pytest.importorskip("ibis", reason="no database extra is installed")
pytestmark = pytest.mark.xdist_group("engines")

SETS = {"kidney": "kidney_disease"}
KEYS = {
    "flag": 'type = "flag", events = "{}"',
    "count": 'type = "number", events = "{}", take = "count", min = 0, max = 99',
    "until": 'type = "number", until = "{}", min = 0, max = 99',
    "since": 'type = "number", since = "{}", min = 0, max = 99',
    "date": 'type = "date", events = "{}", take = "first", min = 2019-01-01, max = 2021-01-01',
}
VALUE = 'type = "number", events = "{}", min = 0, max = 12, step = 0.5, top_coded = true, outside = "missing", take = '
KEYS |= {take: f'{VALUE}"{take}"' for take in ("first", "last", "min", "max", "mean")}


def some_patient(rng):
    """A few weeks, so that events often fall on one day, on a window's end, in a gap or after death."""
    starts = [rng.randint(-12, 14) for _ in range(rng.choice([0, 1, 1, 2, 3, 4]))]
    periods = [(start, start + rng.randint(0, 16)) for start in starts]
    events = [
        (rng.choice(["metformin", "glipizide", "kidney", "stroke", "cold"]), rng.randint(-12, 24), None, "", "")
        for _ in range(rng.randint(0, 14))
    ]
    for _ in range(rng.randint(0, 7)):
        unit, sign = (
            rng.choice([*["%"] * 7, "mmol/mol", "mmol/mol", "mg"]),
            rng.choice([*[""] * 14, ">", ">=", "<", "<="]),
        )
        value = rng.choice([None, -1, 0.5, 0.3, 6.1, 6.5, 6.9, 7.5, 11.9, 12, 53])
        events.append(("hba1c", rng.randint(-6, 10), value, unit, sign))
    events += rng.sample(events, min(len(events), 2))
    return {
        "periods": periods + periods[: rng.randint(0, 1)],
        "deaths": [rng.randint(0, 25)] * (rng.random() < 0.3),
        "events": events,
    }


def some_columns(rng):
    def window(low=-9, high=9):
        first, last = sorted([rng.randint(low, high), rng.randint(low, high)])
        return (
            -math.inf if low < 0 and rng.random() < 0.25 else first,
            math.inf if high > 0 and rng.random() < 0.25 else last,
        )

    after = window(0, 12)
    columns = [("flag", "stroke", *after), ("until", "stroke", *after), ("until", "death", *window(0, 12))]
    columns += [("flag", "kidney", *window()), ("flag", "death", *window()), ("flag", "hba1c", *window())]
    columns += [("count", "kidney", *window()), ("since", "kidney", *window(-9, 0)), ("date", "stroke", *window())]
    return columns + [(take, "hba1c", *window()) for take in ("first", "last", "min", "max", "mean")]


def label(column, value):
    if value is None or isinstance(value, bool):
        return {None: "?", False: "no", True: "yes"}[value]
    if column.settings.type == "date":
        return str(value)
    number = Decimal(value.numerator) / value.denominator
    return column.domain.label(min(column.domain.bin(number), column.domain.size - 1))


def case(seed, patients=400, kept=slice(None)):
    """The patients, a release's text, and the rows that the oracle gives."""
    rng = random.Random(seed)
    everyone, columns = [some_patient(rng) for _ in range(patients)], some_columns(rng)[kept]
    for patient in everyone if seed % 2 else ():  # a site without gaps gets a shorter query
        patient["periods"] = patient["periods"][:1]
    index, before = [["metformin"], ["metformin", "kidney"], 3][seed % 3], rng.choice([0, 1, 3])
    origin = f"date = {DAY_0.replace(day=4)}" if index == 3 else f"events = {[SETS.get(one, one) for one in index]}"
    declared = {
        f"c{at}": f"{KEYS[how].format(SETS.get(name, name))}, window = [{first}, {last}]"
        for at, (how, name, first, last) in enumerate(columns)
    }
    text = study_text(declared, f"{origin}\nobserved_before = {before}")
    release, rows = release_from_toml(text), {}
    for number, patient in enumerate(everyone, 1):
        if (values := expected(patient, columns, index, before)) is not None:
            rows[str(number)] = {
                name: label(release.columns[name], one) for name, one in zip(declared, values, strict=True)
            }
    assert len(rows) > patients / 8
    return histories_of(everyone), text, rows


@pytest.mark.parametrize("seed", range(4))
def test_every_construct_agrees_with_the_oracle(tmp_path, seed):
    patients, text, rows = case(seed)
    assert rows_by_id(text, histories.write_site(tmp_path / "site", ["plain", "omop"][seed // 2 % 2], patients)) == rows


@pytest.mark.parametrize(
    ("engine", "layout", "seed"),
    [
        ("parquet", "omop", 6),
        ("duckdb", "plain", 7),
        ("sqlite", "omop", 8),
        ("postgres", "omop", 10),
        ("mysql", "plain", 12),
        ("spark", "plain", 13),
    ],
)
def test_every_engine_does(request, tmp_path, engine, layout, seed, monkeypatch):
    # Spark is slow to plan, so it gets one column of each kind of query.
    patients, text, rows = case(seed, kept=slice(1, None, 3) if engine == "spark" else slice(None))
    schema, table = put_all(request, engine, getattr(histories, f"as_{layout}")(patients), tmp_path)
    omop = f'source = "{schema}"\nlayout = "omop"\ncolumns.patient_id = "person_id"'
    (site := tmp_path / "site.toml").write_text(histories.plain_mapping(table) if layout == "plain" else omop)
    monkeypatch.delattr("fedanon.party.tables.timelines.frames.Engine._moved")  # so it all ran in that engine
    assert rows_by_id(text, site) == rows


def fetches(monkeypatch, backend):
    """Each expression that is run on this kind of backend, with the rows that it gave."""
    runs, original = [], backend.to_pyarrow

    def noting(self, expression, **options):
        runs.append((expression, result := original(self, expression, **options)))
        return result

    monkeypatch.setattr(backend, "to_pyarrow", noting)
    return runs


def test_from_postgresql_the_node_receives_a_row_for_each_person_and_no_cell_fails(request, tmp_path, monkeypatch):
    patients = histories.generate_histories(300, seed=2)
    text = histories.STUDY + '[statistics]\nepsilon = 1\nsites_per_person = 3\n[[statistics.query]]\nname = "n"\n'
    text += 'kind = "mean"\ncolumn = "hba1c"\nby = ["stroke"]'
    schema, table = put_all(request, "postgres", histories.as_plain(patients), tmp_path)
    (site := tmp_path / "site.toml").write_text(histories.plain_mapping(table))
    runs = fetches(monkeypatch, importlib.import_module("ibis.backends.postgres").Backend)
    before = rows_by_id(text, site, output="statistics")
    *others, of_the_index, of_persons = sorted(len(rows) for _, rows in runs)
    assert len(before) <= of_the_index < of_persons == 300 and sum(others) < 20 and len(patients.events) > 1200
    one, name = next(iter(before)), schema.partition("#")[2]
    with closing(connect_to(schema.partition("#")[0])) as connection:
        for day, value in [("infinity", 1), ("-infinity", "NaN"), ("5874897-12-31", "1e308"), ("2020-01-01", "5e-324")]:
            own = [one, day, "hba1c", "'; --", value, "mmol/mol"]
            connection.execute(f"INSERT INTO {name}.measurements VALUES (%s, %s, %s, %s, %s, %s)", own)
        connection.commit()
    after = rows_by_id(text, site, output="statistics")
    assert after == before | {one: before[one] | {"hba1c": "?"}}


@pytest.mark.parametrize("engine", ["mssql", "oracle"])
def test_every_query_compiles_for_the_engines_that_cannot_run_here(request, tmp_path, monkeypatch, engine):
    """DuckDB stands in for the server, and what it is asked is compiled for that too."""
    import sqlglot

    pytest.importorskip({"mssql": "pyodbc", "oracle": "oracledb"}[engine], exc_type=ImportError)
    patients, text, rows = case(14)
    path = put_all(request, "duckdb", histories.as_omop(patients), tmp_path)[0].removeprefix("duckdb:")
    monkeypatch.setattr(servers, "connect", lambda *_: ibis.duckdb.connect(path, read_only=True))
    runs, source = (
        fetches(monkeypatch, importlib.import_module("ibis.backends.duckdb").Backend),
        f"{engine}://steward@127.0.0.1/site",
    )
    mapping = Mapping(layout="omop", columns={"patient_id": "person_id"})
    assert rows_by_id(text, source, mapping) == rows
    extract(f"{source}#death", None, Mapping(where_not={"person_id": ["1"]}))
    dialect = {"mssql": "tsql"}.get(engine, engine)
    for expression, _ in runs:
        query = sqlglot.parse_one(ibis.to_sql(expression, dialect=engine), read=dialect)
        selected = [one.unalias() for select in query.find_all(sqlglot.exp.Select) for one in select.expressions]
        assert not query.find(sqlglot.exp.Filter, sqlglot.exp.Boolean)
        assert not any(isinstance(one, sqlglot.exp.Predicate | sqlglot.exp.Connector) for one in selected)
    assert len(runs) > 15
