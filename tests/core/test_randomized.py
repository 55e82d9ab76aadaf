"""Randomised response: its chances, its corrections, what it does not go with, and what officers and analysts get."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fedanon
from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import load_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.release.summary import LEAVES, RISKS, Setting, summarize
from fedanon.core.spec.response import TICKETS, Response
from fedanon.crypto.prg import Prg
from fedanon.party.node.terms import Terms
from fedanon.party.node.widening import Circumstances, widened
from fedanon.party.outputs.view.draws import drawn
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from fedanon.scenarios.evaluation.model import model_of, table_of_codes
from fedanon.scenarios.evaluation.run import evaluate
from tests.support.commands import in_process
from tests.support.federation import policy_with

PERSON = '[person]\nid = "id"\nscope = "federation"\nconfirm = []\n'
KEY = bytes(range(32))
EXACT = 'smoker = { role = "sensitive", type = "category", values = ["no", "yes"] }'


def text_of(epsilon=1, own="", columns="", view="", person=PERSON):
    return (
        f'name = "test"\n{person}[columns]\nage = {{ role = "quasi", type = "number", min = 0, max = 99 }}\n'
        f'hiv = {{ role = "sensitive", type = "flag", from = "dx", equals = ["B20"], randomize = {epsilon}{own} }}\n'
        f"{columns}\n[view]\nk = 10\n{view}\n"
    )


def column_at(epsilon, values=2):
    text = text_of(epsilon).replace('"flag"', '"category"').replace('equals = ["B20"]', "values = {}")
    return release_from_toml(text.replace("{}", str([f"v{code}" for code in range(values)]))).randomized[0]


def persons(count):
    return np.frombuffer(Prg(KEY).read(16 * count), "S16")


def fit_to(epsilon, values, sampler):
    """The p-value of a sampler's table of true by published values, against the textbook's chances."""
    true = np.arange(60_000, dtype=np.int32) % (values + 1)
    published = drawn(column_at(sampler, values), persons(len(true)), true, KEY)
    seen = np.bincount(true * (values + 1) + published, minlength=(values + 1) ** 2)
    chances = np.where(np.eye(values + 1), math.exp(epsilon), 1) / (math.exp(epsilon) + values)
    return stats.chisquare(seen, chances.ravel() * len(true) / (values + 1), ddof=values).pvalue


@pytest.mark.parametrize(("epsilon", "values"), [(0.1, 2), (1, 2), (3, 2), (1, 9), (4, 19)])
def test_the_chances_are_as_stated_for_missing_too_and_twice_the_epsilon_is_rejected(epsilon, values):
    assert fit_to(epsilon, values, sampler=epsilon) > 0.001
    assert fit_to(epsilon, values, sampler=2 * epsilon) < 1e-9


@pytest.mark.parametrize("values", [2, 3, 101])
@pytest.mark.parametrize("epsilon", [0.01, 1, 10])
def test_the_tickets_give_the_stated_ratio(epsilon, values):
    tickets = Response(epsilon, values).tickets
    assert math.log((TICKETS - (values - 1) * tickets) / tickets) == pytest.approx(epsilon, rel=1e-9)


def test_another_value_definition_or_site_draws_independently_and_another_order_does_not():
    everyone, no = persons(20_000), np.zeros(20_000, np.int32)
    first = drawn(column_at(1), everyone, no, KEY)
    assert (drawn(column_at(1), everyone[::-1], no, KEY)[::-1] == first).all()
    for second in (
        drawn(column_at(1), everyone, no + 1, KEY),
        drawn(column_at(1.0001), everyone, no, KEY),
        drawn(column_at(1), everyone, no, KEY[::-1]),
    ):
        assert stats.chi2_contingency(pd.crosstab(first, second)).pvalue > 0.001


def test_draws_stay_the_same_in_every_version():
    """Ledgers keep the key and not the draws, so any change here would draw again for everyone."""
    found = drawn(release_from_toml(text_of()).randomized[0], persons(40), np.arange(40, dtype=np.int32) % 3, KEY)
    assert "".join(map(str, found)) == "0012000021120101111120001122121122222222"


@pytest.mark.parametrize(
    ("epsilon", "values", "count", "share"),
    [(1, 2, 2000, 0.02), (0.5, 2, 3000, 0.5), (3, 2, 2000, 0), (2, 9, 1000, 0.9), (8, 2, 1000, 0.01), (1, 2, 30, 0.1)],
)
def test_corrected_shares_are_unbiased_and_their_intervals_cover(epsilon, values, count, share):
    column, everyone = column_at(epsilon, values), persons(count)
    response, true = Response.of(column), (np.arange(count) < share * count).astype(np.int32)
    seen = [int((drawn(column, everyone, true, run.to_bytes(32)) == 1).sum()) for run in range(600)]
    estimates = np.array([response.corrected(one / count) for one in seen])
    low, high = np.array([response.interval(one, count) for one in seen]).T
    assert abs(estimates.mean() - share) < 4 * stats.sem(estimates)
    assert np.mean((low <= share) & (share <= high)) >= 0.93
    if epsilon < 8 and count > 30:  # where the count is near enough to normal, it is no wider than it must be
        assert np.mean(high - low) < 1.15 * 2 * 1.96 * estimates.std()
        assert abs(np.mean(seen) / count - share) > np.mean(high - low) / 2  # and the plain share would be outside


SAME_SOURCE = 'flu = { role = "ROLE", type = "flag", from = "DX", equals = ["J10"] }'
APART, COUNT = "together = []\n", '[statistics]\nepsilon = 1.0\n[[statistics.query]]\nname = "q"\nkind = "count"\n'
REFUSED = {
    "Add \\[person\\]": text_of(person=""),
    "hiv.l: does not go with randomize": text_of(own=", l = 2"),
    "a randomised column takes none": text_of(view="l = 2"),
    "only a sensitive column": text_of().replace("sensitive", "quasi"),
    "a number has no such key": text_of().replace("max = 99", "max = 99, randomize = 1"),
    "randomize: .*0.01": text_of(0),
    "randomize: .*10": text_of(11),
    "Take it out of that group": text_of(columns=EXACT, view='together = [["hiv", "smoker"]]'),
    "flu reads the same source": text_of(columns=SAME_SOURCE.replace("ROLE", "sensitive"), view=APART),
    "again reads the same source": text_of(
        columns='again = { role = "sensitive", type = "flag", from = "dx", equals = ["B20", "x"], randomize = 1 }',
        view=APART,
    ),
    "the cohort reads the same": text_of(view='[cohort]\nhiv = { in = ["yes"] }'),
    "\\[person\\] reads the same": text_of().replace("confirm = []", 'confirm = ["dx"]'),
    "\\[model\\] reads the same": text_of(view='[[model]]\nname = "m"\nkind = "table"\ncolumns = ["hiv"]'),
    "does not go with \\[view.private\\]": text_of(view="[view.private]\nepsilon = 2.0\nrate = 0.1"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_would_undo_the_noise_is_refused(cause):
    with pytest.raises(InputError, match=cause):
        release_from_toml(REFUSED[cause])


def test_the_views_rules_are_for_its_other_columns_and_private_statistics_may_read_the_true_value():
    release = release_from_toml(text_of(columns=EXACT, view=f'l = 2\n{APART}{COUNT}by = ["hiv"]'))
    assert [column.rules.l for column in release.sensitive] == [None, 2]


def test_a_sites_mapping_cannot_lead_an_exact_column_to_the_same_cells(tmp_path):
    (source := tmp_path / "a.csv").write_text("id,age,dx\np,30,no\n")
    with pytest.raises(DataError, match="smoker would be read from the same column"):
        read_site(release_from_toml(text_of(columns=EXACT, view=APART)), source, Mapping(columns={"smoker": "dx"}))


SITE = {"person": "id", "columns": {"age": ["quasi"], "dx": ["sensitive"]}, "derived": ["flag"]}


def objections(text=None, **keys):
    return " ".join(policy_with(**SITE | keys).objections(release_from_toml(text or text_of(2)), "hub", 3))


def test_a_policy_refuses_it_until_it_accepts_it_in_place_of_l():
    assert objections() == objections(least_l=1) == "hiv has randomize = 2, and none is allowed (largest_randomize)"
    assert "the largest allowed is 1.5" in objections(largest_randomize=1.5)
    assert not objections(largest_randomize=2, least_l=3)
    assert "needs t = 0.2 or less, in place of randomize" in objections(largest_randomize=2, largest_t=0.2)
    unlinked, allows = text_of().replace('"federation"', '"site"'), {"largest_randomize": 2, "scopes": ["site"]}
    assert "drawn at each of a patient's sites" in objections(unlinked, **allows, shares_patients=True)
    assert not objections(unlinked, **allows)


def test_a_proposal_asks_for_just_that_key_and_the_budget(tmp_path):
    before = policy_with(**SITE, budget_epsilon=0)
    after = widened(before, Terms(), [release_from_toml(text_of(2))], Circumstances(3, True, tmp_path, "data"))
    assert dict(after) == dict(before) | {"largest_randomize": 2, "budget_epsilon": 2}


def test_the_officer_is_told_in_plain_words_and_never_that_it_is_exact():
    release = release_from_toml(text_of(2))
    said = summarize(release, Setting("Hub", "data", "abc", True, {})).sections
    assert "It shows hiv too, swapped at random for about 21 in 100 patients." in said[LEAVES]
    assert "from 50% to 89% sure" in " ".join(said[RISKS])
    plan = " ".join(describe(release).split())
    assert "kept with a chance of 78.7%" in plan and "takes ε = 2 of each site's budget" in plan
    assert not any(words in f"{said} {plan}" for words in ("hiv exactly", "nothing added", "no rule protects"))


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Everyone from 70 has it, and nobody else."""
    monkeypatch.chdir(tmp_path)
    for place, site in enumerate("ab"):
        ages = np.arange(1500) % 10 * 10
        rows = {"id": [f"{site}{row}x" for row in range(1500)], "age": ages, "dx": np.where(ages >= 70, "B20", "J10")}
        pd.DataFrame(rows).sample(frac=1, random_state=place).to_csv(f"{site}.csv", index=False)
    Path("study.toml").write_text(text_of(2))
    return {site: f"{site}.csv" for site in "ab"}


