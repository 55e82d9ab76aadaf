"""Match keys on what registers really hold: second records, twins, forms of names, and stand-ins."""

import csv
from itertools import combinations
from typing import get_args

import numpy as np
import pytest

from fedanon.core.protocol.linking.keys import ByKeys
from fedanon.core.spec.match import Match, MatchField
from fedanon.party.outputs.view.key_tokens import NO_HASHES, Offer
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from fedanon.party.upgrades.blanked_keys import as_sent_then
from tests.support.commands import in_process, site_options
from tests.support.matched_world import FIELDS, patient, release, text_of

NAMES, POSTCODE, ADDRESS = FIELDS[:3], [*FIELDS[:3], "postcode"], [*FIELDS[:3], *FIELDS[4:8]]
OTHERS = [patient(number) for number in range(100, 130)]

# Each pair is one person.
FORMS = [
    ({"family": "van den Oeverk"}, {"family": "Oeverk"}),
    ({"family": "de la Torrin"}, {"family": "Torrin, de la"}),
    ({"family": "Van Dyke"}, {"family": "Vandyke"}),
    ({"family": "al-Rashed"}, {"family": "Rashed"}),
    ({"family": "Quiroga Belmonte"}, {"family": "Quiroga"}),
    ({"family": "Ashby-Tolland"}, {"family": "Tolland"}),
    ({"family": "Tolland Ashby"}, {"family": "Ashby Tolland"}),
    ({"family": "Prof. Dr. med. Ehrl"}, {"family": "Ehrl"}),
    ({"family": "Wray III"}, {"family": "Wray"}),
    ({"given": "Mrs Ida"}, {"given": "Ida"}),
    ({"given": "Ida Louise"}, {"given": "Ida L."}),
    ({"birth_date": "1971-02-11"}, {"birth_date": "1971-11-02"}),
    ({"birth_date": "2060-02-15"}, {"birth_date": "1960-02-15"}),
    ({"family": "Null"}, {"given": patient(13)["given"].upper(), "family": "NULL"}),
    ({"given": "Nan"}, {"given": "Nan"}),
    ({"given": "Bo", "family": "Blank"}, {"given": "Bo", "family": "Blank"}),
]
# Each pair is two persons.
STRANGERS = [
    ({"given": "Baby Girl", "family": "Orr"}, {"given": "BABYGIRL", "family": "Tull"}),
    ({"given": "Twin A", "family": "Orr"}, {"given": "Twin B", "family": "Tull"}),
    ({"given": "Jane", "family": "Doe"}, {"given": "JANE", "family": "DOE"}),
    ({"given": "Unk", "family": "Unknown Male"}, {"given": "UNK", "family": "Unknown Male"}),
    ({"given": "N.N.", "family": "Inconnu"}, {"given": "NN", "family": "Inconnu"}),
    ({"given": "NULL", "family": "NULL"}, {"given": "NULL", "family": "NULL"}),
    ({"birth_date": "1900-01-01"}, {"birth_date": "1900-01-01"}),
    ({"birth_date": "9999-12-31"}, {"birth_date": "9999-12-31"}),
    ({"birth_date": "1899-12-30"}, {"birth_date": "1899-12-30"}),
    ({"birth_date": "1900-01-01"}, {"birth_date": "2000-01-01"}),
    ({"birth_date": "1921-06-15"}, {"birth_date": "2021-06-15"}),
    ({"family": "Orr", "postcode": "99999"}, {"family": "Tull", "postcode": "99999"}),
]


