"""Connect to a site's own database or Spark, for reading only. Passwords come from the environment."""

import contextlib
import hashlib
import importlib.util
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.text import excerpt
from fedanon.party.sources.mapping import ENGINES, Address, Mapping, find_columns

_DRIVERS = {"sqlite": "regex", "duckdb": "duckdb", "postgres": "psycopg", "spark": "pyspark"}
_LOCAL_SPARK = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": "4",
}
_QUIET_SPARK = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}


def engine_of(address: Address) -> str:
    """The engine that reads this address. Refuses one that is unknown or not installed, and a password in it."""
    if address.scheme not in ENGINES:
        raise DataError(
            f"{address.scheme}:// is not a kind of source. Give a file, or start with sqlite:, duckdb:, "
            "postgres:// or spark:"
        )
    engine = ENGINES[address.scheme]
    if engine == "postgres":
        # Whatever stands in a source also appears in process lists and logs.
        user, query = address.place.rpartition("@")[0], parse_qs(address.place.partition("?")[2])
        if ":" in user or any("password" in key for key in query):
            raise DataError("The source holds a password. Remove it, and set PGPASSWORD or use ~/.pgpass.")
    if not all(map(importlib.util.find_spec, ("ibis", _DRIVERS[engine]))):
        raise DataError(f"Reading from {engine} needs an extra. Install fedanon with it, as fedanon[{engine}].")
    return engine


@contextlib.contextmanager
def open_table(engine: str, name: str, address: Address, mapping: Mapping) -> Iterator[Any]:
    """The table as an Ibis expression."""
    if engine == "spark":
        yield _spark_table(name, address, mapping)
        return
    backend = _connect(engine, name, address.place)
    before = _written(address.place) if engine == "sqlite" and _is_sealed(address.place) else None
    try:
        yield _table(backend, name, address.part or mapping.table)
        if before is not None and _written(address.place) != before:
            raise DataError(f"{name}: was written to while it was read. Try again, or read a copy.")
    finally:
        backend.disconnect()


def _connect(engine: str, name: str, place: str) -> Any:
    import ibis

    if engine == "postgres":
        import psycopg

        url = f"postgresql://{place}"
        patient = "connect_timeout" in urlsplit(url).query or "PGCONNECT_TIMEOUT" in os.environ
        connection = psycopg.connect(url, autocommit=True, connect_timeout=None if patient else 15)
        connection.execute("SET default_transaction_read_only = on")
        return ibis.postgres.from_connection(connection)
    if not Path(place).is_file():
        raise DataError(f"{name}: there is no such file. Check the path.")
    if engine == "duckdb":
        return ibis.duckdb.connect(place, read_only=True)
    options = "mode=ro"
    if _is_sealed(place):
        if _written(place)[1]:
            raise DataError(
                f"{name}: has changes in its -wal file, which SQLite cannot read in a read-only folder. "
                "Run PRAGMA wal_checkpoint(TRUNCATE) on it, or copy both files to a folder that can be written."
            )
        options += "&immutable=1"
    return ibis.sqlite.from_connection(sqlite3.connect(f"{Path(place).resolve().as_uri()}?{options}", uri=True))


def _is_sealed(place: str) -> bool:
    """Whether a SQLite file is in WAL mode, and the -shm file that its readers need is absent and cannot be made."""
    path = Path(place).resolve()
    with path.open("rb") as file:
        in_wal_mode = file.read(20)[18:] == b"\2\2"
    return in_wal_mode and not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-shm")


def _written(place: str) -> tuple[int, int]:
    """When a SQLite file last changed, and how many bytes wait in its log."""
    path = Path(place).resolve()
    log = Path(f"{path}-wal")
    return path.stat().st_mtime_ns, log.stat().st_size if log.exists() else 0


def _tables(backend: Any, database: Any = None) -> list[str]:
    tables = list(backend.list_tables(database=database))
    if backend.name == "postgres":  # whose information schema leaves out materialized views
        schema = database[-1] if isinstance(database, tuple) else database
        query = "SELECT matviewname FROM pg_matviews WHERE schemaname = coalesce(%s, current_schema())"
        tables += [name for (name,) in backend.con.execute(query, [schema]) if name not in tables]
    return tables


def _table(backend: Any, name: str, wanted: str | None) -> Any:
    *within, table = (wanted or "").split(".")
    if within and wanted in _tables(backend):  # the dot is part of its name
        return backend.table(wanted)
    database = tuple(within) if len(within) > 1 else next(iter(within), None)
    tables = _tables(backend, database)
    if not wanted and len(tables) == 1:
        return backend.table(tables[0])
    if table in (found := find_columns(name, tables, [table] if wanted else [])):
        return backend.table(tables[found[table]], database=database)
    cause = f"there is no table {quoted(wanted)}" if wanted else "add #TABLE to the source, or set `table`"
    raise DataError(f"{name}: {cause}. {suggestion(table, tables) if tables else 'No table can be seen there.'}")


def _spark_table(name: str, address: Address, mapping: Mapping) -> Any:
    import ibis
    from pyspark.sql import SparkSession

    cluster = {"spark.master", "spark.remote"} & mapping.spark.keys()
    local = not cluster or mapping.spark.get("spark.master", "").startswith("local")
    builder = SparkSession.builder.appName("fedanon")
    for key, value in (_QUIET_SPARK | (_LOCAL_SPARK if local else {}) | mapping.spark).items():
        builder = builder.config(key, value)
    if local:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    # The session lasts as long as the node, since starting one takes longer than most queries.
    session = builder.getOrCreate()
    backend = ibis.pyspark.connect(session)
    if not address.place:
        return _with_zones(session, backend, _table(backend, name, address.part or mapping.table))
    if address.part:
        raise DataError(f"{name}: give either a Parquet path or #{excerpt(address.part)}, not both.")
    view = "fedanon_" + hashlib.sha256(address.place.encode()).hexdigest()[:16]
    session.read.parquet(address.place).createOrReplaceTempView(view)
    return _with_zones(session, backend, backend.table(view))


def _with_zones(session: Any, backend: Any, table: Any) -> Any:
    """Ibis gives Spark's instants the type of its times without a zone. It runs the session in UTC, so they get a Z."""
    instants = [name for name, kind in session.sql(backend.compile(table)).dtypes if kind == "timestamp"]
    return table.mutate([table[name].cast("string").concat("Z").name(name) for name in instants]) if instants else table
