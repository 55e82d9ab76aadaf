"""Throw-away engines, on loopback only."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def postgres():
    """The URL of a new server that needs a password, which is put in the environment."""
    pytest.importorskip("psycopg", reason="the postgres extra is not installed")
    programs = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    if not programs:
        pytest.skip("no PostgreSQL server is installed")
    tools, password = Path(programs[0]).parent, secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder, "password").write_text(password)
        options = {"cwd": folder, "check": True, "capture_output": True}
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, Path(folder, "password")):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        init = ["-D", "db", "-U", "steward", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
        subprocess.run([tools / "initdb", *init, "--no-sync"], **options)
        settings = f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories='' -c fsync=off"
        subprocess.run([tools / "pg_ctl", "start", "-w", "-D", "db", "-l", "log", "-o", settings], **options)
        try:
            patch.setenv("PGPASSWORD", password)
            yield f"postgres://steward@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([tools / "pg_ctl", "stop", "-w", "-D", "db", "-m", "immediate"], **options)


@pytest.fixture(scope="session")
def spark():
    """fedanon starts the local session itself. This only ends it."""
    pyspark = pytest.importorskip("pyspark", reason="the spark extra is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java, which is not installed")
    yield
    if context := pyspark.SparkContext._active_spark_context:
        context.stop()


@pytest.fixture
def store(request, tmp_path):
    """`store(engine, table)` puts an Arrow table in an engine, and returns its SOURCE."""
    pytest.importorskip("ibis", reason="no database extra is installed")

    def put(engine, table):
        import pyarrow.parquet

        name = f"t{secrets.token_hex(4)}"
        path = tmp_path / name
        if engine == "spark":
            request.getfixturevalue("spark")
            pyarrow.parquet.write_table(table, path)
            return f"spark:{path}"
        if engine == "duckdb":
            with pytest.importorskip("duckdb").connect(path) as connection:
                connection.from_arrow(table).create(name)
            return f"duckdb:{path}#{name}"
        if engine == "sqlite":
            import sqlite3

            connection, mark, source = sqlite3.connect(path), "?", f"sqlite:{path}"
        else:
            source = request.getfixturevalue("postgres")
            import psycopg

            connection, mark = psycopg.connect(source), "%s"
        kinds = {"int64": "bigint", "double": "double precision", "string": "text", "date32[day]": "date"}
        kinds |= {"bool": "boolean", "timestamp[us, tz=America/New_York]": "timestamptz" if mark != "?" else "text"}
        columns = ", ".join('"{}" {}'.format(one.name.replace('"', '""'), kinds[str(one.type)]) for one in table.schema)
        connection.execute(f"CREATE TABLE {name} ({columns})")
        rows = [[str(v) if hasattr(v, "isoformat") else v for v in row.values()] for row in table.to_pylist()]
        connection.cursor().executemany(f"INSERT INTO {name} VALUES ({', '.join([mark] * table.num_columns)})", rows)
        connection.commit()
        connection.close()
        return f"{source}#{name}"

    return put
