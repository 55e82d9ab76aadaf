"""A dictionary accepts its own definitions and their coarsenings, whatever their spelling, and nothing else."""

import json
import random
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import pytest

from fedanon.core.errors import InputError
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.spec import column as columns
from fedanon.core.spec.coarsening import differences
from fedanon.core.spec.column import make_column
from fedanon.core.spec.dictionary import dictionary_from_toml, load_dictionary
from fedanon.core.spec.keys import defined
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import inspect_site
from tests.support.releases import STATISTICS

AGE = {"type": "number", "min": 0, "max": 99}
DOSE = {"type": "number", "min": 0, "max": 9.5, "step": 0.5}
DAY = {"type": "date", "min": "2020-01-01", "max": "2021-12-31"}
TREE = [["a", "ab", "*"], ["b", "ab", "*"], ["c", "cd", "*"], ["d", "cd", "*"]]
CODE = {"type": "category", "hierarchy": TREE}
SEX = {"type": "category", "values": ["F", "M"]}
USE = STATISTICS.replace('["diagnosis"]', '["x"]')


def made(table):
    return make_column("x", table | {"role": "statistic"}, None)


def found(asked, agreed):
    return "; ".join(differences(made(asked), made(agreed)))


@pytest.mark.parametrize(
    ("agreed", "change", "difference"),
    [
        (AGE, {"aliases": {"57": "0"}}, 'aliases."57" is "0", and in the dictionary not set'),
        (AGE, {"missing": ["57"]}, 'missing lists "57"'),
        (AGE | {"missing": ["99"]}, {"missing": []}, 'lacks the dictionary\'s "99"'),
        (AGE, {"max": 57}, "the last bin 57, and the dictionary's is 99"),
        (AGE, {"min": 1}, "min is 1"),
        (AGE, {"step": 7}, "the last bin [98, 105)"),
        (AGE, {"top_coded": True}, "top_coded is true"),
        (AGE, {"outside": "missing"}, "outside is"),
        (AGE, {"from": "other"}, 'from is "other"'),
        (AGE | {"birth_date": "born", "age_on": "2020-01-01"}, {"age_on": "2020-01-02"}, "age_on is"),
        (DOSE, {"step": 0.75}, "no whole multiple"),
        (DAY, {"unit": "week"}, "start on 2019-12-30"),
        (DAY, {"max": "2021-06-30", "unit": "month"}, "end before 2021-07-01"),
        (DAY | {"unit": "month"}, {"unit": "day"}, "not made of"),
        (CODE, {"hierarchy": [["a", "cd", "*"], *TREE[1:]]}, 'hierarchy has "a;cd"'),
        (CODE, {"hierarchy": TREE[1:]}, 'lacks the dictionary\'s "a;ab"'),
        (CODE | {"finest": 1}, {"finest": 0}, "finest is 0"),
        (SEX, {"spelling": "code"}, "spelling is"),
    ],
)
def test_a_difference_is_named(agreed, change, difference):
    assert difference in found(agreed | change, agreed)


@pytest.mark.parametrize(
    ("agreed", "change"),
    [
        (AGE, {"step": 10, "max": 90}),
        (AGE, {"step": 1, "scale": "log", "missing": ["?"], "from": "x", "outside": "refuse"}),
        (AGE | {"max": 90, "top_coded": True}, {"step": 20}),
        (DOSE, {"step": 2.5}),
        (DAY, {"unit": "quarter", "min": "2020-02-02"}),
        (CODE, {"finest": 1, "hierarchy": TREE[::-1]}),
        (SEX, {"values": None, "hierarchy": [["M", "*"], ["F", "*"]], "spelling": "text"}),
    ],
)
def test_a_coarsening_or_another_spelling_goes_through(agreed, change):
    assert not found(agreed | change, agreed)


def test_a_key_that_the_comparison_does_not_know_must_be_equal(monkeypatch):
    class Later(columns.NumberSettings):
        novel: Annotated[int, defined()] = 0

    monkeypatch.setitem(columns.SETTINGS, "number", Later)
    assert found(AGE | {"novel": 1}, AGE) == "novel is 1, and in the dictionary 0"


def _number(rng):
    table = {"type": "number", "min": rng.choice([0, 0, 0, 1]), "max": rng.choice([8, 10, 11, 11, 11.5])}
    return (
        table
        | rng.choice([{}, *({"step": step} for step in (0.5, 1, 1.5, 2, 3, 4))])
        | {"top_coded": rng.random() < 0.3}
    )


def _date(rng):
    first, last = (
        rng.choice(["2018-01-01"] * 3 + ["2018-02-01"]),
        rng.choice(["2018-12-31", "2018-12-30", "2018-09-30"]),
    )
    return {"type": "date", "min": first, "max": last, "unit": rng.choice(["day", "week", "month", "quarter", "year"])}


