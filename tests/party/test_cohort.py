"""`[cohort]`: who is in it, what linking learns of it, and who may ask for it."""

import io
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.spec.dictionary import load_dictionary
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.outputs.view import site as view
from fedanon.party.tables.read import read_site
from fedanon.scenarios.attacks.stage import Stage
from tests.support.commands import in_process, site_options
from tests.support.ledger_world import Stop, persons_in, publish, stop_at
from tests.support.samples import labels, read
from tests.support.world import World

PERSON = '[person]\nid = "id"\nscope = "federation"\norder_by = "seen"\nconfirm = ["born"]\n'
COLUMNS = {
    "age": 'type = "number"\nbirth_date = "born"\nage_on = "seen"\nmin = 0\nmax = 99\n',
    "heart": 'type = "flag"\nfrom = "icd"\nstarts_with = ["I"]\n',
    "diabetes": 'type = "flag"\nfrom = "icd"\nstarts_with = ["E10", "E11"]\n',
    "hba1c": 'type = "number"\nmin = 4\nmax = 16\nstep = 0.5\ntake = "max"\n',
}
ROLES = {"age": "quasi", "heart": "sensitive"}
ADULTS = 'age = { min = 18 }\ndiabetes = { in = ["yes"] }\n'
VIEW = "[view]\nk = 5\ninsiders = 0\n"
COUNT = '[statistics]\nepsilon = 1.0\nsites_per_person = 2\n[[statistics.query]]\nname = "q"\nkind = "count"\n'
PRIVATE = "[view]\nk = 20\n[view.private]\nepsilon = 1.0\nrate = 0.1\nsites_per_person = 2\n"
NOBODY = "age = { min = 99 }\n"


def text(cohort=ADULTS, output=VIEW, person=PERSON):
    columns = "".join(f'[columns.{n}]\nrole = "{ROLES.get(n, "statistic")}"\n{keys}' for n, keys in COLUMNS.items())
    return f'name = "t"\n{person}{columns}{output}' + (f"[cohort]\n{cohort}" if cohort else "")


def visits(persons, seed):
    random = np.random.default_rng(seed)
    who = np.repeat(persons, random.integers(1, 5, len(persons)))
    born = pd.Timestamp("1935-01-01") + pd.to_timedelta(who * 7919 % 29_000, "D")
    seen = pd.Timestamp("2018-01-01") + pd.to_timedelta(random.permutation(2000)[: len(who)], "D")
    icd = random.choice(["E10.1", "E11.9", "E12", "I10", "I21.0", "J45", ""], len(who))
    hba1c = random.integers(45, 110, len(who)) / 10
    return pd.DataFrame({"id": [f"p{n:04}" for n in who], "born": born, "seen": seen, "icd": icd, "hba1c": hba1c})


def by_pandas(frame):
    first = frame.sort_values("seen").groupby("id").first()
    is_early = first.seen.dt.strftime("%m%d") < first.born.dt.strftime("%m%d")
    age = first.seen.dt.year - first.born.dt.year - is_early
    diabetes, heart = (frame.icd.str.startswith(codes).groupby(frame.id).any() for codes in (("E10", "E11"), "I"))
    return pd.DataFrame({"age": age, "heart": heart, "meets": (age >= 18) & diabetes})


FRAMES = {"a": visits(np.arange(200), 1), "b": visits(np.arange(120, 320), 2), "c": visits(np.arange(290, 400), 3)}
TRUTH = pd.concat(map(by_pandas, FRAMES.values()))
SUPPLIED = TRUTH[~TRUTH.index.duplicated()]


@pytest.fixture
def sources(tmp_path):
    for site, frame in FRAMES.items():
        frame.to_csv(tmp_path / f"{site}.csv", index=False)
    return {site: tmp_path / f"{site}.csv" for site in FRAMES}


def published(sources, release, state="state", **options):
    spec = release_from_toml(release)
    tables = {site: read_site(spec, path).view for site, path in sources.items()}
    return publish(sources["a"].parent / state, spec, tables, **options)


