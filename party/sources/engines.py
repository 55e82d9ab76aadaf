"""Connect to a site's own database or Spark, for reading only."""

import contextlib
import importlib.util
import os
import sqlite3
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.text import excerpt
from fedanon.party.sources import servers, spark
from fedanon.party.sources.mapping import ENGINES, Address, Mapping, find_columns

_DRIVERS = {"sqlite": "regex", "duckdb": "duckdb", "spark": "pyspark"}
_DRIVERS |= {"postgres": "psycopg", "mysql": "pymysql", "mssql": "pyodbc", "oracle": "oracledb"}


def database_at(source: str) -> Address | None:
    """The source with its engine's name as its scheme, or None for a file that is no database.

    Refuses an engine that is unknown or not installed, and a password, before any message can quote it.
    """
    address = Address.of(source)
    scheme = address.scheme or _engine_of(Path(address.place))
    if not scheme:
        return None
    if scheme not in ENGINES:
        raise DataError(
            f"{scheme}:// is not a kind of source. Give a file, or start with sqlite:, duckdb:, spark:, postgres://, "
            "mysql://, mssql:// or oracle://"
        )
    engine = ENGINES[scheme]
    if engine in servers.PASSWORDS:
        servers.refuse_password(engine, address.place)
    require_extra(engine, f"Reading from {engine}")
    return Address(engine, address.place, address.part)


def require_extra(engine: str, purpose: str) -> None:
    if not all(map(importlib.util.find_spec, ("ibis", _DRIVERS[engine]))):
        raise DataError(f"{purpose} needs an extra. Install fedanon with it, as fedanon[{engine}].")


def name_of(address: Address) -> str:
    """The source as it is written."""
    start = address.scheme and f"{address.scheme}:{'//' * (address.scheme in servers.PASSWORDS)}"
    return f"{start}{address.place}{'#' + address.part if address.part else ''}"


def _engine_of(path: Path) -> str | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        start = file.read(16)
    return "sqlite" if start == b"SQLite format 3\0" else "duckdb" if start[8:12] == b"DUCK" and 0 in start else None


@contextlib.contextmanager
def failing_as(name: str) -> Iterator[None]:
    """Turns an engine's error into one about this source."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except Exception as error:  # each driver has its own classes
        cause = excerpt(" ".join(str(error).split()), 300) or type(error).__name__
        raise DataError(f"{name}: cannot be read ({cause}). Check the source and the credentials.") from None


@contextlib.contextmanager
def connected(address: Address, mapping: Mapping) -> Iterator[Any]:
    """The Ibis backend of what `database_at` gave."""
    name, place = name_of(address), address.place
    with failing_as(name):
        if address.scheme == "spark":
            yield spark.connect(mapping)
            return
        with contextlib.ExitStack() as stack:
            backend = _connect(address.scheme, name, place)
            stack.callback(backend.disconnect)
            before = _written(place) if address.scheme == "sqlite" and _is_sealed(place) else None
            yield backend
            if before is not None and _written(place) != before:
                raise DataError(f"{name}: was written to while it was read. Try again, or read a copy.")


def table_at(backend: Any, address: Address, mapping: Mapping) -> Any:
    """The table as an Ibis expression."""
    name = name_of(address)
    if address.scheme != "spark" or not address.place:
        return _table(backend, name, address.part or mapping.table)
    if address.part:
        raise DataError(f"{name}: give either a Parquet path or #{excerpt(address.part)}, not both.")
    return spark.parquet(backend, name, address.place)


def _connect(engine: str, name: str, place: str) -> Any:
    import ibis

    if engine in servers.PASSWORDS:
        return servers.connect(engine, place)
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


def tables_in(backend: Any, within: str | None = None) -> list[str]:
    """The names of the tables and views in a schema, such as `cdm` or `catalog.cdm`."""
    parts = within.split(".") if within else []
    tables = list(backend.list_tables(database=_database(parts)))
    if backend.name == "postgres":  # whose information schema leaves out materialized views
        query = "SELECT matviewname FROM pg_matviews WHERE schemaname = coalesce(%s, current_schema())"
        tables += [name for (name,) in backend.con.execute(query, [parts[-1] if parts else None]) if name not in tables]
    return tables


def _database(parts: list[str]) -> Any:
    return tuple(parts) if len(parts) > 1 else next(iter(parts), None)


def _table(backend: Any, name: str, wanted: str | None) -> Any:
    *within, table = (wanted or "").split(".")
    if within and wanted in tables_in(backend):  # the dot is part of its name
        within, table = [], str(wanted)
    tables = tables_in(backend, ".".join(within))
    if not wanted and len(tables) == 1:
        table = tables[0]
    if table not in (found := find_columns(name, tables, [table] if table else [])):
        cause = f"there is no table {quoted(wanted)}" if wanted else "add #TABLE to the source, or set `table`"
        raise DataError(f"{name}: {cause}. {suggestion(table, tables) if tables else 'No table can be seen there.'}")
    if backend.name == "pyspark":
        spark.refresh(backend, [*within, tables[found[table]]])
    return backend.table(tables[found[table]], database=_database(within))