def _category(rng):
    lines = rng.choice([TREE, TREE, TREE[::-1], TREE[1:], [["a", "cd", "*"], *TREE[1:]]])
    return {"type": "category", "hierarchy": lines, "finest": rng.randrange(2)}


CELLS = {
    _number: [f"{quarters / 4:g}" for quarters in range(-8, 80)],
    _date: [str(date(2017, 12, 1) + timedelta(days)) for days in range(450)],
    _category: ["a", "b", "c", "d", "A", "e"],
}


def codes(table, source):
    """Each row's code, by the reader that a node uses."""
    release = {"name": "r", "columns": {"x": table | {"role": "statistic"}}, "person": {"id": "id", "scope": "site"}}
    query = {"name": "q", "kind": "count", "by": ["x"]}
    release["statistics"] = {"epsilon": 1.0, "sites_per_person": 1, "query": [query]}
    read = inspect_site(parse_release(json.dumps(release).encode()), source, Mapping()).tables["statistics"]
    return read.codes["x"].tolist()


@pytest.mark.parametrize("draw", CELLS, ids=lambda draw: draw.__name__)
def test_whatever_is_accepted_maps_every_value_to_a_function_of_the_dictionarys(draw, tmp_path):
    rng, cells, source, read = random.Random(12), CELLS[draw], tmp_path / "cells.csv", []
    source.write_text("id,x\n" + "".join(f"p{row:04},{cell}\n" for row, cell in enumerate(cells)))
    while len(read) < 40:
        table = draw(rng) | rng.choice([{}] * 8 + [{"missing": [cells[2]]}, {"aliases": {cells[40 % len(cells)]: "?"}}])
        try:
            read.append((table, made(table), codes(table, source)))
        except InputError:
            continue
    verdicts = []
    for agreed, agreed_column, agreed_codes in read:
        whole = draw is _number and "step" not in agreed  # a fraction is no value of such a column
        rows = [row for row, cell in enumerate(cells) if not (whole and "." in cell)]
        for asked, asked_column, asked_codes in read:
            pairs = {(agreed_codes[row], asked_codes[row]) for row in rows}
            is_function = len(pairs) == len(dict(pairs))
            accepted = not any(differences(asked_column, agreed_column))
            assert is_function or not accepted, (agreed, asked)
            verdicts.append((accepted and len(set(asked_codes)) < len(set(agreed_codes)), is_function))
    # Some true coarsenings were accepted, and accepting everything would have failed.
    assert (True, True) in verdicts and (False, False) in verdicts


def test_a_release_file_takes_its_definitions_and_may_coarsen_them(tmp_path):
    (tmp_path / "agreed").mkdir()
    (tmp_path / "agreed/tree.csv").write_text("a;ab;*\nb;ab;*\nc;cd;*\n")
    (tmp_path / "agreed/columns.toml").write_text(
        '[person]\nid = "id"\nscope = "site"\n[columns.x]\ntype = "category"\nhierarchy = "tree.csv"\n'
        '[columns.zip]\ntype = "category"\nhierarchy = "builtin:us-zip-v1"\nfinest = 2\n'
    )
    dictionary = load_dictionary(tmp_path / "agreed/columns.toml")
    text = 'name = "r"\ndictionary = "agreed/columns.toml"\n[columns.x]\nrole = "statistic"\nfinest = 1\n'
    for own in ("", 'type = "category"\nhierarchy = "builtin:us-zip-v1"\n'):
        release = release_from_toml(f'{text}[columns.zip]\nrole = "statistic"\nfinest = 3\n{own}{USE}', tmp_path)
        assert [column.domain.size for column in release.columns.values()] == [2, 100]
        assert not list(dictionary.objections(parse_release(release.canonical)))
    other = release_from_toml(f'{text}[person]\nkeep = "last"\n{USE}', tmp_path)
    assert list(dictionary.objections(other)) == ['[person]: keep is "last", and in the dictionary "first"']
    with pytest.raises(InputError, match=r'columns.zap: .*not in the dictionary. Did you mean "zip"'):
        release_from_toml(f'{text}[columns.zap]\nrole = "statistic"\n{USE}', tmp_path)
    with pytest.raises(InputError, match="dictionary: unknown key"):
        parse_release(json.dumps(other.document | {"dictionary": "agreed/columns.toml"}).encode())


def test_the_fingerprint_follows_the_meaning():
    def fingerprint(keys):
        return dictionary_from_toml(f'[columns.x]\ntype = "category"\n{keys}', Path()).fingerprint

    assert fingerprint('values = ["F", "M"]') == fingerprint('missing = []\nhierarchy = [["M", "*"], ["F", "*"]]')
    assert fingerprint('values = ["F", "M"]') != fingerprint('values = ["F", "M"]\naliases = { W = "F" }')
    with pytest.raises(InputError, match=r"columns.x.role: each release chooses"):
        fingerprint('values = ["F"]\nrole = "quasi"')
