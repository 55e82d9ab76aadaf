"""`fedanon count`: it runs at once within the allowance, and is refused beyond it without holding anything up."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import fedanon
from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.release.count import count_release
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.spec.dictionary import dictionary_from_toml
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.node.dataset import Dataset
from tests.support import federation as support
from tests.support.commands import in_process
from tests.support.federation import Federation, policy_with
from tests.support.releases import COLUMNS, DICTIONARY, STATISTICS, STUDY

LINKED = '[person]\nid = "id"\nscope = "federation"\nconfirm = []\n'
KEYS = {
    "approve": "manual",
    "columns": {name: ["quasi", "sensitive", "statistic"] for name in ("age", "sex", "diagnosis")},
    "largest_epsilon": 100,
    "budget_epsilon": 300,
    "count_allowance": 200,
}


def federation_with(folder, monkeypatch, text=DICTIONARY, **keys):
    federation, dictionary = Federation(folder, **KEYS | keys), dictionary_from_toml(text, folder)
    (federation.homes["hub"].path / "columns.toml").write_text(text)
    monkeypatch.setattr(
        support, "WithoutDictionary", lambda *given, **named: replace(Dataset(*given, **named), dictionary=dictionary)
    )
    return federation, dictionary


def test_counts_run_at_once_until_the_allowance_is_spent_and_hold_nothing_up(tmp_path, monkeypatch):
    federation, _ = federation_with(tmp_path, monkeypatch, DICTIONARY + LINKED, checked=True, person="id")
    everyone = pd.concat(map(pd.read_csv, federation.sources.values()))
    everyone[:60].to_csv(federation.sources["north"], index=False)
    old, hub = everyone[(everyone["age"] >= 50) & (everyone["sex"] == "F")], federation.homes["hub"].path

    def ask():
        done = in_process("count", hub, "--where", "age>=50", "sex=F", "--epsilon", 100)
        assert done.stdout.startswith(f"{len(old)} persons (95% interval {len(old)} to {len(old)})"), done.stderr
        table = fedanon.count(hub, ["age >= 50", "sex != M"], by="diagnosis", epsilon=100)
        assert dict(zip(table["diagnosis"], table["value"], strict=True)) == {**old["diagnosis"].value_counts(), "?": 0}
        done = in_process("count", hub, "--where", "age<50")
        assert done.returncode == 3 and "the allowance for counts has 0 left of 200" in done.stderr

    async def scenario():
        await asyncio.to_thread(ask)
        run = await federation.submit(COLUMNS + LINKED + STATISTICS)
        await support.settled()
        for site in federation.sites:
            [job] = federation.approvals(site).pending(federation.roster)
            assert job.id == run and federation.approvals(site).state_of(job).hold is None

    federation.test(scenario)
    asked = [entry["name"] for entry in federation.audit("south").entries() if entry["event"] == "requested"]
    assert asked[:3] == [
        "count where age>=50 and sex=F",
        "count where age >= 50 and sex != M by diagnosis",
        "count where age<50",
    ]


def test_a_count_waits_for_the_officer_without_an_allowance_or_beside_a_view(tmp_path, monkeypatch):
    federation, dictionary = federation_with(tmp_path, monkeypatch)
    federation.policies["south"] = policy_with(**KEYS | {"count_allowance": 0, "cohort": ["age"]})
    federation.policies["west"] = policy_with(**KEYS, counts_beside_views=True)

    async def waits_at():
        with pytest.raises(MemberError, match="stays pending"):
            await federation.launcher().count(dictionary, ["age>=50"], wait=1)
        await support.settled()
        [state] = (await federation.launcher().overview()).pending
        await federation.launcher().cancel(state.id)
        return [site for site in federation.sites if site in state.text]

    async def scenario():
        assert await waits_at() == ["south"]
        await federation.release(STUDY, approve=True)
        assert await waits_at() == ["north", "south"]

    federation.test(scenario)


def test_nothing_else_draws_on_the_allowance_and_counts_draw_on_nothing_else(tmp_path):
    budget = Budget(tmp_path, "data", 3, 0, allowance=1)
    count, other = Cost(b"count", "c", "statistics", 0.4, 0, on_allowance=True), Cost(b"other", "o", "statistics", 1, 0)
    assert (budget.room_for(count), budget.room_for(other)) == (2, 2)
    budget.charge(count, b"")
    budget.charge(replace(other, epsilon=2), b"")
    assert (budget.room_for(count), budget.room_for(replace(other, epsilon=0.1))) == (1, 0)
    with pytest.raises(RefusedError, match=r"allowance for counts has 0\.6 left of 1"):
        budget.charge(replace(count, run=b"large", epsilon=0.7), b"")


@pytest.mark.parametrize(
    "text", [STUDY + STATISTICS, COLUMNS + STATISTICS + '[[statistics.query]]\nname = "n"\nkind = "count"']
)
def test_only_a_lone_count_may_ask_for_the_allowance(text):
    with pytest.raises(InputError, match="on_allowance"):
        release_from_toml(text.replace("[statistics]", "[statistics]\non_allowance = true"))


WORDS = dictionary_from_toml(
    """[events.sugar]