def test_the_report_the_export_and_the_api_give_the_same_corrections(study):
    result = fedanon.simulate("study.toml", study, out="out")
    assert in_process("export", "out", "--out", "rows.csv").returncode == 0
    rows, shares, matrix = (pd.read_csv(f"rows{part}.csv") for part in ("", "-shares", "-matrix"))
    pd.testing.assert_frame_equal(shares, result.corrections["shares"])
    yes = shares.set_index("value").loc["yes"]
    assert abs(yes.share - 0.3) < 1.3 * (yes.high - yes.low) < 0.06
    assert rows["hiv=yes"].mean() == pytest.approx(yes.share) and (rows["hiv"] == "yes").sum() == yes.published
    assert rows[rows.age >= 70]["hiv=yes"].mean() == pytest.approx(1, abs=0.1)
    assert (rows[rows.age >= 70]["hiv"] == "yes").mean() == pytest.approx(0.787, abs=0.07)
    chances, inverse = (matrix[name].to_numpy().reshape(3, 3) for name in ("chance", "correction"))
    assert chances @ inverse == pytest.approx(np.eye(3))
    report = result.files["report.html"].decode()
    assert all(f"{100 * one:.2f}%" in report for one in (yes.share, yes.low, yes.high)) and "0.7870" in report
    assert "ε spent" in report and "budget was charged" not in report
    assert any("randomised values" in line for line in fedanon.verify("out").unchecked)

    Path("rows.csv").unlink()
    assert "rows-shares.csv exists" in in_process("export", "out", "--out", "rows.csv").stderr
    assert not Path("rows.csv").exists()


