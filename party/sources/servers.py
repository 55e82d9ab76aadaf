"""Connect to a database server. Passwords come from the environment, and all sessions spell dates alike."""

import os
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted

PASSWORDS = {"postgres": "PGPASSWORD", "mysql": "MYSQL_PWD", "mssql": "SQLCMDPASSWORD", "oracle": "ORACLE_PWD"}
_PATIENCE = 15  # seconds


def refuse_password(engine: str, place: str) -> None:
    """Whatever stands in a source also appears in process lists and logs."""
    keys = [key.lower() for key, _ in parse_qsl(place.partition("?")[2])]
    if ":" in place.rpartition("@")[0] or any("password" in key or key == "pwd" for key in keys):
        file = " or use ~/.pgpass" * (engine == "postgres")
        raise DataError(f"The source holds a password. Remove it, and set {PASSWORDS[engine]}{file}.")


def connect(engine: str, place: str) -> Any:
    """An Ibis backend."""
    url = urlsplit(f"postgresql://{place}")
    if engine == "postgres":
        return _postgres(f"postgresql://{place}", url)
    login = {"host": url.hostname, "port": url.port, "database": unquote(url.path[1:])}
    login |= {"user": unquote(url.username or ""), "password": os.environ.get(PASSWORDS[engine])}
    connecting = {"mysql": _mysql, "mssql": _mssql, "oracle": _oracle}[engine]
    return connecting({key: value for key, value in login.items() if value}, dict(parse_qsl(url.query)))


def _postgres(address: str, url: SplitResult) -> Any:
    import ibis
    import psycopg

    is_patient = "connect_timeout" in url.query or "PGCONNECT_TIMEOUT" in os.environ
    connection = psycopg.connect(address, autocommit=True, connect_timeout=None if is_patient else _PATIENCE)
    connection.execute("SET default_transaction_read_only = on; SET DateStyle = ISO; SET extra_float_digits = 1")
    return ibis.postgres.from_connection(connection)


def _mysql(login: dict[str, Any], options: dict[str, str]) -> Any:
    import pymysql

    pymysql.install_as_MySQLdb()  # Ibis asks for mysqlclient, which would need a compiler at every site
    import ibis

    _only(options, "ssl_ca", "ssl_cert", "ssl_key", "unix_socket")
    checks = {"ssl_verify_cert": True, "ssl_verify_identity": True} if "ssl_ca" in options else {}
    settings: dict[str, Any] = login | options | checks
    # Under the usual collation, Müller and muller would be one value.
    connection = pymysql.connect(**settings, collation="utf8mb4_bin", autocommit=True, connect_timeout=_PATIENCE)
    with connection.cursor() as cursor:
        cursor.execute("SET SESSION TRANSACTION READ ONLY")
        cursor.execute("SET SESSION sql_mode = ''")  # the server's own could change what quotes and backslashes mean
    return ibis.mysql.from_connection(connection)


def _mssql(login: dict[str, Any], options: dict[str, str]) -> Any:
    import ibis

    settings = {"driver": "ODBC Driver 18 for SQL Server"} | options | login
    return ibis.mssql.connect(**settings, readonly=True, timeout=_PATIENCE)


def _oracle(login: dict[str, Any], options: dict[str, str]) -> Any:
    import ibis

    _only(options, "sid", "dsn")
    backend = ibis.oracle.connect(**login, **options)
    with backend.con.cursor() as cursor:
        cursor.execute(
            "ALTER SESSION SET NLS_NUMERIC_CHARACTERS = '.,' NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS' "
            "NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS' NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SSTZH:TZM'"
        )
    return backend


def _only(options: dict[str, str], *known: str) -> None:
    for key in sorted(options.keys() - set(known)):
        raise DataError(f"The source has the option {quoted(key)}, which is unknown. Use {', '.join(known)}.")
