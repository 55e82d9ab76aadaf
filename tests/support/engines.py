"""Throw-away engines, on loopback only."""

import os
import pwd
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def connect_to(source):
    """A connection that can write. MariaDB takes double quotes for names, as the others do."""
    if source.startswith("postgres"):
        import psycopg

        return psycopg.connect(source)
    import pymysql

    login = {"user": "steward", "password": os.environ["MYSQL_PWD"], "database": "site", "sql_mode": "ANSI_QUOTES"}
    return pymysql.connect(host="127.0.0.1", port=urlsplit(source).port, **login)


def fill(connection, name, table):
    """Makes a table of an Arrow table's rows."""
    is_sqlite = isinstance(connection, sqlite3.Connection)
    kinds = {"int64": "bigint", "double": "double precision", "string": "text", "date32[day]": "date"}
    kinds |= {"bool": "boolean", "timestamp[us, tz=America/New_York]": "text" if is_sqlite else "timestamptz"}
    columns = ", ".join('"{}" {}'.format(one.name.replace('"', '""'), kinds[str(one.type)]) for one in table.schema)
    connection.cursor().execute(f"CREATE TABLE {name} ({columns})")
    rows = [[str(v) if hasattr(v, "isoformat") else v for v in row.values()] for row in table.to_pylist()]
    if "mysql" in type(connection).__module__:  # which has no NaN
        rows = [[value if value == value else None for value in row] for row in rows]
    marks = ", ".join(["?" if is_sqlite else "%s"] * table.num_columns)
    connection.cursor().executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
    connection.commit()


@pytest.fixture(scope="session")
def mysql():
    """The URL of a new MariaDB server that needs a password, which is put in the environment."""
    pymysql = pytest.importorskip("pymysql", reason="the mysql extra is not installed")
    if not (server := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("no MariaDB server is installed")
    password, port = secrets.token_hex(), _free_port()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        own = [
            "--no-defaults",
            f"--datadir={folder}/db",
            "--innodb-log-file-size=8M",
            *["--user=root"] * (os.geteuid() == 0),
        ]
        subprocess.run(["mariadb-install-db", *own, "--skip-test-db"], check=True, capture_output=True)
        Path(folder, "start.sql").write_text(
            "CREATE DATABASE site CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO steward@'127.0.0.1' IDENTIFIED BY '{password}';\n"
        )
        own += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--skip-name-resolve"]
        own += [
            f"--init-file={folder}/start.sql",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        patch.setenv("MYSQL_PWD", password)
        source = f"mysql://steward@127.0.0.1:{port}/site"
        with subprocess.Popen([server, *own], stderr=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None:
                    try:
                        connect_to(source).close()
                        break
                    except pymysql.OperationalError:
                        time.sleep(0.1)
                yield source
            finally:
                process.kill()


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
        port = _free_port()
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
    # Most of a short session goes on compiling code that would only pay off in a long one.
    cheap = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.sql.codegen.wholeStage=false"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JDK_JAVA_OPTIONS", f"{cheap} -Dspark.sql.codegen.factoryMode=NO_CODEGEN")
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
        source = f"sqlite:{path}" if engine == "sqlite" else request.getfixturevalue(engine)
        with closing(sqlite3.connect(path) if engine == "sqlite" else connect_to(source)) as connection:
            fill(connection, name, table)
        return f"{source}#{name}"

    return put
