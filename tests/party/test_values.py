import math
import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.core.errors import DataError, InputError
from fedanon.core.spec.model import validate
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site, read_visits
from fedanon.party.tables.table import grouped
from tests.support.releases import PERSON, column, release_of, statistics_release
from tests.support.samples import as_csv, labels, read, read_cells

AGE = 'type = "number"; min = 0; max = 90'
COST = 'type = "number"; min = -10; max = 2000000; step = 1'
DAY = 'type = "date"; min = 1950-01-01; max = 2030-12-31'
SEX = 'type = "category"; values = ["Female", "Male"]'
COUNT = '[statistics]\nepsilon = 1\nsites_per_person = 1\n[[statistics.query]]\nname = "n"\nkind = "count"\nby = {}\n'


@given(
    st.integers(-999, 999),
    st.integers(1, 99),
    st.integers(0, 4),
    st.lists(st.integers(0, 999), min_size=1, max_size=20),
)
def test_bins_are_exact_at_their_edges(tmp_path_factory, start, width, decimals, codes):
    low, step = Decimal(start).scaleb(-decimals), Decimal(width).scaleb(-decimals)
    release = release_of(column(f'type = "number"; min = {low}; max = {low + 1001 * step}; step = {step}'))
    nudges = [Decimal(0), *(Decimal(sign).scaleb(-digits) for sign in (1, -1) for digits in (5, 9, 12, 14, 20))]
    values = [low + step * (code + 1) + nudge for code in codes for nudge in nudges]
    table = read(tmp_path_factory.mktemp("bins"), release, "x\n" + "".join(f"{one:f}\n" for one in values)).view
    expected = [math.floor((Fraction(one) - Fraction(low)) / Fraction(step)) for one in values]
    assert np.repeat(table.codes["x"], table.counts).tolist() == sorted(expected)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1.234", "+5", ".5", "1e3", "−2", "1 234", "1'234.5"], {}, [1, 5, 0, 1000, -2, 1234, 1234]),
        (["1,234", "2,5"], {}, [1, 2]),
        (["1,234", "2.5"], {}, [1234, 2]),
        (["1.234", "2,5"], {}, [1234, 2]),
        (["1,234", "1,234,567", "1,23,456"], {}, [1234, 1234567, 123456]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234", "1,234"], {"decimal": ","}, [1234, 1]),
    ],
)
def test_spellings_of_numbers(tmp_path, cells, options, values):
    assert read_cells(tmp_path, COST, cells, **options) == [f"[{value}, {value + 1})" for value in values]


@pytest.mark.parametrize(
    "cell",
    [
        *("2015-03-04", "2015/3/4", "20150304", "2015-03-04T23:59:59.5+02:00", "2015-03-04 00:00:00"),
        *("4 March 2015", "Mar 4th, 2015", "04-MAR-2015", "04MAR2015", "Wednesday, March 4, 2015 1:05 PM"),
        *("04MAR2015:10:30:00.000", "04-MAR-2015 10.30.00.000000 AM", "2015-03-04 10:30:00 CET"),
        *("201503041030", "20150304103059.5-0500", "20150304T103000Z"),
    ],
)
def test_spellings_of_dates(tmp_path, cell):
    assert read_cells(tmp_path, DAY, [cell]) == ["2015-03-04"]


@pytest.mark.parametrize(
    ("cells", "form", "days"),
    [
        (["03/04/2015", "13/04/2015"], None, ["2015-04-03", "2015-04-13"]),
        (["03/04/2015 10:00", "04/13/2015"], None, ["2015-03-04", "2015-04-13"]),
        (["03/04/2015 10:00", "2015-01-02"], "%d/%m/%Y %H:%M", ["2015-04-03", "2015-01-02"]),
        (["04-MAR-55", "04-MAR-15"], "%d-%b-%y", ["1955-03-04", "2015-03-04"]),
        (["1032015", "01032015", "10032015.0"], "%d%m%Y", ["2015-03-01", "2015-03-01", "2015-03-10"]),
        (["04MAR15:10:30:00"], "%d%b%y:%H:%M:%S", ["2015-03-04"]),
        (["42067", "42067.75"], "excel", ["2015-03-04"] * 2),
    ],
)
def test_what_settles_a_date(tmp_path, cells, form, days):
    assert read_cells(tmp_path, DAY, cells, date_format=form) == days


