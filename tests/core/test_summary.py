"""The officer's summary of generated releases of every kind: it names all that is read, in 300 words that she knows."""

import random
import re

import numpy as np
import pytest
import tomlkit

from fedanon.core.outputs import KINDS, seated
from fedanon.core.release import summary
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.outline import what_is_read
from fedanon.core.release.summary import MOST_WORDS, READ, Setting, summarize
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import read
from tests.support.series_world import OUTCOME, QUASI, Series, column, random_row

NUMBER, DAYS = {"type": "number", "min": 0, "max": 9}, {"type": "number", "min": 0, "max": 9, "top_coded": True}
# A column of each way to be read. No name is a part of another.
COLUMNS = {
    "plain": NUMBER,
    "renamed": NUMBER | {"from": "original"},
    "age": DAYS | {"birth_date": "born", "age_on": "seen"},
    "stay": DAYS | {"days": ["came", "went"]},
    "highest": NUMBER | {"from": "level", "take": "max"},
    "flagged": {"type": "flag", "from": "code", "starts_with": ["E"]},
    "treated": {"type": "flag", "events": "pill", "window": [1, 9]},
}
MATCH = {"given": "forename", "family": "surname", "birth_date": "birthday"}
PERSONS = [
    {"scope": "site", "order_by": "visited"},
    {"scope": "federation", "confirm": ["birthday", "gender"]},
    {"scope": "matched", "match": MATCH},
]
HEADINGS = "ident plain original born seen came went level code visited birthday gender forename surname entered"
HEADINGS += " unused id age zone outcome lab given family dob sex zip"
TERMS = (
    "[α-ωℓ]|\\b(view|class|ledger|seat|trustee|node|site|quasi|cohort|budget|roster|release|policy|dictionary|k)s?\\b"
)


def generated(rng):
    """One or two outputs, over some of the columns."""
    one, two, three, deciding = rng.sample(sorted(COLUMNS), 4)
    roles, noisy = dict.fromkeys((one, two, three, deciding), "statistic"), {"epsilon": 1.0, "sites_per_person": 3}
    number, other = sorted((one, two, three), key=lambda name: COLUMNS[name]["type"] == "flag")[::2]
    tables = {
        "view": {"view": {"k": 10, "l": 2}},
        "sample": {"view": {"k": 40, "private": noisy | {"rate": 0.1}}},
        "statistics": {"statistics": noisy | {"query": [{"name": "n", "kind": "count", "by": [three]}]}},
        "synthetic": {"synthetic": noisy | {"delta": 1e-9, "columns": [two, three]}},
        "model": {"model": [{"name": "m", "kind": "table", "columns": [one], "by": [three]}]},
        "regression": {"model": [{"name": "m", "kind": "linear", "outcome": number, "covariates": [other]}]},
    }
    document = {"name": "generated", "purpose": "To plan clinics", "person": {"id": "ident"} | rng.choice(PERSONS)}
    for chosen in rng.sample(sorted(tables), rng.choice([1, 2])):
        document |= tables[chosen]
    roles |= {one: "quasi", two: "sensitive"} if "view" in document else {}
    if rng.random() < 0.5:
        document["cohort"] = {deciding: {"in": ["yes"]} if COLUMNS[deciding]["type"] == "flag" else {"min": 1}}
    if "treated" in roles:
        sets = {
            "pill": {"table": "drugs", "codes": {"atc": ["A"]}},
            "ill": {"table": "conditions", "codes": {"x": ["B"]}},
        }
        index = rng.choice([{"date": "entered"}, {"events": "ill"}])
        document |= {"index": index, "events": {name: sets[name] for name in ("pill", index.get("events", "pill"))}}
    document["columns"] = {name: COLUMNS[name] | {"role": role} for name, role in roles.items()}
    return release_from_toml(tomlkit.dumps(document))


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    rng, found = random.Random(1), []
    for scope in ("federation", "matched"):
        series, numbers = Series(tmp_path_factory.mktemp(scope), scope), np.random.default_rng(1)
        exports = {
            site: {10 * row + place: random_row(numbers) for row in range(9)} for place, site in enumerate("abc")
        }
        series.publish(series.release("first", QUASI + OUTCOME), exports)
        found.append(series.release("second", QUASI + OUTCOME + column("lab", more="l = 2"), "first"))
    found += [seated(generated(rng), 3, number % 2 == 0) for number in range(40)]
    assert all(any(kind.is_in(release) for release in found) for kind in KINDS)
    return found


@pytest.fixture(scope="module")
def really_read(releases, tmp_path_factory):
    """For each release, the columns that a site takes from its persons' table, and the events that it looks for."""
    pytest.importorskip("duckdb")
    from fedanon.party.tables.timelines import read as timelines

    folder, extract, tables_of, found = tmp_path_factory.mktemp("site"), read.extract, timelines.tables_of, []
    (folder / "persons.csv").write_text("\n".join(map(",".join, [HEADINGS.split(), "1" * len(HEADINGS.split())])))
    (folder / "events.csv").write_text("ident,day,code\n1,2020-01-01,A\n")
    events = {"source": str(folder / "events.csv"), "date": "day", "code": "code"}
    tables = {"drugs": events | {"system": "atc"}, "conditions": events | {"system": "x"}}

    def watched(*arguments):
        taken = extract(*arguments)
        found[-1] |= set(taken.columns)
        return taken

    def watched_events(*arguments):
        taken = tables_of(*arguments)
        found[-1] |= {*taken.persons.headings, *taken.events, *(name for one in taken.all for name in one.sets)}
        return taken

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(read, "extract", watched)
        patch.setattr(timelines, "tables_of", watched_events)
        for release in releases:
            found.append(set())
            read.inspect_site(release, folder / "persons.csv", Mapping.model_validate({"tables": tables}), False)
    assert {"birthday", "visited", "forename", "entered", "conditions", "pill"} <= set().union(*found)
    return found


def summary_of(release):
    return summarize(release, Setting("The Institute", "patients", "abc", True, {}))


def unnamed(releases, really_read, words_of):
    return [names - set(re.findall(r"\w+", words_of(one))) for one, names in zip(releases, really_read, strict=True)]


def in_the_summary(release):
    return " ".join(summary_of(release).sections[READ])


def test_what_is_read_names_every_column_that_a_site_reads(releases, really_read):
    assert not any(unnamed(releases, really_read, in_the_summary))
    assert not any(unnamed(releases, really_read, lambda release: " ".join(what_is_read(release))))


def test_a_summary_that_hid_where_a_column_comes_from_would_be_found(releases, really_read, monkeypatch):
    monkeypatch.setattr(summary, "_with_origin", lambda column, named: column.name)
    assert "born" in set().union(*unnamed(releases, really_read, in_the_summary))


def test_it_has_300_words_invented_rows_and_no_symbol_or_term_of_ours(releases):
    for own in map(summary_of, releases):
        text = " ".join(item for items in own.sections.values() for item in items)
        assert 80 < own.words <= MOST_WORDS and not re.search(TERMS, text, re.IGNORECASE), text
        assert own.samples
