import contextlib
import sqlite3
from datetime import date
from unittest import mock

import pyarrow as pa
import pytest

from fedanon.core.errors import DataError
from fedanon.core.spec.release import Person
from fedanon.party.sources import servers, spark
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process
from tests.support.engines import connect_to
from tests.support.releases import PERSON, SAMPLE_COLUMNS, column, release_of
from tests.support.samples import LABELS, labels

# One process holds the session and the server, so these tests stay together under pytest-xdist's loadgroup.
pytestmark = pytest.mark.xdist_group("engines")
every_engine = pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres", "mysql", "spark"])
AGE = 'type = "number"; min = 0; max = 90'
PATIENTS = pa.table(
    {
        "Age": ["39", "> 89", None, "95", "0", ""],
        "zip": [2139, 10001, 2139, None, 10001, None],
        "cost": [1234.5, 0.25, 12000.0, None, 7.1, float("nan")],
        "first seen": [date(2015, 3, 4), date(2016, 12, 31), date(2015, 1, 13), None, date(2015, 2, 1), None],
        "doctor": ["Müller", "NA", "Ward, East", "None", "1", None],
        "note": list("abcdef"),
    }
)
VISITS = pa.table(
    {
        "id": ["Ä1", "Ä1", " ä1", "b", "b", "b", "b", "c", "c"],
        "o": [10, 11, 9, 5, 5, 5, None, None, None],
        "x": [1, 2, 3, 40, 4, 41, 5, 7, 6],
        "ward": ["ICU", "icu", "Day's", "ICU", None, "ICU", "ICU", "ICU", "ICU"],
    }
)


@every_engine
def test_a_table_reads_like_its_export(store, engine):
    release, source = release_of(SAMPLE_COLUMNS), store(engine, pa.concat_tables([PATIENTS] * 3))
    assert sorted(labels(release, read_site(release, source).view)) == sorted(LABELS * 3)
    fetched = extract(source, ["age", "zip"], Mapping())
    assert (list(fetched.columns), fetched.counts.tolist()) == (["age", "zip"], [3] * 6)


@every_engine
def test_the_engine_keeps_a_row_per_person(store, engine):
    source = store(engine, VISITS)
    for keep, mapping, kept in [
        ("first", Mapping(), ["4", "6", "3"]),
        ("last", Mapping(), ["41", "7", "2"]),
        ("first", Mapping(where_not={"Ward": ["day's", ""]}), ["40", "6", "1"]),
    ]:
        release = release_of(f'{PERSON}order_by = "o"\nkeep = "{keep}"\n{column(AGE)}')
        table = read_site(release, source, mapping).view
        assert (table.ids.tolist(), [label for (label,) in labels(release, table)]) == (["b", "c", "ä1"], kept)
    fetched = extract(source, ["id", "o", "x"], Mapping(), Person(id="id", scope="site", order_by="o"))
    assert "11" not in fetched.columns["o"].texts.to_pylist()


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres", "mysql"])
def test_names_never_become_sql(store, engine):
    name = 'x"; DROP TABLE t; --'
    release = release_of(column(AGE, f"'{name}'"))
    assert labels(release, read_site(release, store(engine, pa.table({name: [39]}))).view) == [("39",)]
    with pytest.raises(DataError, match="there is no column"):
        read_site(release, store(engine, VISITS))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres", "mysql"])
def test_faults_in_a_database(store, engine):
    source, ordered = store(engine, VISITS), release_of(f'{PERSON}order_by = "o"\n{column(AGE)}')
    with pytest.raises(DataError, match="order_by"):
        read_site(release_of(PERSON + column(AGE)), source)
    with pytest.raises(DataError, match="there is no table"):
        read_site(ordered, source + "x")
    with pytest.raises(DataError, match=r'\(1 row\), x: "40" is outside'):
        read_site(release_of(column(AGE.replace("90", "9"))), source)
    with pytest.raises(DataError, match="is blank"):
        read_site(ordered, store(engine, VISITS.set_column(0, "id", pa.array([None] * 9, pa.string()))))
    assert len(read_site(ordered, store(engine, VISITS.slice(0, 0)), Mapping(allow_empty=True)).view) == 0
    data = read_site(ordered, source, Mapping(where={"ward": ["none such"]}, where_not={"x": ["41"]}, allow_empty=True))
    assert len(data.view) == 0 and ['no row has "none such"' in notice for notice in data.notices] == [True]


def test_sqlite_cells_of_any_type(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "s.db")) as connection, connection:
        connection.execute("CREATE TABLE visits (id, o INTEGER, x INTEGER)")
        connection.execute("INSERT INTO visits VALUES (1, 2, '> 89'), ('1', '', 5), (1, 1, 6), ('b', 1, 7.0)")
    release = release_of(PERSON + 'order_by = "o"\nkeep = "last"\n' + column(AGE + '; aliases = { "> 89" = 90 }'))
    assert labels(release, read_site(release, tmp_path / "s.db").view) == [("90",), ("7",)]
    with pytest.raises(DataError, match="no such file"):
        read_site(release, f"sqlite:{tmp_path}/absent.db")
    assert not (tmp_path / "absent.db").exists()