table = "conditions"
codes = { icd10 = ["E11*"] }
[index]
date = "day"
[columns]
age = { type = "number", min = 0, max = 100, step = 5 }
visits = { type = "number", min = 0, max = 9 }
level = { type = "number", min = 0, max = 9, step = 0.5 }
day = { type = "date", min = 2020-01-01, max = 2021-12-31, unit = "month" }
ward = { type = "category", hierarchy = [["a", "A", "*"], ["b, c", "A", "*"], ["d", "D", "*"]] }
diabetic = { type = "flag", events = "sugar", window = [-365, 0] }
"""
    + LINKED,
    Path(),
)


@pytest.mark.parametrize(
    ("where", "cohort"),
    [
        (["age>=80"], {"min": 80}),
        (["age >= 65", "age<80"], {"min": 65, "max": 79}),
        (["visits > 1", "visits<=4"], {"min": 2, "max": 4}),
        (["level<6.5"], {"max": 6.4}),
        (["day<2021-01-01"], {"max": "2020-12-31"}),
        (["ward=a,d"], {"in": ["a", "d"]}),
        (["ward=b, c"], {"in": ["b, c"]}),
        (["ward!=A"], {"in": ["d"]}),
        (["diabetic=yes"], {"in": ["yes"]}),
    ],
)
def test_a_condition_becomes_a_cohort_that_the_dictionary_accepts(where, cohort):
    release = count_release(WORDS, where, None, 0.1, 3)
    assert list(release.document["cohort"].values()) == [cohort] and not list(WORDS.objections(release))


def test_only_what_statistics_may_read_can_aim_a_count():
    def refused(document, **columns):
        policy = policy_with(**KEYS | {"columns": columns, "person": "id", "cohort": [], "derived": ["flag"]})
        objections = policy.objections(parse_release(json.dumps(document).encode()), "hub", 3, four_seats=True)
        return [one.split()[0] for one in objections if "may not decide a cohort" in one]

    by_ward = count_release(WORDS, ["ward=a"], None, 0.1, 3).document
    assert not refused(by_ward, ward=["statistic"])
    by_ward["columns"]["ward"]["role"] = "sensitive"
    assert refused(by_ward, ward=["sensitive"]) == ["ward"]
    from_index = count_release(WORDS, ["diabetic=yes"], None, 0.1, 3).document
    assert refused(from_index, sugar=["statistic"]) == ["day"]
    assert not refused(from_index, sugar=["statistic"], day=["statistic"])


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (["age"], "is no condition"),
        (["agee>=80"], 'no column "agee"'),
        (["age>=old"], "is a number"),
        (["age>=82"], "would split"),
        (["level>6.4"], r"cannot tell .* as in level>=0\.5"),  # or 6.45 would be left out
        (["age<=64"], "cannot tell"),
        (["age>=80", "age>=85"], "a second time"),
        (["day>=March"], "is a date"),
        (["ward>a"], "has no order"),
        (["ward=e"], "no value of ward"),
    ],
)
def test_a_condition_that_makes_no_sense_is_explained(where, cause):
    with pytest.raises(InputError, match=cause):
        count_release(WORDS, where, None, 0.1, 3)
