"""Ways to read a published column, or a withdrawn person, a second time. Each is refused, or is a stated limit."""

import re
from itertools import combinations

import pytest

from fedanon.core.errors import DataError, InputError, RefusedError
from fedanon.core.outputs import outputs_of
from fedanon.core.spec.dictionary import load_dictionary
from fedanon.party.outputs.view.withdrawals import WithdrawnInView, withdrawn_in
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from fedanon.party.tables.withdrawn import read_withdrawn
from tests.support.ledger_world import Stop, stop_at
from tests.support.openings import raw_openings
from tests.support.series_world import OUTCOME, QUASI, Series, column
from tests.support.world import World

FIRST, LAB = QUASI + OUTCOME, column("lab", more="l = 2")
LABS = [0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 2]


def exports():
    """A class of four young persons, and one of seven old ones."""
    rows = [{"age": 10 if n < 4 else 80, "zone": 0, "outcome": n % 4, "lab": lab} for n, lab in enumerate(LABS)]
    return {site: {n: row for n, row in enumerate(rows) if n % 3 == place} for place, site in enumerate("abc")}


@pytest.fixture
def series(tmp_path):
    series = Series(tmp_path, scope="site", view="k = 4\ninsiders = 0")
    series.publish(series.release("first", FIRST, more="randomness = 0"), exports())
    return series


def test_the_same_values_under_other_ids_are_no_repeat(series):
    release, later = series.release("second", FIRST + LAB, "first"), exports()
    series.publish(release, later)
    later["a"][99] = later["a"].pop(9)
    with pytest.raises(RefusedError, match="already run"):
        series.publish(release, later)


def test_a_stopped_follow_up_holds_earlier_persons_outside_its_cohort(series, tmp_path):
    def standing(person):
        (path := tmp_path / "gone.txt").write_text(f"p{person:05}")
        ledger = series.ledger("a")
        return withdrawn_in(ledger, ledger.entries()[-1].proposal.id, read_withdrawn(Mapping(withdrawn=str(path))))

    release, later = series.release("second", FIRST + LAB, "first", "[cohort]\nage = {min = 50}"), exports()
    later["a"][12] = later["a"].pop(3)
    with pytest.raises(Stop):
        series.publish(release, later, World(3, alter=stop_at("view/tree 1 counts 1/level 1")))
    assert standing(0) == WithdrawnInView(1, undecided=True)
    assert standing(3) == WithdrawnInView(1, undecided=False)  # had left, so nothing new was read
    assert standing(12) == WithdrawnInView(0, undecided=False)  # new, and outside the cohort


def test_a_series_takes_only_one_of_the_dictionarys_readings_of_a_thing(tmp_path):
    columns = (
        QUASI + column("outcome") + "".join(column(name, more='reading_of = "outcome"') for name in ("lab", "drug"))
    )
    (path := tmp_path / "columns.toml").write_text(re.sub("role = .*\n", "", columns))
    series, dictionary = Series(tmp_path, "site", "k = 4\ninsiders = 0"), load_dictionary(path)
    marked = column("lab", more='reading_of = "outcome"')
    series.publish(series.release("first", QUASI + marked), exports())
    for added in (column("outcome"), column("drug", more='reading_of = "outcome"')):
        with pytest.raises(InputError, match="reads again what was published as lab"):
            series.release("second", QUASI + added, "first")
    with pytest.raises(InputError, match="readings of one thing"):
        series.release("both", QUASI + column("outcome") + marked, more="together = []")
    unmarked = series.release("second", QUASI + column("drug"), "first")
    assert "reading_of is not set" in " ".join(dictionary.objections(unmarked))
    path.write_text(path.read_text().replace('reading_of = "outcome"', 'reading_of = "drug"', 1))
    with pytest.raises(InputError, match=r"lab\.reading_of: name the dictionary's column of the first reading"):
        load_dictionary(path)


