"""Linking by match keys: who counts once, what the ledger remembers, and what the coordinator sees."""

import hashlib
import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.core.errors import DataError, InputError, RefusedError
from fedanon.core.protocol.linking import matching
from fedanon.core.protocol.linking.keys import ByKeys
from fedanon.core.release.load import release_from_toml
from fedanon.party.outputs.view import key_tokens
from fedanon.party.outputs.view.key_tokens import NO_HASHES, Offer
from fedanon.party.prepare.check import dry_run
from fedanon.party.prepare.wording import findings
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process, site_options
from tests.support.federation import policy_with
from tests.support.ledger_world import Stop, persons_in, publish, stop_at
from tests.support.matched_world import FIELDS, export, patient, release, tables, text_of
from tests.support.world import World

ALL, NEW = release('k = 5\nform = "permuted"'), release('k = 5\nform = "permuted"\npersons = "new"')
NO_ADDRESS = dict.fromkeys(["postcode", "town", "street", "house"], "")
NO_NAME = dict.fromkeys(["given", "family", "birth_date"], "")
SITES = {
    "a": [patient(n) for n in range(30)],
    "b": [*(patient(n, family="Married") for n in range(20, 30)), *map(patient, range(30, 50))],
    "c": [*(patient(n, **NO_ADDRESS, id_end="") for n in range(45, 50)), *map(patient, range(50, 80))],
}


def ages(published):
    return sorted(pd.read_csv(io.BytesIO(published.files["view.csv"]))["age"])


def keys_of(tmp_path, *patients, **mapping):
    return read_site(ALL, export(tmp_path / "x.csv", patients), Mapping(**mapping)).view.marks


def test_everyone_is_in_the_view_once_though_record_numbers_collide_and_fields_differ(tmp_path):
    assert ages(publish(tmp_path, ALL, tables(tmp_path, ALL, SITES))) == list(range(80))


def test_two_rows_of_the_first_site_that_another_joins_count_once_and_a_repeat_picks_the_same(tmp_path):
    halves = [half for n in range(80, 90) for half in (patient(n, **NO_NAME), patient(n, **NO_ADDRESS, age=n + 10))]
    sites = {"a": [*SITES["a"], *halves, patient(0)], "b": SITES["b"], "c": list(map(patient, range(50, 90)))}
    first, again = (publish(tmp_path, ALL, tables(tmp_path, ALL, sites)) for _ in range(2))
    assert first.files == again.files
    assert sorted(age - 10 * (age >= 90) for age in ages(first)) == list(range(90))


def test_new_persons_are_recognised_by_the_keys_in_the_ledger_even_after_they_left(tmp_path):
    publish(tmp_path, NEW, tables(tmp_path, NEW, SITES))
    later = {
        "a": [patient(n, mrn=n + 500) for n in (0, *range(80, 87))],
        "b": [patient(n, mrn=n + 500, **NO_ADDRESS) for n in (*range(10), *range(87, 94))],
        "c": [patient(n, mrn=n + 500) for n in range(92, 100)],
    }
    assert ages(publish(tmp_path, NEW, tables(tmp_path, NEW, later))) == list(range(80, 100))
    other = release('k = 5\npersons = "new"', FIELDS[:3])
    with pytest.raises(RefusedError, match="in the same way"):
        publish(tmp_path, other, tables(tmp_path, other, later))
    with pytest.raises(RefusedError, match="another data set"):
        publish(tmp_path, NEW, tables(tmp_path, NEW, {s: [patient(20, mrn=900)] for s in "abc"}), dataset="other")


def test_a_changed_field_is_a_changed_row_and_a_retry_links_from_stored_keys(tmp_path):
    changed = tables(tmp_path, ALL, SITES | {"a": [patient(0, house="99"), *SITES["a"][1:]]})
    with pytest.raises(Stop):
        publish(tmp_path, ALL, tables(tmp_path, ALL, SITES), alter=stop_at("view/level 2"))
    assert persons_in(publish(tmp_path, ALL, changed | {"b": DataError("gone")})) == 80
    with pytest.raises(RefusedError, match="rows have changed"):
        publish(tmp_path, ALL, changed)