def export(path, patients):
    rows = [{"mrn": place} | one for place, one in enumerate(patients)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def counted(folder, fields, *sites, **mapping):
    """How many persons the linker makes of these sites' patients."""
    spec, tokens = release(fields=fields), []
    for patients in sites:
        hashes = read_site(spec, export(folder / "x.csv", patients), Mapping(**mapping)).view.marks
        tokens.append(Offer.of(hashes, np.ones(len(hashes), bool), NO_HASHES, b"").tokens(bytes(32)).offered)
    return sum(int(own[0].sum()) for own in ByKeys(len(spec.match.keys)).weigh(tokens, [], insiders=0))


def sides(pairs, first=0):
    return [[patient(number, **pair[side]) for number, pair in enumerate(pairs, first)] for side in (0, 1)]


@pytest.mark.parametrize(
    "second",
    [{"postcode": "77001", "street": "Mill Lane"}, {"family": "Married"}, {"given": "Acabba"}, {"given": "Dr Acababa"},
     {"birth_date": "1931-03-02"}, {"birth_date": ""}, {"house": ""}],
)  # fmt: skip
@pytest.mark.parametrize("fields", [ADDRESS, FIELDS])
def test_a_patient_who_was_registered_twice_counts_once(tmp_path, fields, second):
    assert counted(tmp_path, fields, [patient(1), patient(1, **second)], [patient(1)]) == 1


@pytest.mark.parametrize("fields", [POSTCODE, ADDRESS, FIELDS])
def test_a_site_keeps_its_twins_and_a_father_and_son_apart_and_each_is_still_linked(tmp_path, fields):
    others = [{"given": "Ida"}, {"given": "Mary Kate"}, {"given": "Mary Jane"}]
    others += [{"given": "Paul"}, {"given": "Paula"}] * (fields == FIELDS)  # without an id they have no key apart
    household = [patient(1, **one, id_end=f"12{n}45") for n, one in enumerate([*others, {}])]
    household.append(patient(1, birth_date="1960-07-19", id_end="8888"))
    for elsewhere in (household[0], household[-1]):
        assert counted(tmp_path, fields, household, [elsewhere]) == len(household)


@pytest.mark.parametrize("pair", range(len(FORMS)))
def test_the_forms_of_one_name_or_date_are_linked(tmp_path, pair):
    assert counted(tmp_path, NAMES, *sides([FORMS[pair]], pair)) == 1


@pytest.mark.parametrize("pair", STRANGERS)
def test_strangers_are_not_linked_by_a_stand_in(tmp_path, pair):
    assert counted(tmp_path, POSTCODE, *([*own, *OTHERS] for own in sides([pair]))) == len(OTHERS) + 2


@pytest.mark.parametrize(
    ("field", "common", "other"), [("birth_date", "1955-05-05", "family"), ("given", "Nyfödd", "family")]
)
def test_a_value_that_is_far_too_common_is_missing_unless_the_site_vouches_for_it(tmp_path, field, common, other):
    here = [patient(n, **{field: common}) for n in range(12)]
    there = [one | {other: "Z" + one[other]} for one in here]
    sites = [*here, *OTHERS], [*there, *OTHERS]
    assert counted(tmp_path, POSTCODE, *sites) == len(OTHERS) + 24
    assert counted(tmp_path, POSTCODE, *sites, genuine=[common]) == len(OTHERS) + 12


def test_one_patient_under_many_record_numbers_is_no_stand_in(tmp_path):
    assert counted(tmp_path, NAMES, [*[patient(1)] * 12, *OTHERS], [patient(1)]) == len(OTHERS) + 1


def test_the_commands_link_the_forms_and_list_the_stand_ins(tmp_path):
    (spec := tmp_path / "r.toml").write_text(text_of("k = 5", POSTCODE))
    north, south = ([*forms, *strangers] for forms, strangers in zip(sides(FORMS), sides(STRANGERS, 20), strict=True))
    north += [*OTHERS, *(one | {"postcode": "77001"} for one in OTHERS[:10])]
    sites = {"a": export(tmp_path / "a.csv", north), "b": export(tmp_path / "b.csv", [*south, *OTHERS])}
    said = in_process("check", spec, sites["a"], "--no-preview").stdout
    assert all(f'"{text}" looks like a stand-in' in said for text in ("Baby Girl", "Doe", "1900-01-01", "99999"))
    made = in_process("simulate", spec, *site_options(sites), "--out", tmp_path / "out")
    assert f"{len(FORMS) + 2 * len(STRANGERS) + len(OTHERS)} persons" in made.stdout
    assert "Baby Girl" not in made.stdout + made.stderr


# The keys of 0.2.0, as their fields' first letters, and the field that made each needless.
EARLIER = "gfi bi-t bti bhi shi gsi fsi gphi gfb gbp gbth fbs bsh gfts gfph gbt-p gbs-i fbp-i fbth-i bph-i bps-i"
EARLIER += " btsh-i gpsh-i gfps-i gfsh-i"


def test_an_earlier_tree_fits_the_keys_of_any_fields_and_sends_what_it_sent():
    fields = [field for field in get_args(MatchField) if field != "sex"]
    for named in (own for size in range(2, 9) for own in combinations(fields, size)):
        letters, keys = {field[0] for field in named}, [key.partition("-") for key in EARLIER.split()]
        earlier = sum(set(needs) <= letters and unless not in letters for needs, _, unless in keys)
        assert len(Match.model_construct(**{field: field for field in named}).keys) >= earlier
    stored = np.array([[1, 2], [3, 4], [3, 0]], np.uint64)
    assert as_sent_then(stored, 3).tolist() == [[1, 2, 0], [0, 4, 0], [0, 0, 0]]