def test_a_site_finds_the_persons_and_prevalences_that_pandas_does(sources):
    study = parse_release(release_from_toml(text(output=VIEW + COUNT + 'by = ["heart"]\n')).canonical)
    data, truth = read_site(study, sources["a"]), by_pandas(FRAMES["a"]).query("meets")
    assert 20 < len(truth) < 150 and list(data.view.ids) == list(data.statistics.ids) == list(truth.index)
    assert data.view.codes["age"].tolist() == truth.age.tolist()
    assert data.view.codes["heart"].tolist() == data.statistics.codes["heart"].tolist() == truth.heart.tolist()
    high = read_site(release_from_toml(text("hba1c = { min = 6.5, max = 8.9 }\n")), sources["a"]).view
    assert list(high.ids) == list(FRAMES["a"].groupby("id").hba1c.max().loc[lambda most: most.between(6.5, 8.9)].index)


def test_a_person_counts_if_their_supplier_holds_them_in_the_cohort(sources):
    files = published(sources, text(output="[view]\nk = 5\n")).files
    rows, truth = pd.read_csv(io.BytesIO(files["view.csv"])), SUPPLIED.query("meets")
    assert len(rows) == len(truth) < TRUTH.meets.groupby("id").any().sum()
    assert (rows.heart == "yes").sum() == truth.heart.sum() > 0


def test_whoever_holds_all_the_rows_counts_the_same_persons(sources):
    truth = Stage.read(release_from_toml(text()), sources).truth
    assert sorted(truth.codes["age"]) == sorted(SUPPLIED.query("meets").age)


def test_those_outside_stay_new_and_a_stopped_view_finishes_from_its_stored_rows(sources):
    with pytest.raises(Stop):
        published(sources, text(), alter=stop_at("view/link"))
    FRAMES["a"][5:].to_csv(sources["a"], index=False)
    assert persons_in(published(sources, text())) == SUPPLIED.meets.sum()
    FRAMES["a"].to_csv(sources["a"], index=False)
    later = published(sources, text("", VIEW + 'persons = "new"\n'))
    assert persons_in(later) == (~TRUTH.meets.groupby("id").any()).sum()


def what_linking_shows(sources, cohort, state):
    """The shape of each message of admission and linking, and for each set of sites how many tokens they share."""
    published(sources, text(cohort), state, world=(world := World(list(sources), record=True)))
    sent = [one for one in world.traffic if one.step.startswith(("admit", "view/link"))]
    holders = {}
    for message in sent:
        if message.to == "coordinator" and len(message.shape) == 2:
            for token in np.frombuffer(message.data, "V16").tolist():
                holders.setdefault(token, []).append((message.step, message.sender))
    shapes = sorted((one.sender, one.to, one.step, one.shape, len(one.data)) for one in sent)
    return shapes, Counter(tuple(sorted(sites)) for sites in holders.values())


@pytest.mark.parametrize("is_leaky", [False, True])
def test_linking_learns_no_more_of_a_narrow_cohort_than_of_everyone(sources, monkeypatch, is_leaky):
    if is_leaky:  # sites link only the cohort
        monkeypatch.setattr(view, "with_others", lambda table, columns: table)
    everyone, narrow = what_linking_shows(sources, "", "everyone"), what_linking_shows(sources, ADULTS, "narrow")
    assert everyone[1][("view/link", "a"), ("view/link", "b")] == 80
    assert (narrow != everyone) == is_leaky


def test_a_cohort_too_small_for_k_is_refused_in_the_same_words_whatever_its_size(sources):
    oldest, messages = SUPPLIED.age.nlargest(1).iloc[0], set()
    assert 0 < (SUPPLIED.age == oldest).sum() < 5
    for cohort in (NOBODY, f"age = {{ min = {oldest} }}\n"):
        with pytest.raises(RefusedError, match="cohort") as refusal:
            published(sources, text(cohort))
        messages.add(str(refusal.value))
    assert len(messages) == 1


@pytest.mark.parametrize(("output", "code"), [(VIEW, 3), (COUNT, 0), (PRIVATE, 3)], ids=["cuts", "count", "private"])
def test_an_empty_cohort_gives_statistics_and_no_view(sources, tmp_path, output, code):
    (release := tmp_path / "r.toml").write_text(text(NOBODY, output))
    done = in_process("simulate", release, *site_options(sources), "--out", tmp_path / "out")
    assert done.returncode == code, done.stderr
    # The private view has run to its end, as it does whenever its sample is too small.
    assert ("so the view is empty. The budget was charged" in done.stderr) == (output == PRIVATE)
    assert code or "age is at least 99" in (tmp_path / "out" / "report.html").read_text()