@given(st.lists(st.lists(st.tuples(st.integers(0, 6), st.integers(10, 16)), max_size=6), min_size=2, max_size=4))
def test_the_weights_are_those_of_a_plain_search_for_components(sites):
    hashes = [np.array(own, np.uint64).reshape(-1, 2) for own in sites]
    offers = [Offer.of(own, np.ones(len(own), bool), np.array([6], np.uint64), b"") for own in hashes]
    tokens = [offer.tokens(bytes(32)) for offer in offers]
    weights = ByKeys(2).weigh([one.offered for one in tokens], [tokens[0].released], insiders=1)
    persons = []
    for site, offer in enumerate(offers):
        for row, keys in enumerate(offer.hashes.tolist()):
            rows, keys = {(site, row)}, set(keys) - {0}
            for other in [other for other in persons if other[1] & keys]:
                persons.remove(other)
                rows, keys = rows | other[0], keys | other[1]
            persons.append((rows, keys))
    for rows, keys in persons:
        supplied = [(site, row) for site, row in rows if weights[site][0, row]]
        assert [site for site, _ in supplied] == ([] if 6 in keys else [min(rows)[0]])
        for site, row in rows:
            later = [(site, row) in supplied and other not in dict(rows) for other in range(site + 1, len(sites))]
            assert weights[site][1:, row].tolist() == later


def test_a_site_merges_rows_that_agree_throughout_and_sends_a_key_that_repeats():
    hashes = np.array([[1, 2], [1, 2], [3, 4], [3, 5], [0, 0], [0, 0]], np.uint64)
    offer = Offer.of(hashes, np.ones(6, bool), NO_HASHES, b"")
    assert (offer.rows.tolist(), offer.hashes.tolist()) == ([0, 2, 3, 4, 5], [[1, 2], [3, 4], [3, 5], [0, 0], [0, 0]])
    assert len(np.unique(offer.tokens(bytes(32)).offered)) == 5 * 5 - 2


def test_spellings_of_one_person_give_the_same_keys(tmp_path):
    one = patient(1, given="Zoë", family="O'Brien-Møller", birth_date="1956-04-09", sex="F", house="12")
    one |= {"postcode": "02134", "id_end": "555-12-0042"}
    other = one | {"given": " ZOE", "family": "obrien moller", "birth_date": "09/04/56 00:00+02:00", "sex": "2"}
    other |= {"postcode": "2134.0", "house": "012a", "id_end": "555120042.0"}
    expected = keys_of(tmp_path, one)
    assert expected.all() and len(set(expected[0])) == expected.size
    assert (keys_of(tmp_path, other, date_format="%d/%m/%y", codes={"sex": {"2": "female"}}) == expected).all()
    assert (keys_of(tmp_path, one | {"given": one["family"], "family": one["given"]}) == expected).any()


@pytest.mark.parametrize(
    ("field", "text"),
    [("birth_date", "1956-13-45"), ("birth_date", "03/04/1956"), ("id_end", "1.2E+11"), ("id_end", "000-00-0000"),
     ("given", "unknown"), ("family", "???"), ("sex", "1"), ("house", "none")],
)  # fmt: skip
def test_an_unreadable_field_counts_as_missing(tmp_path, field, text):
    keys = keys_of(tmp_path, patient(1, **{field: text}))
    assert (keys == keys_of(tmp_path, patient(1, **{field: ""}))).all()
    assert np.count_nonzero(keys) < np.count_nonzero(keys_of(tmp_path, patient(1)))


def test_a_spouse_a_sibling_and_a_twin_of_the_other_sex_share_no_key(tmp_path):
    others = [{"birth_date": "1950-01-01", "given": "Peter"}, {"given": "Peter", "sex": "F"}]
    household = [patient(1), *(patient(1, **one, id_end=f"12{n}45") for n, one in enumerate(others))]
    keys = np.concatenate([keys_of(tmp_path, one) for one in household])
    assert keys.any(axis=1).all() and not np.isin(keys[1:], keys[0][keys[0] > 0]).any()


def test_check_shows_who_has_usable_keys_and_too_few_stop_the_release(tmp_path):
    patients = [patient(0), patient(1, **NO_NAME), patient(2, **NO_NAME, **NO_ADDRESS)]
    said = "\n".join(findings(ALL, dry_run(ALL, export(tmp_path / "x.csv", patients))))
    assert "2 of 3 persons have a usable match key" in said and "1  have a readable given" in said
    with pytest.raises(DataError, match="no usable match key"):
        keys_of(tmp_path, patients[2])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"matched"', '"site"', "Remove it"), ('id_end = "id_end"', 'id_end = "MRN"', "names the id"),
     ("match = ", "# ", "needs the columns"), ("match = {", 'match = { sex = "s" }\n# ', "cannot tell persons apart"),
     ("match = ", 'confirm = ["x"]\nmatch = ', "tests ids")],
)  # fmt: skip
def test_a_person_table_that_cannot_work_is_refused(old, new, cause):
    with pytest.raises(InputError, match=cause):
        release_from_toml(text_of().replace(old, new))


