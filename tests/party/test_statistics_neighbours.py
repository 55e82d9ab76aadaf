"""The sensitivities count rows of codes. They hold for a site's file only if no person changes how others are read."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fedanon.core.outputs.statistics.counters import layouts_of
from fedanon.core.release.load import release_from_toml
from fedanon.party.outputs.statistics import exact_counters
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.releases import statistics_text

COLUMNS = {
    "g": {"type": "category", "values": ["heart failure", "total", "#1", "Müller"]},
    "x": {"type": "number", "min": 0, "max": 2000, "step": 0.5},
    "d": {"type": "date", "min": "2015-01-01", "max": "2015-12-31"},
}
# Cells that hint at an encoding, a decimal mark, an order of day and month, a heading or a footer.
ROWS = st.tuples(
    st.sampled_from([b"", b"g", b"heart failure", b"total", b"#1", "Müller".encode(), "Müller".encode("cp1252")]),
    st.sampled_from([b"", b"x", b"3", b"1.234", b"1.5", b'"1,5"', b'"1,234"', b"9999"]),
    st.sampled_from([b"", b"d", b"03/04/2015", b"13/04/2015", b"04/13/2015", b"2015-06-07"]),
    st.sampled_from([b"", b"1", b"2", b"3"]),
)


@pytest.mark.parametrize("person", ["", '[person]\nid = "id"\nscope = "site"\norder_by = "d"\n'], ids=["rows", "ids"])
@given(rows=st.lists(ROWS, min_size=1, max_size=6))
@example(rows=[(b"#1", b"", b"", b""), (b"total", b"3", b"", b""), (b"#1", b"3", b"", b"1")])
def test_taking_one_person_out_of_a_file_moves_one_count_by_one(tmp_path_factory, person, rows):
    queries = [{"kind": "count", "by": [name]} for name in COLUMNS]
    release = release_from_toml(statistics_text(*queries, columns=COLUMNS) + person)
    path = tmp_path_factory.mktemp("site") / "site.csv"

    def counts(kept):
        path.write_bytes(b"g,x,d,id\n" + b"".join(b",".join(row) + b"\n" for row in kept))
        table = read_site(release, path, Mapping(allow_empty=True)).statistics
        return [exact_counters(layout, table)[0] for layout in layouts_of(release)]

    whole = counts(rows)
    for place, gone in enumerate(rows):
        others = [row for at, row in enumerate(rows) if at != place and not (person and gone[3] and row[3] == gone[3])]
        # An empty line is nobody, and neither is a row without an id where ids are asked for.
        is_somebody = bool(gone[3]) if person else any(gone)
        moved = [np.abs(a - b).sum() for a, b in zip(whole, counts(others), strict=True)]
        assert moved == [int(is_somebody)] * len(queries)