def test_a_coarse_unit_takes_coarse_dates(tmp_path):
    cells = ["2015", "2015-03", "Mar 2015", "2015-Q1", "2015-W10", "03/04/2015"]
    assert read_cells(tmp_path, DAY + '; unit = "year"', cells) == ["2015"] * 6


def test_age_from_a_birth_date(tmp_path):
    release = release_of(PERSON + column(AGE + '; top_coded = true; birth_date = "dob"; age_on = 2021-02-28'))
    text = "id,dob\na,1981-02-28\nb,1981-03-01\nc,2000-02-29\nd,1900-01-01\ne,\n"
    assert labels(release, read(tmp_path, release, text).view) == [("40",), ("39",), ("20",), ("[90, inf)",), ("?",)]
    with pytest.raises(DataError, match='dob: "2021-03-01" is outside'):
        read(tmp_path, release, "id,dob\na,2021-03-01\n")


@pytest.mark.parametrize(
    ("keys", "cells", "separator", "message"),
    [
        (AGE, ["1", "abc"], ",", 'site.csv row 3, x: "abc" is not a number'),
        *((AGE, [cell], ",", "is not a number") for cell in ("nan", "inf", "1e999999", "1_0", "1,2,3", "4²")),
        (AGE, ["39.5"], ",", "not a whole number"),
        (AGE, ["91"], ",", "outside min and max"),
        (AGE + "; top_coded = true", ["45,123"], ";", 'decimal = ","'),
        (COST + '; outside = "missing"', ["1,234"], ",", 'decimal = ","'),
        *((COST, ["1.234"], separator, 'decimal = ","') for separator in ";\t|"),
        (COST + '; aliases = { low = "0.5" }', ["low", "1.234"], ";", 'row 3, x: "1.234" may have a decimal'),
        (COST, ["1.234", "1.5", "1,5"], ",", 'decimal = ","'),
        (COST + '; outside = "missing"', ["170 cm"] * 10, ",", "is not a number"),
        (DAY + '; outside = "missing"', ["03/04/2015"], ",", "date_format"),
        (DAY, ["03/04/2015", "13/04/2015", "04/13/2015"], ",", "day or the month first"),
        *((DAY, [cell], ",", "not a date") for cell in ("03/04/15", "2015-02-30", "42067", "Foo 2015")),
        (DAY, ["2015-03"], ",", "not precise enough"),
        (SEX, ["Male", "Femle"], ",", 'row 3, x: "Femle" is not a declared value. Fix it'),
        ('type = "category"; values = ["Kk", "kk"]', ["KK"], ",", "not a declared value"),
    ],
)
def test_a_bad_cell_is_never_guessed(tmp_path, keys, cells, separator, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read_cells(tmp_path, keys, cells, separator)


def test_markers_for_missing(tmp_path):
    keys = 'type = "number"; min = -5; max = 9; top_coded = true; missing = ["UNK", -1, "999"]'
    assert read_cells(tmp_path, keys, ["", " ?", "unk", "-1", "-1.0", "999.00", "1"]) == ["?"] * 6 + ["1"]


@pytest.mark.parametrize(
    ("keys", "mapping"),
    [
        ('missing = ["1900-01-01"]', {}),
        ('missing = ["1900-01-01 00:00:00"]', {}),
        ('aliases = { "1900-01-01T00:00" = "?" }', {}),
        ("", {"missing": ["01.01.1900 00:00"]}),
        ("", {"codes": {"dob": {"1900-01-01": "?"}}}),
    ],
)
def test_a_date_that_marks_missing_is_never_an_age(tmp_path, keys, mapping):
    release = release_of(column(f'{AGE}; top_coded = true; birth_date = "dob"; age_on = 2021-01-01; {keys}'))
    text = "dob\n1900-01-01 00:00:00\n01.01.1900\n01JAN1900\n1900-01-02\n"
    assert labels(release, read(tmp_path, release, text, **mapping).view) == [("[90, inf)",), *[("?",)] * 3]


def test_a_point_between_tabs_is_decimal_where_thousands_cannot_be(tmp_path):
    assert read_cells(tmp_path, AGE + "; step = 1", ["23.456"], "\t") == ["[23, 24)"]


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_an_alias_means_one_number_at_every_site(tmp_path, decimal):
    assert read_cells(tmp_path, COST + '; aliases = { low = "1.234" }', ["low"], ";", decimal=decimal) == ["[1, 2)"]
    with pytest.raises(InputError, match='"low" leads to "one"'):
        release_of(column(COST + '; aliases = { low = "one" }'))


def test_a_view_refuses_what_statistics_clamp(tmp_path):
    text, count = "x\n-1\n91\n600\n39\nabc\n", COUNT.format('["x"]')
    with pytest.raises(DataError, match="In all, 3 rows"):
        read(tmp_path, release_of(column(AGE) + count), text)
    release = release_of(column(AGE + '; outside = "missing"') + count)
    data = read(tmp_path, release, text)
    assert labels(release, data.view) == [("39",), *[("?",)] * 4]
    assert labels(release, data.statistics) == labels(release, data.view)
    clamping = statistics_release(
        {"kind": "count", "by": ["x"]}, columns={"x": {"type": "number", "min": 0, "max": 90}}
    )
    clamped = read(tmp_path, clamping, text)
    assert labels(clamping, clamped.statistics) == [("0",), ("39",), ("90",), ("90",), ("?",)]
    told = " ".join([*data.notices, *clamped.notices])
    assert "3 cells counted as missing in the view" in told and "3 cells clamped in the statistics" in told
    assert "600" not in told.replace(str(tmp_path), "")


ODD = st.sampled_from(["", "1,234", "1.234", "2,5", "2.5", "03/04/2015", "13/04/2015", "04/13/2015", "7", "x" * 1001])
CELL = ODD | st.text(st.characters(codec="utf-8"), max_size=8)


@given(st.lists(st.tuples(st.sampled_from("ab"), ODD, ODD, ODD), max_size=6), st.tuples(CELL, CELL, CELL))
def test_one_person_changes_one_row_of_the_statistics(tmp_path_factory, rows, cells):
    """No cell fails the run or changes how another is read: either would be outside what the noise allows for."""
    tables = column(COST.replace("2000000", "2000"), "x", "statistic") + column(DAY + '; unit = "quarter"', "y")
    release = release_of(PERSON + 'order_by = "o"\n' + tables + COUNT.format('["x"]') + QUERY_Y, view="")
    folder, rows = tmp_path_factory.mktemp("neighbours"), [("id", "o", "x", "y"), *rows]
    without, within = (
        read(folder, release, as_csv(some, quoting=1), allow_empty=True).statistics
        for some in (rows, [*rows, ("z", *cells)])
    )
    assert len(without) == len({row[0] for row in rows[1:]}) == len(within) - 1
    assert labels(release, within)[:-1] == labels(release, without)


QUERY_Y = '[[statistics.query]]\nname = "m"\nkind = "count"\nby = ["y"]\n'


def test_one_persons_control_characters_do_not_stop_the_statistics(tmp_path):
    release = release_of(column(AGE) + COUNT.format('["x"]'), view="")
    assert read(tmp_path, release, "x\n39\n\b\b\b\n").statistics.counts.sum() == 2


def test_the_view_would_fail_that_test(tmp_path):
    assert read_cells(tmp_path, COST, ["1.234"])[0] != read_cells(tmp_path, COST, ["1.234", "2,5"])[0]


@pytest.mark.parametrize("last", ["", "b,2,k\n", "b,2," + "k;" * 20 + "\n"])
@pytest.mark.parametrize("tables", [COUNT.format("[]"), column(AGE) + COUNT.format('["x"]')])
def test_a_row_counts_in_the_statistics_whatever_follows_it(tmp_path, tables, last):
    data = read(tmp_path, release_of(tables, view=""), "g,x,z\na,1,k\n#1,,\ntotal,3,\n" + last)
    assert data.statistics.counts.sum() == 3 + bool(last)
    assert any("Remove them" in notice for notice in data.notices) == (not last)


def test_only_the_view_leaves_out_totals(tmp_path):
    data = read(tmp_path, release_of(column(AGE) + COUNT.format("[]")), "g,x,z\na,1,k\nTotal,1,\n")
    assert (data.view.counts.sum(), data.statistics.counts.sum()) == (1, 2)


def test_a_count_needs_no_column(tmp_path):
    table = read(tmp_path, release_of(COUNT.format("[]"), view=""), "a,b\n,1\n\n2,3\n").statistics
    assert (table.codes, table.counts.tolist()) == ({}, [2])


@pytest.mark.parametrize(
    ("person", "order", "kept"),
    [
        ("", "1 2 3", "0"),
        ('keep = "last"', "1 2 3", "2"),
        ('order_by = "o"', "10 9 9", "1"),
        ('order_by = "o"\nkeep = "last"', "10 10 9", "1"),
        ('order_by = "o"', "? 9 10", "1"),
        ('order_by = "o"\nkeep = "last"', "9 10 ?", "1"),
        ('order_by = "o"', "9007199254740993 9007199254740992 9007199254740994", "1"),
        ('order_by = "o"', "01/02/2015 13/01/2015 01/01/2016", "1"),
        ('order_by = "o"', "2015-01-01T10:00Z 2015-01-01T11:00+02:00 2015-01-01T9:30", "1"),
        ('order_by = "o"\nkeep = "last"', "a c b", "1"),
        ('order_by = "o"\nkeep = "last"', ". 9 NaT", "1"),
        ('order_by = "o"', "01APR2015:08:00:00 02MAR2015:09:00:00 02MAR2015:10:00:00", "1"),
    ],
)
def test_one_row_is_kept_for_a_person(tmp_path, person, order, kept):
    release = release_of(f"{PERSON}{person}\n{column(AGE)}")
    rows = [("id", "o", "x"), *zip(["Straße", " STRASSE ", "strasse"], order.split(), "012", strict=True)]
    table = read(tmp_path, release, as_csv(rows)).view
    assert (table.ids.tolist(), labels(release, table)) == (["strasse"], [(kept,)])
    assert len(read_visits(release, tmp_path / "site.csv")) == 3


def test_an_order_by_text_is_noticed_and_one_by_thousands_is_right(tmp_path):
    release = release_of(f'{PERSON}order_by = "o"\n{column(AGE)}')
    assert "2 cells sorted as text" in read(tmp_path, release, "id,o,x\na,2. Mai 2015,1\na,3. März 2015,2\n").notices[0]
    assert labels(release, read(tmp_path, release, "id;o;x\na;1.000;1\na;999;2\n", decimal=",").view) == [("2",)]


def test_spellings_of_one_id(tmp_path):
    text = "id;x\n" + "".join(f"{one};1\n" for one in ("100000", "1e+05", "100000.0", "100000,0", "100000.00"))
    assert read(tmp_path, release_of(PERSON + column(AGE)), text).view.ids.tolist() == ["100000"]


def test_an_order_that_is_ambiguous(tmp_path):
    with pytest.raises(DataError, match="day or the month first"):
        read(tmp_path, release_of(f'{PERSON}order_by = "o"\n{column(AGE)}'), "id,o,x\na,01/02/2015,1\n")


@pytest.mark.parametrize("blank", ["", " ", "NULL", "?", ".", "<NA>", "1.23457E+11", "1E+11"])
def test_blank_ids_are_never_one_person(tmp_path, blank):
    text = "id,x\na,1\n" + f"{blank},2\n" * 3
    with pytest.raises(DataError, match=r"rows 3, 4, 5, id: .* is blank"):
        read(tmp_path, release_of(PERSON + column(AGE)), text)
    with pytest.raises(DataError, match="is blank"):
        read(tmp_path, release_of(PERSON + column(AGE) + COUNT.format("[]")), text)
    data = read(tmp_path, release_of(PERSON + COUNT.format("[]"), view=""), text)
    assert data.statistics.ids.tolist() == ["a"]
    assert "3 cells left out" in data.notices[0]


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2**24])] * 4, st.integers(1, 3)), max_size=30), st.booleans())
def test_grouping_equals_counting(rows, weighted):
    array = np.array(rows, np.int32).reshape(-1, 5)
    counts = array[:, 4].astype(np.int64) if weighted else None
    table = grouped({name: array[:, at] for at, name in enumerate("abcd")}, len(rows), counts)
    expected = Counter(row[:4] for row in rows for _ in range(row[4] if weighted else 1))
    found = zip(zip(*table.codes.values(), strict=True), table.counts, strict=True)
    assert list(found) == sorted(expected.items())


