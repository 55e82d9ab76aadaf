"""Whatever a reader or one site intersects or subtracts in a series, each group meets k and its column's rules.

The judge knows every export. It finds each person's class from the published cuts, and shares no code with the views.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from fedanon.core.outputs.follow_up import refinement, stages, stayers
from fedanon.core.outputs.follow_up.relink import FollowUpGroups
from tests.support.series_world import MAXIMA, OUTCOME, QUASI, Series, column, random_row
from tests.support.world import World

K = 4
SCOPES = ["federation", "federation", "matched", "federation"]
LAB_RULES = ["l = 2", "l = 3", "alpha = 0.6", "t = 0.25"]


@dataclass
class Entered:
    """How a person came into a view."""

    supplier: str
    tree: int
    class_of: int
    values: dict = field(default_factory=dict)
    quasi: dict = field(default_factory=dict)  # as they were first read, or None


def next_year(random, exports, joins, leaving=1):
    """Corrections, moves, further sites for old patients, withdrawals, new persons and perhaps a new site."""
    exports = {site: {person: dict(row) for person, row in own.items()} for site, own in exports.items()}
    exports |= {joins: {}} if joins else {}
    sites, first_new = list(exports), 1 + max(person for own in exports.values() for person in own)
    for site in sites:
        for person, row in list(exports[site].items()):
            chance = random.random()
            if chance < 0.2:
                row[random.choice(["age", "zone", "outcome", "outcome"])] = int(random.integers(4))
            elif chance < 0.4:
                exports[random.choice(sites)].setdefault(person, dict(row))
            if 0.4 - 0.1 * leaving < chance < 0.4 + 0.05 * leaving:
                del exports[site][person]
    for person in range(first_new, first_new + random.choice([3, 60, 60])):
        for site in random.choice(sites, random.choice([1, 1, 2])):
            exports[site][person] = random_row(random)
    return exports


def generate(folder, seed, follow=True):
    random, series, years = np.random.default_rng(seed), Series(folder, SCOPES[seed], f"k = {K}"), []
    exports = {site: {} for site in "bcd"}
    for person in range(220):
        for site in random.choice(list(exports), random.choice([1, 1, 1, 2])):
            exports[site][person] = random_row(random)
    columns = [
        QUASI + OUTCOME,
        column("lab", more=LAB_RULES[seed % 4]),
        column("weight", "quasi") + column("drug"),
    ]
    for year in range(3):
        if year:
            exports = next_year(random, exports, "ae"[seed // 2 % 2] if year == 1 + seed % 2 else None)
        follows = f"view{year - 1}" if year and follow else None
        release = series.release(f"view{year}", "".join(columns[: year + 1]), follows, "together = []")
        for site in exports if year and not follow else ():
            series.ledger(site).override(release.digest, "a fresh view")
        years.append((exports, series.publish(release, exports)))
    return years


def generate_refined(folder, seed):
    """Two refinements, and a plain follow-up before, between or after. Few leave, or no class could be cut."""
    random, series, years = np.random.default_rng(seed), Series(folder, SCOPES[seed], ""), []
    exports = {site: {} for site in "bcd"}
    for person in range(500):
        for site in random.choice(list(exports), random.choice([1, 1, 1, 2])):
            exports[site][person] = random_row(random)
    steps = [(8, column("weight", "quasi")), (K, column("drug"))]
    steps.insert(min(seed, 2), (None, column("lab", more=LAB_RULES[seed])))
    k, columns = 24, QUASI + column("outcome", more="l = 3")
    for year, (finer, added) in enumerate([(None, ""), *steps]):
        if year:
            exports = next_year(random, exports, "a" if year == 2 else None, leaving=0.06)
        k, columns, follows = finer or k, columns + added, f"view{year - 1}" if year else None
        release = series.release(
            f"view{year}", columns, follows, f"together = []\nk = {k}" + "\nrefine = true" * bool(finer)
        )
        years.append((exports, series.publish(release, exports, World(list(exports), checked=seed == 3))))
    return years


def class_of(nodes, place, row):
    while "class" not in (node := nodes[place]):
        value = row[node["column"]]
        is_yes = value is None if "missing" in node else value is not None and value < node["below"]
        place = node["yes"] if is_yes else node["no"]
    return node["class"]


def persons_in(made, exports, before):
    """By person, what the design says that the view holds of them."""
    release, partition, names = made.release, made.partition, [one.name for one in made.release.sensitive]
    before, roots = before if release.view.follows else {}, partition.get("trees", [0])
    persons = {}
    for person, was in before.items():
        row, values = exports[was.supplier].get(person), dict(was.values)
        for name in (name for name in names if name not in values):
            values[name] = str(row[name]) if row else "?"
        quasi = {one.name: row and row[one.name] for one in release.quasi} | was.quasi
        now = class_of(partition["nodes"], roots[was.tree], quasi)
        persons[person] = Entered(was.supplier, was.tree, now, values, quasi)
    if len(roots) > len({was.tree for was in before.values()}):
        for site in sorted(exports):
            for person, row in exports[site].items():
                values = {name: str(row[release.columns[name].source]) for name in names}
                quasi = {one.name: row[one.name] for one in release.quasi}
                now = class_of(partition["nodes"], roots[-1], row)
                persons.setdefault(person, Entered(site, len(roots) - 1, now, values, quasi))
    return persons


def groups_in(made, persons, name):
    """By person, the group over which the view shows a column. Persons for whom it is withheld have none."""
    states = [node["state"] for node in made.partition["nodes"] if "class" in node]
    numbers = {
        person: states[one.class_of].get("groups", {}).get(name, one.class_of) for person, one in persons.items()
    }
    return {person: number for person, number in numbers.items() if number is not None}


def meets(k, rules, values, reference):
    known = Counter(value for value in values if value != "?")
    everyone = Counter(value for value in reference if value != "?")
    if len(values) < k or (rules.asked and not known):
        return False
    if rules.t:
        gaps = [Fraction(known[str(v)], known.total()) - Fraction(everyone[str(v)], everyone.total()) for v in range(5)]
        return sum(map(abs, np.cumsum(gaps))) / MAXIMA["lab"] <= Fraction(str(rules.t))
    return len(known) >= (rules.l or 0) and (not rules.alpha or max(known.values()) <= rules.alpha * known.total())


def cells(partitions):
    """The groups that intersecting and subtracting these partitions leaves."""
    found = defaultdict(set)
    for person in set().union(*partitions):
        found[tuple(partition.get(person) for partition in partitions)].add(person)
    return list(found.values())


def remainders(group, persons, exports, ever):
    """What each site is left with, when it subtracts those whom it supplied, holds, or has held."""
    for site, today in exports.items():
        others = {person for person in group if persons[person].supplier != site}
        yield from (others, others - today.keys(), others - today.keys() - ever[site])


def judge_new_classes(made, exports, before, persons, ever):
    """The classes that a refinement has cut from earlier ones. Returns how many there are."""
    classes, k = defaultdict(set), made.release.view.k
    for person in before:
        classes[persons[person].class_of].add(person)
    sizes = Counter(one.class_of for one in before.values())
    states = [node["state"] for node in made.partition["nodes"] if "class" in node]
    new = 0
    for number, group in classes.items():
        [origin] = {before[person].class_of for person in group}
        assert len(group) == states[number]["size"]
        if len(group) == sizes[origin]:
            continue
        new += 1
        assert all(person in exports[persons[person].supplier] for person in group), "a leaver's label is narrowed"
        for name, closure in states[number]["closure"].items():
            known = [value for person in group if (value := persons[person].quasi[name]) is not None]
            assert not known or closure["bins"][0] <= min(known) <= max(known) <= closure["bins"][1]
        anyone = before[next(iter(group))]
        for rest in filter(None, [group, *remainders(group, persons, exports, ever)]):
            assert len(rest) >= k, "a site isolates a small group"
            for name in (name for name, value in anyone.values.items() if value != "withheld"):
                values = [before[person].values[name] for person in rest]
                tree = [own.values[name] for own in before.values() if own.tree == anyone.tree]
                assert meets(k, made.release.columns[name].rules, values, tree), "a new class breaks an earlier rule"
    return new


def judge(years):
    """Returns the numbers of groups judged, of those above a class, and of classes that refinements made."""
    persons, ever, partitions, judged, pooled = {}, defaultdict(set), defaultdict(list), 0, 0
    finer = 0
    for exports, made in years:
        k = made.release.view.k
        before, persons = persons if made.release.view.follows else {}, persons_in(made, exports, persons)
        for site, own in exports.items():
            ever[site] |= own.keys() if made.release.view.follows else set()
        new = judge_new_classes(made, exports, before, persons, ever)
        assert made.release.view.refine or not new
        finer += new
        for one in (*made.release.quasi, *made.release.sensitive):
            partitions[one.name].append(groups_in(made, persons, one.name))
        everything = [partition for own in partitions.values() for partition in own]
        assert min(map(len, cells(everything))) >= k, "a reader isolates a small group"
        for one in made.release.sensitive:
            name, groups = one.name, partitions[one.name][-1]
            shown = defaultdict(Counter)
            for row in made.rows:
                shown[row.get(f"{name}_group", row["class"])][row[name]] += 1
            assert set(shown.pop("", "?")) == {"?"}
            for group in filter(lambda group: group <= groups.keys(), cells(partitions[name])):
                anyone = next(iter(group))
                tree = [own.values[name] for own in persons.values() if own.tree == persons[anyone].tree]
                assert shown.pop(str(groups[anyone])) == Counter(persons[person].values[name] for person in group)
                left = [group]
                # What a site gains later is beyond the promise, so it is judged when the column is first shown.
                for site, today in exports.items() if anyone not in before or name not in before[anyone].values else ():
                    others = {person for person in group if persons[person].supplier != site}
                    left += [others, others - today.keys()]
                    left += [others - today.keys() - ever[site]] * (anyone in before)
                # Nobody here has a missing value but those who had left, and they hide nobody.
                stayers = [{person for person in rest if persons[person].values[name] != "?"} for rest in left]
                for rest in [stayers[0], *filter(None, stayers[1:])]:
                    assert meets(k, one.rules, [persons[person].values[name] for person in rest], tree), (
                        "a site isolates"
                    )
                    judged += 1
                pooled += len({persons[person].class_of for person in group}) > 1
            assert not shown
            for person in persons.keys() - groups.keys():
                persons[person].values[name] = "withheld"
        for site, own in exports.items():
            ever[site] |= own.keys()
    return judged, pooled, finer


@pytest.mark.parametrize("seed", range(4))
def test_no_group_of_a_series_can_be_isolated(tmp_path, seed):
    years = generate(tmp_path, seed)
    judged, pooled, _ = judge(years)
    assert judged > 200 and pooled > 0
    for _, made in years:
        made.verify()
    for (_, earlier), (_, later) in pairwise(years):
        assert [
            {name: row[name] for name in earlier.rows[0]} for row in later.rows[: len(earlier.rows)]
        ] == earlier.rows


@pytest.mark.parametrize("seed", range(4))
def test_no_group_of_a_refined_series_can_be_isolated(tmp_path, seed):
    years = generate_refined(tmp_path, seed)
    judged, pooled, finer = judge(years)
    assert judged > 200 and pooled > 0 and finer > 3
    for _, made in years:
        made.verify()


def test_a_refinement_that_drops_the_earlier_rules_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(stages.Ruled, "of", lambda *_: None)
    with pytest.raises(AssertionError, match="breaks an earlier rule"):
        judge(generate_refined(tmp_path, 1))


def test_a_refinement_that_cuts_a_class_with_a_leaver_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(refinement, "_leavers", lambda class_of, codes: 0 * class_of - 1)
    with pytest.raises(AssertionError, match="label is narrowed"):
        judge(generate_refined(tmp_path, 1))


def test_fresh_views_in_place_of_follow_ups_fail(tmp_path):
    with pytest.raises(AssertionError, match="a reader isolates"):
        judge(generate(tmp_path, 0, follow=False))


def test_a_follow_up_that_forgets_who_has_moved_fails(tmp_path, monkeypatch):
    add = FollowUpGroups.add

    def only_what_is_supplied(self, groups, index, share):
        add(self, groups, index, share[[0] * len(share)])

    monkeypatch.setattr(FollowUpGroups, "add", only_what_is_supplied)
    with pytest.raises(AssertionError, match="a site isolates"):
        judge(generate(tmp_path, 0))


def test_a_follow_up_that_counts_leavers_toward_k_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(stayers, "_WithoutLeavers", lambda grid: grid)
    with pytest.raises(AssertionError, match="a site isolates"):
        judge(generate(tmp_path, 0))