def test_a_value_that_statistics_would_clamp_does_not_slip_into_the_cohort(tmp_path):
    column = '[columns.age]\nrole = "statistic"\ntype = "number"\nmin = 18\nmax = 90\n'
    for limits, ages in (("min = 18, max = 90", [18, 90]), ("min = 18", [18, 90, 90]), ("max = 50", [18, 18])):
        study = release_from_toml(f'name = "t"\n{column}[cohort]\nage = {{ {limits} }}\n{COUNT}by = ["age"]\n')
        table = read(tmp_path, study, "age,x\n5,1\n18,1\n90,1\n95,1\n,1\nold,1\n").statistics
        assert labels(study, table) == [*((str(age),) for age in ages), ("?",)], "the last is counted as lost"


def test_dates_and_groups_of_a_hierarchy(tmp_path):
    day = '[columns.day]\nrole = "quasi"\ntype = "date"\nmin = 2020-01-01\nmax = 2021-12-31\nunit = "month"\n'
    icd = '[columns.icd]\nrole = "quasi"\ntype = "category"\nhierarchy = [["a", "A", "*"], ["b", "B", "*"]]\n'
    study = release_from_toml(f'name = "t"\n{day}{icd}{VIEW}[cohort]\nday.max = 2020-02-29\nicd.in = ["A"]\n')
    table = read(tmp_path, study, "day,icd\n2020-02-29,a\n2020-03-01,a\n2020-01-01,b\n").view
    assert labels(study, table) == [("2020-02", "a")] and "2020-02-29 or earlier" in describe(study)


@pytest.mark.parametrize(
    ("cohort", "cause"),
    [
        ("agee = { min = 18 }", 'cohort.agee: there is no such column.*"age"'),
        ("age = { min = 65, max = 18 }", "cohort.age: min is above max"),
        ("age = { min = 200 }", "cohort.age.min: is outside the column"),
        ("age = { min = 2020-01-01 }", "cohort.age.min: must be a number"),
        ("age = { min = nan }", "cohort.age.min: must be a number"),
        ("age = {}", "cohort.age: a number or date takes"),
        ("hba1c = { min = 6.4 }", "cohort.hba1c.min: would split"),
        ("hba1c = { max = 6.5 }", "cohort.hba1c.max: would split.*Use 6.9"),
        ("diabetes = { in = [] }", "cohort.diabetes: a category or flag takes a list"),
        ('diabetes = { in = ["true"] }', 'cohort.diabetes.in: "true" is no value'),
        ("\n", "cohort: has no condition"),
    ],
)
def test_a_cohort_that_means_nothing_is_refused_with_its_place(cohort, cause):
    with pytest.raises(InputError, match=cause):
        release_from_toml(text(cohort))


def test_plan_and_check_say_who_is_in_it(sources, tmp_path):
    (release := tmp_path / "r.toml").write_text(text())
    plan = " ".join(in_process("plan", release).stdout.split())
    assert 'age is at least 18; and diabetes is "yes"' in plan and "learns that they meet these conditions" in plan
    checked, truth = in_process("check", release, sources["a"]).stdout, by_pandas(FRAMES["a"])
    assert re.search(rf" {(truth.age < 18).sum()} +dropped as persons outside the cohort by age", checked)
    assert f"Persons  {truth.meets.sum()}" in checked and "another rule" not in checked
    release.write_text(text("weight = { min = 1 }"))
    assert in_process("plan", release).returncode == 2


def test_only_a_standing_cohort_on_allowed_columns_goes_without_the_officer(tmp_path):
    columns = "".join(f"[columns.{name}]\n{keys}" for name, keys in COLUMNS.items())
    (path := tmp_path / "columns.toml").write_text(f"{PERSON}{columns}[cohorts.adults]\n{ADULTS}")
    site, bare = (Dataset("d", "", Policy(), dictionary=one) for one in (load_dictionary(path), None))
    named = release_from_toml('dictionary = "columns.toml"\ncohort = "adults"\n' + text(""), tmp_path)
    respelled, aimed = (release_from_toml(text(ADULTS.replace("18", age))) for age in ("18.0", "19"))
    assert not site.unagreed(named) and not site.unagreed(respelled) and named.cohort
    assert site.unagreed(aimed) == bare.unagreed(named) == ["the cohort"]

    def objections(allowed):
        return [one for one in Policy(cohort=allowed).objections(named, "hub", 3) if "cohort" in one]

    assert objections(["born", "icd"]) == ["seen may not decide a cohort, since the policy's `cohort` lacks it"]
    assert not objections(["born", "seen", "icd"])