def test_evaluate_compares_it_with_l_and_corrects_for_it(study):
    found = evaluate(load_release("study.toml"), study, ks=[10], randomize=[1]).outcomes
    assert [(one.l, one.randomize) for one in found] == [(None, None), (2, None), (None, 1)]
    plain, diverse, swapped = found
    assert plain.loss == swapped.loss == 0 < diverse.loss
    # Noise on a value does not hide what a whole large class has in common.
    assert plain.attack == swapped.attack == 1
    assert plain.median_error == 0 < swapped.median_error < 0.2


def test_evaluate_corrects_a_logistic_model_for_a_randomised_outcome():
    """A tenth truly lack the outcome, and the swaps also make others look so."""
    pytest.importorskip("statsmodels")
    release, random, count = release_from_toml(text_of(1)), np.random.default_rng(0), 100_000
    model, [hiv], age = model_of(release, "logistic", "hiv", None, ["age"]), release.randomized, np.arange(count) % 100
    true = np.where(random.random(count) < 0.1, 2, random.random(count) < stats.logistic.cdf(0.04 * age - 3))
    table = table_of_codes(model.columns, {"age": age, "hiv": drawn(hiv, persons(count), true.astype(np.int32), KEY)})
    plain, corrected = model.fit(table).loc["age"], model.fit(table, Response.of(hiv)).loc["age"]
    assert abs(corrected.coefficient - 0.04) < 2.5 * corrected.se < 0.005 and plain.coefficient < 0.02