def test_a_table_with_a_dot_in_its_name(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "s.db")) as connection, connection:
        connection.execute('CREATE TABLE "stays.csv" AS SELECT 39 AS x')
    assert read_site(release_of(column(AGE)), f"{tmp_path}/s.db#stays.csv").view.codes["x"].tolist() == [39]


def test_the_password_comes_from_the_environment(store, postgres, monkeypatch):
    release, source = release_of(column(AGE)), store("postgres", VISITS)
    assert len(read_site(release, source.replace("#", "#public.")).view) == 9
    for written in (source.replace("steward", "steward:hunter2"), source.replace("#", "?password=hunter2#")):
        with pytest.raises(DataError, match="PGPASSWORD") as caught:
            read_site(release, written)
        assert "hunter2" not in str(caught.value)
    monkeypatch.setenv("PGPASSWORD", "wrong")
    with pytest.raises(DataError, match="password authentication failed"):
        read_site(release, source)


def test_local_spark_listens_on_loopback_only(store):
    import psutil

    read_site(release_of(column(AGE)), store("spark", VISITS))
    from pyspark.sql import SparkSession

    session = SparkSession.builder.getOrCreate()
    session.range(3).withColumnRenamed("id", "x").createOrReplaceTempView("three")
    assert len(read_site(release_of(column(AGE)), "spark:#three").view) == 3
    java = [child for child in psutil.Process().children(recursive=True) if child.name() == "java"]
    hosts = {one.laddr.ip for child in java for one in child.net_connections() if one.status == "LISTEN"}
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert session.sparkContext.uiWebUrl is None


def checked(tmp_path, keys, source):
    """What `check` says of one column."""
    (tmp_path / "r.toml").write_text(f'name = "t"\n{column(keys)}[view]\nk = 2')
    done = in_process("check", tmp_path / "r.toml", source, "--no-preview")
    return " ".join((done.stdout + done.stderr).split())


def test_postgresql_under_another_date_style(store, tmp_path, monkeypatch):
    source = store("postgres", pa.table({"x": [date(2015, 3, 4)]}))
    monkeypatch.setenv("PGDATESTYLE", "SQL, DMY")
    assert "x 2015-03-04 to" in checked(tmp_path, 'type = "date"; min = 2015-01-01; max = 2015-12-31', source)


def test_mysql_keeps_spellings_apart_and_takes_its_password_from_the_environment(store, mysql, monkeypatch):
    source = store("mysql", pa.table({"x": ["Müller", "muller", "a\\'b"]}))
    with contextlib.closing(connect_to(mysql)) as connection:
        connection.cursor().execute("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'")
    found = extract(source, ["x"], Mapping(where={"x": ["Müller", "a\\'b"]}))
    assert sorted(found.columns["x"].texts.to_pylist()) == ["Müller", "a\\'b"]
    monkeypatch.setenv("MYSQL_PWD", "wrong")
    with pytest.raises(DataError, match="Access denied"):
        extract(source, ["x"], Mapping())


@pytest.mark.parametrize("source", ["mysql://u:hunter2@h/d", "mssql://u@h/d?PWD=hunter2", "oracle://u:hunter2@h/d"])
def test_no_source_holds_a_password(source):
    with pytest.raises(DataError, match=r"holds a password. Remove it, and set \w+\.$"):
        extract(source, ["x"], Mapping())


@pytest.mark.parametrize(("engine", "driver"), [("mssql", "pyodbc"), ("oracle", "oracledb")])
def test_what_the_driver_of_a_server_that_cannot_run_here_is_given(monkeypatch, engine, driver):
    monkeypatch.setattr(pytest.importorskip(driver, exc_type=ImportError), "connect", connect := mock.MagicMock())
    monkeypatch.setenv(servers.PASSWORDS[engine], "hunter2")
    assert servers.connect(engine, "steward@127.0.0.1:1234/site").name == engine
    assert all(word in repr(connect.call_args) for word in ("steward", "hunter2", "127.0.0.1", "1234", "site"))


def test_spark_reads_a_table_as_it_is_today_and_no_delta_folder_as_parquet(store, tmp_path):
    import pyarrow.parquet
    from pyspark.sql import SparkSession

    (folder := tmp_path / "stays").mkdir()
    pyarrow.parquet.write_table(pa.table({"x": [1]}), folder / "a.parquet")
    extract(store("spark", VISITS), [], Mapping())
    SparkSession.builder.getOrCreate().read.parquet(str(folder)).createOrReplaceTempView("stays")
    assert extract("spark:#stays", ["x"], Mapping()).rows() == 1
    pyarrow.parquet.write_table(pa.table({"x": [2]}), folder / "b.parquet")
    assert extract("spark:#stays", ["x"], Mapping()).rows() == 2
    (folder / "_delta_log").mkdir()
    assert "is a Delta table" in checked(tmp_path, AGE, f"spark:{folder}")


def test_spark_uses_hives_catalog_where_the_site_has_one(tmp_path, monkeypatch):
    key = "spark.sql.catalogImplementation"
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert key not in spark.settings_of(Mapping())
    assert spark.settings_of(Mapping(spark={"hive.metastore.uris": "thrift://127.0.0.1:9083"}))[key] == "hive"
    (tmp_path / "hive-site.xml").touch()
    assert spark.settings_of(Mapping())[key] == "hive"
