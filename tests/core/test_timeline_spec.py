"""Sets of events, the index and windows: in a release file, a dictionary, the plan and a policy."""

import re

import pytest

from fedanon._console.upload import load_with_files
from fedanon.core.errors import InputError
from fedanon.core.release.definitions import in_full
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.spec.dictionary import dictionary_from_toml
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.node.terms import packed

PERSON = '[person]\nid = "id"\nscope = "site"\n'
EVENTS = """
[events]
metformin = { table = "drugs", codes = { omop = [1503297], atc = ["A10BA02"] }, descendants = true }
kidney = { table = "conditions", codes = { icd10 = ["N18*"] }, label = "kidney disease" }
stroke = { table = "conditions", codes = { icd10 = ["I63*"] } }
hba1c = { table = "measurements", codes.loinc = ["4548-4"], unit = "%", factors = { "mmol/mol" = [0.0915, 2.15] } }
"""
INDEX = '[index]\nevents = "metformin"\nobserved_before = 365\n'
COLUMNS = {
    "age": 'type = "number", birth_date = "dob", age_on = "index", min = 0, max = 110',
    "kidney": 'type = "flag", events = "kidney", window = [-365, -1]',
    "hba1c": 'type = "number", events = "hba1c", take = "last", window = [-inf, 0], min = 3, max = 20, step = 0.1',
    "stroke": 'type = "flag", events = "stroke", window = [1, 1825]',
    "days": 'type = "number", until = "stroke", window = [1, 1825], min = 0, max = 1825',
}
OUTPUT = '[statistics]\nepsilon = 1\nsites_per_person = 3\n[[statistics.query]]\nname = "n"\nkind = "count"\nby = {}\n'


def text(columns=COLUMNS, timeline=EVENTS + INDEX, top=""):
    declared = "".join(
        f'{name} = {{ role = "statistic"{", " * bool(keys)}{keys} }}\n' for name, keys in columns.items()
    )
    queries = "".join(f'[[statistics.query]]\nname = "{name}"\nkind = "count"\nby = ["{name}"]\n' for name in columns)
    return f'name = "t"\n{top}\n{PERSON}{timeline}[columns]\n{declared}{OUTPUT.format([])}{queries}'


def dictionary_text(timeline=EVENTS + INDEX):
    return PERSON + timeline + "[columns]\n" + "".join(f"{name} = {{ {keys} }}\n" for name, keys in COLUMNS.items())


