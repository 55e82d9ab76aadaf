import json
import re
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedanon.core.errors import InputError
from fedanon.core.release.load import load_release, parse_release, release_from_toml
from fedanon.core.spec import limits
from tests.support.releases import PERSON, SAMPLE_COLUMNS, column, release_of

NUMBER = 'type = "number"; min = 0; max = 9'
CATEGORY = 'type = "category"; values = '
STATISTICS = '[statistics]\nepsilon = {}\nsites_per_person = 1\n[[statistics.query]]\nname = "n"\nkind = "count"\n'


def domain(keys, folder=None):
    return release_of(column(keys), folder=folder).columns["x"].domain


@pytest.mark.parametrize(
    ("keys", "first", "last", "label"),
    [
        ("min = 17; max = 90", 22, 22, "39"),
        ("min = 17; max = 90", 13, 22, "[30, 39]"),
        ("min = -5; max = 5", 0, 5, "[-5, 0]"),
        ("min = 0; max = 90; top_coded = true", 80, 90, "[80, inf)"),
        ("min = 100; max = 220; step = 0.5", 115, 159, "[157.5, 180)"),
        ("min = 100; max = 220; step = 1", 0, 0, "[100, 101)"),
        ("min = -0.2; max = 1; step = 0.1", 2, 4, "[0, 0.3)"),
        ("min = 0; max = 0.001; step = 1e-7", 1, 1, "[0.0000001, 0.0000002)"),
    ],
)
def test_number_labels(keys, first, last, label):
    numbers = domain(f'type = "number"; {keys}')
    assert numbers.span_label(first, last) == label
    assert numbers.label(numbers.size) == "?"


@pytest.mark.parametrize(
    ("unit", "label"),
    [
        ("day", "[2014-12-31, 2015-01-01]"),
        ("week", "[2015-W01, 2015-W02]"),
        ("month", "[2014-12, 2015-01]"),
        ("quarter", "[2014-Q4, 2015-Q1]"),
        ("year", "[2014, 2015]"),
    ],
)
def test_date_labels_and_edges(unit, label):
    days = domain(f'type = "date"; min = 2014-12-31; max = "2016-02-29"; unit = "{unit}"')
    assert days.span_label(0, 1) == label
    assert [days.code_at(days.edge(code)) for code in range(days.size)] == list(range(days.size))


@given(st.integers(-(10**9), 10**9), st.integers(1, 999), st.integers(0, 6), st.integers(0, 10**5))
def test_an_edge_survives_json(start, width, decimals, code):
    low, step = Decimal(start).scaleb(-decimals), Decimal(width).scaleb(-decimals)
    numbers = domain(f'type = "number"; min = {low:f}; max = {low + step * 10**5:f}; step = {step:f}')
    assert numbers.size == 10**5 + 1
    assert numbers.code_at(json.loads(json.dumps(numbers.edge(code)))) == code


@pytest.mark.parametrize("edge", [0.5, -1, 11, "3", True, float("nan"), float("inf"), None])
def test_other_edges_are_refused(edge):
    with pytest.raises(ValueError, match="edge"):
        domain(NUMBER).code_at(edge)


@pytest.mark.parametrize(
    ("tables", "view", "message"),
    [
        (column(NUMBER + "; top_codd = true"), "k = 2", 'columns.x.top_codd: unknown key. Did you mean "top_coded"?'),
        (column('typ = "number"'), "k = 2", 'Did you mean "type"?'),
        (column(NUMBER), "k = 2\ninsider = 0", 'view.insider: unknown key. Did you mean "insiders"?'),
        (column(NUMBER) + "[persn]", "k = 2", 'Did you mean "person"?'),
        (column(NUMBER), "k = 1", "view.k: must be greater than or equal to 2"),
        (column(NUMBER), "", "publishes nothing"),
        (column('type = "number"; min = 9; max = 0'), "k = 2", "min is above max"),
        (column('type = "number"; min = nan; max = 9'), "k = 2", "columns.x.min"),
        (column('type = "number"; min = 0; max = 1e999999'), "k = 2", "columns.x.max"),
        (column('type = "number"; min = 0.5; max = 9'), "k = 2", "Add step"),
        (column(NUMBER + "; step = 1e-300"), "k = 2", "decimals"),
        (column(NUMBER + "; step = 1e-8"), "k = 2", "bins"),
        (column(NUMBER + "; step = 0"), "k = 2", "columns.x.step"),
        (column(NUMBER + '; values = ["a"]'), "k = 2", "a number has no such key"),
        (column(NUMBER + "; l = 2"), "k = 2", "only a sensitive column"),
        (column(NUMBER + "; weight = 0"), "k = 2", "columns.x.weight"),
        (column(NUMBER + "; weight = 2", role="sensitive"), "k = 2", "only a quasi-identifier"),
        (column(NUMBER + "; age_on = 2020-01-01"), "k = 2", "both birth_date"),
        (column('type = "number"; min = -1; max = 9; scale = "log"'), "k = 2", "min of 0 or more"),
        (column('type = "date"; min = 2015; max = 2016'), "k = 2", "such as 2024-01-31"),
        (column(NUMBER, "class"), "k = 2", "view.csv uses this name"),
        (column(NUMBER, "a_b") + column(NUMBER, "A-b"), "k = 2", "same heading"),
        (PERSON + column(NUMBER, "ID"), "k = 2", "never published"),
        ('[person]\nid = "id"\n' + column(NUMBER), "k = 2", "person.scope: this key is required"),
        (column('type = "category"'), "k = 2", "either values"),
        (column(CATEGORY + "[]"), "k = 2", "has 0 values"),
        (column(CATEGORY + '["a", "a"]'), "k = 2", "declared twice, in entry 1 and entry 2"),
        (column(CATEGORY + '["E11.9", "e119"]'), "k = 2", "spell one code"),
        (column(CATEGORY + '["Male"]; aliases = { M = "Mail" }'), "k = 2", 'Did you mean "Male"?'),
        (column(CATEGORY + '["a"]; finest = 1'), "k = 2", "columns.x.finest"),
        *((column(f'{CATEGORY}["{name}"]'), "k = 2", "cannot be a name") for name in ("*", "?", "a|b", "", " a")),
        *((STATISTICS.format(epsilon), "", "statistics.epsilon") for epsilon in ("nan", "inf", "0", "-1")),
        (STATISTICS.format(1) + "bye = []", "", 'statistics.query[1].bye: unknown key. Did you mean "by"?'),
        ("format = 3\nfuture = 1", "", "Upgrade fedanon"),
        ('purpose = "\\u001b[2J"', "", "control character"),
        ("purpose = “x”", "", "curly quotes"),
    ],
)
def test_a_fault_names_its_place(tables, view, message):
    with pytest.raises(InputError, match=re.escape(message)):
        release_of(tables, view)


