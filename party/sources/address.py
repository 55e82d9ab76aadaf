"""What a SOURCE names: a file, or a table of a database."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

ENGINES = {"sqlite": "sqlite", "duckdb": "duckdb", "postgres": "postgres", "postgresql": "postgres", "spark": "spark"}


@dataclass(frozen=True)
class Address:
    """A source taken apart, as in `sqlite:ward.db#visits`."""

    scheme: str  # empty for a plain path
    place: str
    part: str | None  # after the #: a table or a sheet

    @classmethod
    def of(cls, source: str) -> "Address":
        """The name of a file that exists is taken whole, whatever characters it has."""
        if os.path.exists(source):
            return cls("", source, None)
        # Not urlsplit: a path is no URL. It would cut sqlite:a?b.db at the ?, and take ward:3.csv to have a scheme.
        place, _, part = source.rpartition("#") if "#" in source else (source, "", "")
        found = re.match(r"(sqlite|duckdb|spark):(?://)?|([a-z][a-z0-9+]+)://", place)
        return cls(found[1] or found[2], place[found.end() :], part or None) if found else cls("", place, part or None)


def locate(source: str | Path, folder: Path) -> str:
    """The same source, made to work from any working directory. A relative path starts at `folder`."""
    address = Address.of(str(source))
    is_path = address.scheme in ("", "sqlite", "duckdb") or (address.scheme == "spark" and ":" not in address.place)
    if not is_path or not address.place:
        return str(source)
    path = os.path.abspath(folder / os.path.expanduser(address.place))
    return f"{address.scheme}{':' * bool(address.scheme)}{path}{'#' + address.part if address.part else ''}"