@pytest.mark.parametrize(("stayers", "groups"), [(4, {"0", "1"}), (3, {"0"})])
def test_only_those_who_were_read_today_count_toward_k(series, stayers, groups):
    later = {site: {n: row for n, row in own.items() if n < 4 + stayers} for site, own in exports().items()}
    second = series.publish(series.release("second", FIRST + column("lab"), "first"), later)
    assert {row["lab_group"] for row in second.rows} == groups
    assert [row["lab"] for row in second.rows].count("?") == 7 - stayers
    second.verify()


def test_nothing_that_is_opened_tells_a_leaver_from_a_missing_value(tmp_path):
    def opened_for(folder, leaves):
        series, later = Series(folder, "site", "k = 4\ninsiders = 0"), exports()
        series.publish(series.release("first", FIRST, more="randomness = 0"), later)
        later["a"][9]["lab"] = 5
        if leaves:
            del later["a"][9]
        with raw_openings() as opened:
            made = series.publish(series.release("second", FIRST + column("lab"), "first"), later)
        return opened, [row["lab"] for row in made.rows].count("?")

    gone, blank = (opened_for(tmp_path / str(leaves), leaves) for leaves in (True, False))
    assert gone == blank and gone[0] and gone[1] == 1


def test_a_published_column_is_not_added_under_the_sites_own_heading(series, tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,age,zone,LAB\np1,10,0,1\n")
    mapping = Mapping(columns={"outcome": "LAB"})
    with pytest.raises(DataError, match="from which outcome was published"):
        read_site(series.release("second", QUASI + LAB, "first"), path, mapping)


def test_without_coins_a_group_that_is_not_split_can_give_a_class_away_and_the_plan_says_so(series):
    release = series.release("second", FIRST + LAB, "first", "randomness = 0")
    rows = series.publish(release, exports()).rows
    assert [row["class"] for row in rows].count("0") == 4 and {row["lab_group"] for row in rows} == {"0"}
    # The reader tries every way to share the group's values between its classes, and keeps those that fail l = 2.
    labs, possible = [row["lab"] for row in rows], set()
    for young in combinations(range(len(labs)), 4):
        theirs, others = ({lab for n, lab in enumerate(labs) if (n in young) == side} for side in (True, False))
        if min(len(theirs), len(others)) < 2:
            possible |= theirs
    assert possible == {"0"}
    assert "can give away the values" in " ".join(outputs_of(release)[0].plan(3)["The series reveals"])


@pytest.mark.parametrize("scope", ["site", "federation"])
def test_without_stored_rows_a_cohort_is_followed_unless_it_was_linked(tmp_path, scope):
    series, cohort = Series(tmp_path, scope, "k = 4\ninsiders = 0"), "[cohort]\nage = {min = 50}"
    series.publish(series.release("first", FIRST, more=cohort), exports())
    series.ledger("a").drop_rows(series.ledger("a").entries()[0].proposal.id)
    release = series.release("second", FIRST + LAB, "first", cohort)
    if scope == "site":
        assert len(series.publish(release, exports()).rows) == 7
    else:
        with pytest.raises(RefusedError, match="has not stored its rows"):
            series.publish(release, exports())


def test_coins_leave_whole_some_groups_whose_classes_would_pass(tmp_path):
    rows = {n: {"age": n // 4 % 100, "zone": n // 400, "outcome": n % 4, "lab": n % 2} for n in range(1600)}
    sites, groups = {site: {n: rows[n] for n in range(at, 1600, 3)} for at, site in enumerate("abc")}, []
    for keys in ("randomness = 0", ""):
        series = Series(tmp_path / str(len(keys)), "site", "k = 4\ninsiders = 0")
        series.publish(series.release("first", FIRST, more="randomness = 0"), sites)
        second = series.publish(series.release("second", FIRST + LAB, "first", keys), sites)
        groups.append(len({row["lab_group"] for row in second.rows}) / len({row["class"] for row in second.rows}))
    assert groups[0] == 1 and 0.8 < groups[1] < 1