def test_the_plan_says_each_definition_in_a_sentence():
    release = parse_release(release_from_toml(text()).canonical)
    plan = " ".join(describe(release).split())
    for sentence in (
        '"yes" for kidney in the 365 days before the first metformin, and otherwise "no", or missing',
        '"yes" for stroke in the 1,825 days after the first metformin, before follow-up ends',
        "the last value of hba1c at any time before the first metformin or on that day",
        "the whole years from dob to the first metformin",
        "on the day of the first metformin, and were for the 365 days before it",
        'kidney, labelled "kidney disease", stands for conditions coded "N18*" in icd10.',
        'one in "mmol/mol" is multiplied by 0.0915, plus 2.15',
        "Each site sees only its own events",
    ):
        assert sentence in plan
    assert 'In icd10, kidney has the codes "N18*".' in in_full(release)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[-365, -1]", "[-1, -365]", "columns.kidney.window: must be a first and a last day"),
        ("[-365, -1]", "[inf, inf]", "must be a first and a last day"),
        ('events = "kidney"', 'events = "kidny"', 'Did you mean "kidney"'),
        (INDEX, "", "columns.kidney: counts days from an index"),
        (PERSON, "", "need [person]"),
        (', unit = "%", factors = { "mmol/mol" = [0.0915, 2.15] }', "", "events.hba1c.unit: sites measure in"),
        ('take = "last", ', "", "columns.hba1c.take: a number of events"),
        ('until = "stroke", window = [1, 1825]', 'until = "stroke"', "starts on day 0 or later"),
        ('until = "stroke"', 'until = "stroke", events = "stroke"', "does not go with"),
        ("omop = [1503297]", 'omop = ["15*"]', "omop takes whole concept ids"),
        ('"N18*"', '"*"', "is no code"),
        ('"N18*"', '"1.5E+15"', "rounded by a spreadsheet"),
        (', codes = { icd10 = ["I63*"] }', "", "events.stroke: needs its codes"),
        ("observed_before = 365", "date = 2020-01-01", "Give one of them"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(old, new, cause):
    assert old in text()
    with pytest.raises(InputError, match=re.escape(cause)):
        release_from_toml(text().replace(old, new))


@pytest.mark.parametrize(
    "saved",
    ["N18.3\nN19\n", "code\r\nN18.3\r\n\r\nN19\r\n", 'Kidney\nterm;Code\n"Stage 3; chronic";N18.3\nOther;N19\n'],
)
def test_codes_come_from_a_file_that_only_the_users_own_release_can_name(tmp_path, saved):
    (tmp_path / "kidney.csv").write_text(saved)
    named = text().replace('["N18*"]', '"kidney.csv"')
    release = release_from_toml(named, tmp_path)
    assert release.timeline.sets["kidney"].codes == {"icd10": ["N18.3", "N19"]}
    with pytest.raises(InputError, match="must be a list"):
        parse_release(release.canonical.replace(b'["N18.3","N19"]', b'"kidney.csv"'))
    for word in ("icd10", "label"):
        with pytest.raises(InputError, match="can name only the files that come with it"):
            load_with_files(named.replace('icd10 = "kidney', f'{word} = "../kidney'), {}, {})
    (tmp_path / "columns.toml").write_text(dictionary_text().replace('["N18*"]', '"kidney.csv"'))
    assert set(packed(tmp_path / "columns.toml")) == {"columns.toml", "kidney.csv"}


def test_a_release_takes_from_the_dictionary_only_what_it_uses(tmp_path):
    (tmp_path / "d.toml").write_text(dictionary_text())
    agreed = dictionary_from_toml(dictionary_text(), tmp_path)
    release = release_from_toml(text({"kidney": ""}, "", 'dictionary = "d.toml"'), tmp_path)
    assert set(release.timeline.sets) == {"kidney", "metformin"} and not list(agreed.objections(release))
    assert not release_from_toml(text({}, "", 'dictionary = "d.toml"'), tmp_path).cohort
    assert release_from_toml(text({}, "", 'dictionary = "d.toml"\nindex = true'), tmp_path).cohort
    for old, new, objection in [("N18*", "B20*", "events kidney: codes is"), ("-365", "-2", "kidney: window is")]:
        assert objection in " ".join(agreed.objections(release_from_toml(text().replace(old, new))))
        assert dictionary_from_toml(dictionary_text().replace(old, new), tmp_path).fingerprint != agreed.fingerprint


def dataset(tmp_path, has_dictionary=True, **keys):
    policy = {
        "columns": {name: ["statistic"] for name in ("dob", "metformin", "kidney", "hba1c", "stroke", "index")},
        "cohort": ["metformin", "index"],
        "takes": ["last"],
        "derived": ["flag", "days", "age_on"],
        "launchers": ["hub"],
        "person": "id",
        "scopes": ["site"],
    }
    agreed = dictionary_from_toml(dictionary_text(), tmp_path) if has_dictionary else None
    return Dataset("d", "", Policy.model_validate(policy | keys), dictionary=agreed)


FIXED = "[index]\ndate = 2020-01-01\n"


@pytest.mark.parametrize(
    ("keys", "index", "objection"),
    [
        ({}, INDEX, ""),
        ({"cohort": []}, INDEX, "metformin may not decide a cohort"),
        ({"columns": {}}, INDEX, 'kidney may not have the role "statistic"'),
        ({"derived": ["flag"]}, INDEX, 'days is derived by "days"'),
        ({"has_dictionary": False}, INDEX, "kidney is no set of the dictionary, and conditions may not have the role"),
        ({"has_dictionary": False}, INDEX, "the policy's `cohort` lacks drugs"),
        ({"finest": {"hba1c": {"step": 1}}}, INDEX, "hba1c needs step = 1 or more"),
        ({"finest": {"stroke": {"step": 1, "unit": "month"}}}, FIXED, "days needs step = 30 or more"),
        ({"finest": {"metformin": {"step": 1, "unit": "year"}}}, INDEX, "days needs step = 365 or more"),
        ({"finest": {"kidney": {"unit": "year"}}}, INDEX, ""),
        ({"finest": {"stroke": {"step": 1}}}, FIXED, "days needs an index that is not a fixed day"),
    ],
)
def test_the_policy_covers_events_and_windows(tmp_path, keys, index, objection):
    found = "; ".join(
        dataset(tmp_path, **keys).objections_to(release_from_toml(text(timeline=EVENTS + index)), "hub", 3, True)
    )
    assert objection in found and bool(objection) == bool(found)


def test_an_index_that_is_not_the_dictionarys_waits_for_the_officer(tmp_path):
    assert dataset(tmp_path).unagreed(release_from_toml(text())) == []
    for index in (FIXED, INDEX.replace("365", "364"), INDEX.replace("metformin", "kidney")):
        assert dataset(tmp_path).unagreed(release_from_toml(text(timeline=EVENTS + index))) == ["the index"]