MAPPING = """
source = "export.csv"
columns = { id = "Fall-Nr", x = "Geschlecht", y = "Aufnahme" }
codes.X = { 1 = "Male", 2 = "Female", 9 = "?" }
missing = ["k.A."]
date_format = "%d.%m.%Y"
where = { Station = ["ITS", 7] }
where_not = { Widerspruch = ["ja"] }
"""


def test_a_sites_mapping(tmp_path):
    rows = ["a;1;03.04.2015;its;", "b;2.0;k.A.;7;nein", "c;9;;ITS;", "d;1;;ITS;JA", "e;bad;bad;Ambulanz;"]
    (tmp_path / "export.csv").write_text("\n".join(["Fall-Nr;Geschlecht;Aufnahme;Station;Widerspruch", *rows]))
    (tmp_path / "site.toml").write_text(MAPPING)
    release = release_of(PERSON + column(SEX) + column(DAY, "y"))
    table = read_site(release, tmp_path / "site.toml").view
    assert labels(release, table) == [("Male", "2015-04-03"), ("Female", "?"), ("?", "?")]
    (tmp_path / "site.toml").write_text(MAPPING.replace("Widerspruch", "Einwand"))
    with pytest.raises(DataError, match='row filter needs a column "Einwand"'):
        read_site(release, tmp_path / "site.toml")


def test_a_filter_that_matches_nothing_is_noticed(tmp_path):
    release, text = release_of(column(AGE)), "x,opted out\n1,TRUE\n2,FALSE\n"
    assert 'no row has "out"' in read(tmp_path, release, text, where_not={"opted out": ["out"]}).notices[0]
    assert not read(tmp_path, release, text, where_not={"opted out": ["true"]}).notices


@pytest.mark.parametrize("keys", [{"date_format": "%d/%m"}, {"encoding": "rot13"}, {"separator": "ab"}, {"sheets": ""}])
def test_a_bad_mapping(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        validate(Mapping, keys)


def test_a_private_view_reads_as_statistics_do(tmp_path):
    view = "k = 50\n[view.private]\nepsilon = 1.0\nrate = 0.4\nsites_per_person = 1\nedges = { x = [40] }"
    data = read(tmp_path, release := release_of(column(AGE), view), "x\n600\nabc\n")
    assert labels(release, data.view) == [("90",), ("?",)]
    assert "1 cell clamped in the view" in data.notices[0]
