"""A small release and table, and short ways to read them."""

import csv
import functools
import io
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np
import pytest

from fedanon._cli.main import main
from fedanon.core.release.load import release_from_toml
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site

COLUMNS = """
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 90
top_coded = true
aliases = { "> 89" = "90" }

[columns.zip]
role = "quasi"
type = "category"
values = ["02139", "10001"]

[columns.cost]
role = "quasi"
type = "number"
min = 0
max = 20000
step = 0.25

[columns.first_seen]
role = "quasi"
type = "date"
min = 2015-01-01
max = 2016-12-31

[columns.doctor]
role = "sensitive"
type = "category"
values = ["Müller", "NA", "None", "Ward, East", "1"]
"""
PERSON = '[person]\nid = "id"\nscope = "federation"\n'
HEADINGS = ["id", "age", "zip", "cost", "first_seen", "doctor", "note"]
ROWS = [
    ["p1", "39", "02139", "1234.5", "2015-03-04", "Müller", 'said "no"'],
    ["p2", "> 89", "10001", "0.25", "2016-12-31", "NA", "two\nlines"],
    ["p3", "", "02139", "12000", "2015-01-13", "Ward, East", ""],
    ["p4", "95", "", "", "", "None", "x"],
    ["p5", "0", "10001", "7.1", "2015-02-01", "1", "y"],
    ["p6", "", "", "", "", "", "known to the ward only"],
]
LABELS = [
    ("39", "02139", "[1234.5, 1234.75)", "2015-03-04", "Müller"),
    ("[90, inf)", "10001", "[0.25, 0.5)", "2016-12-31", "NA"),
    ("?", "02139", "[12000, 12000.25)", "2015-01-13", "Ward, East"),
    ("[90, inf)", "?", "?", "?", "None"),
    ("0", "10001", "[7, 7.25)", "2015-02-01", "1"),
    ("?", "?", "?", "?", "?"),
]


def release_of(tables=COLUMNS, view="k = 2", folder=None):
    return release_from_toml(f'name = "test"\n{tables}\n' + (f"[view]\n{view}\n" if view else ""), folder)


def column(keys, name="x", role="quasi"):
    return f'[columns.{name}]\nrole = "{role}"\n' + keys.replace("; ", "\n") + "\n"


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def labels(release, table):
    """One tuple of labels for each person, in the table's order."""
    columns = [
        [release.columns[name].domain.label(code) for code in np.repeat(codes, table.counts).tolist()]
        for name, codes in table.codes.items()
    ]
    return list(zip(*columns, strict=True))


def read(folder, release, content, **mapping):
    path = folder / "site.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_site(release, path, Mapping(**mapping))


@functools.cache  # a built-in hierarchy takes seconds to load
def one_column(keys):
    return release_of(PERSON + column(keys))


def read_cells(folder, keys, cells, separator=",", **mapping):
    """The labels that one column's cells get, in their order."""
    release = one_column(keys)
    rows = [["id", "x"], *([f"p{at:04}", cell] for at, cell in enumerate(cells))]
    table = read(folder, release, as_csv(rows, delimiter=separator), **mapping).view
    return [label for (label,) in labels(release, table)]


def command(*arguments):
    """Runs `fedanon` in this process, to save starting Python. The nodes of `simulate` are processes all the same."""
    words, out, err = ["fedanon", *map(str, arguments)], io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), mock.patch("sys.argv", words), pytest.raises(SystemExit) as end:
        main()
    out.flush()
    assert "Traceback" not in err.getvalue(), err.getvalue()
    return subprocess.CompletedProcess(words, end.value.code, out.buffer.getvalue().decode(), err.getvalue())
