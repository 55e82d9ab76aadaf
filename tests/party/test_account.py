"""Rows read are the persons offered plus the rows dropped, by cause, as plain pandas counts them."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.shadows import is_many
from fedanon.party.prepare.check import dry_run
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.samples import as_csv, labels

HEADINGS = ["pat", "day", "ward", "refused", "score"]
FILTERS = Mapping(where={"ward": ["A", "B"]}, where_not={"refused": ["yes"]}, allow_empty=True)
TAKES = ("min", "max", "count", "first", "last")
VISITS = st.tuples(
    st.sampled_from(["p1", "P1", " p1", "p2", "p3", "p4", "", "NULL"]),
    st.integers(1, 12),
    st.sampled_from("AABC"),
    st.sampled_from(["", "", "", "yes"]),
    st.none() | st.integers(0, 9),
)


def study(keep):
    number = 'role = "statistic"\ntype = "number"\nmin = 0\nmax = 40\n'
    text = f'name = "t"\n[person]\nid = "pat"\nscope = "site"\norder_by = "day"\nkeep = "{keep}"\n'
    text += f"[columns.score]\n{number}"
    text += "".join(f'[columns.{take}]\n{number}from = "score"\ntake = "{take}"\n' for take in TAKES)
    text += "[statistics]\nepsilon = 1.0\nsites_per_person = 1\n"
    for name in ("score", *TAKES):
        text += f'[[statistics.query]]\nname = "by_{name}"\nkind = "count"\nby = ["{name}"]\n'
    return release_from_toml(text)


def reference(visits, keep):
    """The rows dropped by cause, each person's values, and how many persons lost or changed their score."""
    rows = pd.DataFrame(visits, columns=HEADINGS).astype({"score": "Int64"})
    rows["pat"] = rows.pat.str.strip().str.lower()
    in_ward = rows[rows.ward != "C"]
    willing = in_ward[in_ward.refused != "yes"]
    known = willing[~willing.pat.isin(["", "null"])].sort_values("day", kind="stable")
    kept = known.drop_duplicates("pat", keep=keep).set_index("pat").score
    persons = pd.concat([kept, known.groupby("pat").score.agg(list(TAKES))], axis=1).sort_index()
    dropped = {
        "where": len(rows) - len(in_ward),
        "where_not": len(in_ward) - len(willing),
        "no id": len(willing) - len(known),
        "further rows": len(known) - len(persons),
    }
    lost = persons.score.isna() & (persons["count"] > 0)
    differing = persons.score.notna() & (persons["min"] != persons["max"])
    values = {pat: tuple("?" if pd.isna(one) else str(int(one)) for one in row) for pat, row in persons.iterrows()}
    return {cause: count for cause, count in dropped.items() if count}, values, (lost.sum(), differing.sum())


def assert_as_pandas(source, visits, keep):
    release, (dropped, values, changed) = study(keep), reference(visits, keep)
    run = dry_run(release, source, FILTERS)
    account = run.accounts["statistics"]
    assert {one.cause: one.rows for one in account.dropped if one.rows} == dropped
    assert (account.read, account.persons) == (len(visits), len(values))
    assert account.read == account.persons + sum(one.rows for one in account.dropped)
    if is_many(dropped.get("no id", 0), len(values) + sum(dropped.get(key, 0) for key in ("no id", "further rows"))):
        assert "no usable id" in run.errors[0]
        return account
    assert [(one.lost, one.differing) for one in run.held] == [changed] * ("further rows" in dropped)
    for table in (run.data.statistics, read_site(release, source, FILTERS).statistics):
        assert dict(zip(table.ids, labels(release, table), strict=True)) == values
    return account


@given(visits=st.lists(VISITS, min_size=1, max_size=25), keep=st.sampled_from(["first", "last"]))
def test_every_row_of_a_file_is_accounted_for(tmp_path_factory, visits, keep):
    (path := tmp_path_factory.mktemp("site") / "site.csv").write_text(as_csv([HEADINGS, *visits]))
    account = assert_as_pandas(path, visits, keep)
    listed = [number for one in account.dropped for number in one.numbers]
    assert len(set(listed)) == len(listed) == len(visits) - account.persons
    assert account.dropped[0].numbers == tuple(at for at, visit in enumerate(visits, 2) if visit[2] == "C")


@pytest.mark.xdist_group("engines")
@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"])
def test_every_row_of_a_database_is_accounted_for(store, engine):
    visits = [
        (["p1", "P1", "p2", "p3", ""][at % 5], at, "AABC"[at % 4], "yes" * (at % 7 == 0), at % 9 if at % 3 else None)
        for at in range(40)
    ] * 2
    assert_as_pandas(store(engine, pa.table(list(map(list, zip(*visits, strict=True))), HEADINGS)), visits, "last")
