"""A site's Spark: the session, and tables as they are today."""

import hashlib
import os
from pathlib import Path
from typing import Any

from fedanon.core.errors import DataError
from fedanon.party.sources.mapping import Mapping

_LOCAL = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": "4",
}
_QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}


def settings_of(mapping: Mapping) -> dict[str, str]:
    """Hive's catalog is used where the site has one. Elsewhere Spark would make an empty one in the node's folder."""
    own = mapping.spark
    is_local = own.get("spark.master", "local").startswith("local") and "spark.remote" not in own
    folders = [os.environ.get(f"{program}_CONF_DIR") for program in ("SPARK", "HIVE", "HADOOP")]
    folders.append(os.environ.get("SPARK_HOME") and f"{os.environ['SPARK_HOME']}/conf")
    has_hive = any("hive" in key for key in own) or any(Path(one, "hive-site.xml").is_file() for one in folders if one)
    hive = {"spark.sql.catalogImplementation": "hive"} if has_hive and "spark.remote" not in own else {}
    return _QUIET | (_LOCAL if is_local else {}) | hive | own


def connect(mapping: Mapping) -> Any:
    """The session lasts as long as the node, since starting one takes longer than most queries."""
    import ibis
    from pyspark.sql import SparkSession

    builder, settings = SparkSession.builder.appName("fedanon"), settings_of(mapping)
    for key, value in settings.items():
        builder = builder.config(key, value)
    if settings.get("spark.master", "").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return ibis.pyspark.connect(builder.getOrCreate())


def parquet(backend: Any, name: str, path: str) -> Any:
    """A Parquet file or folder. Its files are listed anew."""
    from pyspark.errors import AnalysisException

    session = backend._session
    for log, kind in _LOGS.items():
        try:
            session.read.format("binaryFile").load(f"{path}/{log}").schema  # noqa: B018
        except AnalysisException:  # there is no such folder
            continue
        raise DataError(
            f"{name}: is a {kind} table, whose files also hold deleted rows. Name it in Spark's catalog, as "
            "spark:#db.table, or export it as plain Parquet."
        )
    view = "fedanon_" + hashlib.sha256(path.encode()).hexdigest()[:16]
    session.read.parquet(path).createOrReplaceTempView(view)
    return backend.table(view)


def refresh(backend: Any, parts: list[str]) -> None:
    """A session remembers a table's files, and would miss what others have written since."""
    backend._session.catalog.refreshTable(".".join("`{}`".format(part.replace("`", "``")) for part in parts))


def with_zones(backend: Any, table: Any) -> Any:
    """Ibis gives Spark's instants the type of its times without a zone. It runs the session in UTC, so they get a Z."""
    instants = [name for name, kind in backend._session.sql(backend.compile(table)).dtypes if kind == "timestamp"]
    return table.mutate([table[name].cast("string").concat("Z").name(name) for name in instants]) if instants else table
