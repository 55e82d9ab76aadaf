"""A small table that fits `SAMPLE_COLUMNS`, and short ways to read it."""

import csv
import io

import numpy as np

from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.releases import one_column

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


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def labels(release, table):
    """One tuple of labels for each person, in the table's order."""
    columns = [
        [release.columns[name].domain.label(code) for code in np.repeat(codes, table.counts).tolist()]
        for name, codes in table.codes.items()
        if name in release.columns
    ]
    return list(zip(*columns, strict=True))


def read(folder, release, content, **mapping):
    path = folder / "site.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_site(release, path, Mapping(**mapping))


def read_cells(folder, keys, cells, separator=",", **mapping):
    """The labels that one column's cells get, in their order."""
    release = one_column(keys)
    rows = [["id", "x"], *([f"p{at:04}", cell] for at, cell in enumerate(cells))]
    table = read(folder, release, as_csv(rows, delimiter=separator), **mapping).view
    return [label for (label,) in labels(release, table)]