def test_a_policy_must_allow_the_scope_and_each_field():
    def objections(**keys):
        return " ".join(policy_with(**{"person": "mrn"} | keys).objections(release(), "hub", 3))

    assert 'scope = "matched" is not allowed' in objections() and 'house may not have the role "match"' in objections()
    assert "match" not in objections(scopes=["matched"], columns={field: ["match"] for field in FIELDS})


def leaks(tmp_path):
    """What two runs' recorded traffic shows."""
    read, found, words = tables(tmp_path, NEW, SITES), set(), []
    texts = [str(one[field]) for one in SITES["a"] for field in ("given", "family", "birth_date", "street", "id_end")]
    texts += [text.lower() for text in texts]
    plain = [text.encode() for text in texts] + [hashlib.sha256(text.encode()).digest()[:8] for text in texts]
    hashes = {bytes(one)[::step] for one in read["a"].marks[read["a"].marks > 0].view("V8") for step in (1, -1)}
    hashes |= {hashlib.sha256(str(number).encode()).digest()[:8] for number in range(1, 31)}
    publish(tmp_path, ALL, tables(tmp_path, ALL, {site: own[10:16] for site, own in SITES.items()}))
    for _ in range(2):
        publish(tmp_path, NEW, read, world=(world := World(list(SITES), record=True)))
        everything = b"".join(sent.data for sent in world.traffic if not sent.step.startswith("view/level"))
        found |= {"field" for text in plain if text in everything} | {"hash" for one in hashes if one in everything}
        lists = [sent for sent in world.traffic if sent.step == "view/link" and len(sent.shape) == 2]
        lists.sort(key=lambda sent: sent.sender)
        assert len(lists) == 6 and {sent.to for sent in lists} == {"coordinator"}
        words.append(np.concatenate([np.frombuffer(sent.data, "<u8") for sent in lists]))
        rows = [np.frombuffer(sent.data, "<u8").reshape(sent.shape)[:, :-1:2] for sent in lists if sent.shape[1] > 2]
        assert len(np.intersect1d(rows[0], rows[1])) >= 10
        _, here, there = np.intersect1d(rows[0], rows[1], return_indices=True)
        keys = rows[0].shape[1]
        if np.array_equal(here % keys, there % keys):  # a token's place would say which key it is
            found.add("label")
        if max(Counter(rows[2].ravel().tolist()).values()) > 1:
            found.add("missing field")
    return found | ({"lasting token"} if len(np.intersect1d(*words)) else set())


def test_the_traffic_shows_no_field_id_or_hash_and_no_token_of_another_run(tmp_path):
    assert leaks(tmp_path) == set()


def test_the_search_of_the_traffic_finds_unkeyed_hashes(tmp_path, monkeypatch):
    monkeypatch.setattr(key_tokens, "keyed", lambda key, blocks: blocks)
    assert {"hash", "lasting token"} <= leaks(tmp_path)


def test_the_search_of_the_traffic_finds_keys_in_a_fixed_order(tmp_path, monkeypatch):
    monkeypatch.setattr(key_tokens, "shuffled_within_rows", lambda hashes, stream: hashes)
    assert leaks(tmp_path) == {"label"}


def test_the_search_of_the_traffic_finds_a_key_that_lasts(tmp_path, monkeypatch):
    async def lasting(ctx):
        return bytes(32)

    monkeypatch.setattr(matching, "token_key", lasting)
    assert leaks(tmp_path) == {"lasting token"}


def test_the_command_links_and_its_plan_and_report_give_both_risks(tmp_path):
    (spec := tmp_path / "r.toml").write_text(text_of("k = 5"))
    sites = {name: export(tmp_path / f"{name}.csv", own) for name, own in SITES.items()}
    assert "80 persons" in in_process("simulate", spec, *site_options(sites), "--out", tmp_path / "out").stdout
    assert in_process("verify", tmp_path / "out").returncode == 0
    for text in (in_process("plan", spec).stdout, (tmp_path / "out/report.html").read_text()):
        assert all(words in " ".join(text.split()) for words in ("a link is missed", "A false link", "twins"))