def test_weights_and_own_rules():
    tables = column(NUMBER + "; weight = 2.5", "a") + column(NUMBER, "b")
    tables += column(NUMBER + "; l = 4", "c", "sensitive") + column(NUMBER, "d", "sensitive")
    release = release_of(tables, "k = 5\nl = 2\ntogether = []")
    assert [one.weight for one in release.quasi] == [2.5, 1]
    assert [one.rules.l for one in release.sensitive] == [4, 2]


def test_the_digest_follows_meaning():
    a, b = column(NUMBER, "a"), column(NUMBER, "b")
    digest = release_of(a + b).digest
    assert release_of("# a comment\n" + column('max = 9; type = "number"; min = 0', "a") + b).digest == digest
    assert digest not in (release_of(b + a).digest, release_of(a + b, "k = 3").digest)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_release_file_saved_on_windows(tmp_path, encoding):
    text = f'name = "test"\n{SAMPLE_COLUMNS}\n[view]\nk = 2\n'
    (tmp_path / "r.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_release(tmp_path / "r.toml").digest == release_from_toml(text).digest


def travelling(**keys):
    table = {"role": "quasi", "type": "category", **keys}
    return json.dumps({"name": "n", "view": {"k": 2}, "columns": {"x": table}}).encode()


def test_the_travelling_form_reads_no_path(tmp_path):
    (path := tmp_path / "h.csv").write_text("a;*\nb;*\n")
    release = release_of(column(f"type = \"category\"; hierarchy = '{path}'"))
    for keys in ({"hierarchy": str(path)}, {"values": str(path)}, {"hierarchy": "builtin:us-zip-v1"}):
        with pytest.raises(InputError, match=r"columns\.x"):
            parse_release(travelling(**keys))
    path.unlink()
    assert parse_release(release.canonical).columns["x"].domain.values == ("a", "b")
    assert parse_release(release.canonical).digest == release.digest


HOSTILE = {
    "long": lambda: b" " * (limits.MAX_RELEASE_BYTES + 1),
    "deep": lambda: b"[" * 100_000 + b"]" * 100_000,
    "nested": lambda: travelling(values=[[[[[[[[[["a"]]]]]]]]]]),
    "many lists": lambda: b"[" + b"[]," * 2_000_000 + b"[]]",
    "digits": lambda: b'{"name": ' + b"9" * 100_000 + b"}",
    "exponent": lambda: travelling(type="number", min=0, max=7).replace(b"7", b"1e999999"),
    "huge integer": lambda: travelling(type="number", min=0, max=10**400),
    "values": lambda: travelling(values=[str(n) for n in range(limits.MAX_VALUES + 1)]),
    "levels": lambda: travelling(hierarchy=[["a"] * limits.MAX_LEVELS + ["*"]]),
    "keys": lambda: travelling(**{f"k{n}": 0 for n in range(100_000)}),
    "columns": lambda: json.dumps({"name": "n", "columns": {f"c{n}": {} for n in range(65)}}).encode(),
    "queries": lambda: json.dumps({"statistics": {"query": [dict.fromkeys("abcdefghij", 0)] * 9999}}).encode(),
    "surrogate": lambda: travelling(hierarchy=[["\ud800", "*"]]),
    "null": lambda: travelling(values=["a"], spelling=None),
    "not text": lambda: b"\xff\xfe",
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_releases_get_a_short_refusal(name):
    with pytest.raises(InputError) as caught:
        parse_release(HOSTILE[name]())
    assert len(str(caught.value).encode()) < 2000


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["*", "date", "2015-01-01"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=400)
@given(st.integers(0, 10**6), JSON)
def test_a_changed_release_parses_or_is_refused(place, value):
    tree = column('type = "category"; finest = 1; hierarchy = [["a", "g", "*"], ["b", "g", "*"]]')
    document = json.loads(release_of(PERSON + SAMPLE_COLUMNS + tree + STATISTICS.format(1)).canonical)
    every = list(places(document))
    table, key = every[place % len(every)]
    table[key] = value
    try:
        release = parse_release(json.dumps(document).encode())
    except InputError as error:
        assert str(error).replace("\n", "").encode()
    else:
        assert parse_release(release.canonical).digest == release.digest
