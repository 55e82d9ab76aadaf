"""Whatever a reader or one site intersects or subtracts in a series, each group meets k and its column's rules.

The judge knows every export. It finds each person's class from the published cuts, and shares no code with the views.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from fedanon.core.outputs.follow_up import stayers
from fedanon.core.outputs.follow_up.relink import FollowUpGroups
from tests.support.series_world import MAXIMA, OUTCOME, QUASI, Series, column, random_row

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


def next_year(random, exports, joins):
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
            if 0.3 < chance < 0.45:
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


def class_of(nodes, place, row):
    while "class" not in (node := nodes[place]):
        place = node["yes"] if "below" in node and row[node["column"]] < node["below"] else node["no"]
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
        persons[person] = Entered(was.supplier, was.tree, was.class_of, values)
    if len(roots) > len({was.tree for was in before.values()}):
        for site in sorted(exports):
            for person, row in exports[site].items():
                values = {name: str(row[release.columns[name].source]) for name in names}
                persons.setdefault(
                    person, Entered(site, roots[-1], class_of(partition["nodes"], roots[-1], row), values)
                )
    return persons


def groups_in(made, persons, name):
    """By person, the group over which the view shows a column. Persons for whom it is withheld have none."""
    states = [node["state"] for node in made.partition["nodes"] if "class" in node]
    numbers = {
        person: states[one.class_of].get("groups", {}).get(name, one.class_of) for person, one in persons.items()
    }
    return {person: number for person, number in numbers.items() if number is not None}


def meets(rules, values, reference):
    known = Counter(value for value in values if value != "?")
    everyone = Counter(value for value in reference if value != "?")
    if len(values) < K or (rules.asked and not known):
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


def judge(years):
    """Returns how many groups were judged, and at how many an added column stood above a class."""
    persons, ever, partitions, judged, pooled = {}, defaultdict(set), defaultdict(list), 0, 0
    for exports, made in years:
        before, persons = persons if made.release.view.follows else {}, persons_in(made, exports, persons)
        for site, own in exports.items():
            ever[site] |= own.keys() if made.release.view.follows else set()
        for one in (*made.release.quasi, *made.release.sensitive):
            partitions[one.name].append(groups_in(made, persons, one.name))
        everything = [partition for own in partitions.values() for partition in own]
        assert min(map(len, cells(everything))) >= K, "a reader isolates a small group"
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
                    assert meets(one.rules, [persons[person].values[name] for person in rest], tree), "a site isolates"
                    judged += 1
                pooled += len({persons[person].class_of for person in group}) > 1
            assert not shown
            for person in persons.keys() - groups.keys():
                persons[person].values[name] = "withheld"
        for site, own in exports.items():
            ever[site] |= own.keys()
    return judged, pooled


@pytest.mark.parametrize("seed", range(4))
def test_no_group_of_a_series_can_be_isolated(tmp_path, seed):
    years = generate(tmp_path, seed)
    judged, pooled = judge(years)
    assert judged > 200 and pooled > 0
    for _, made in years:
        made.verify()
    for (_, earlier), (_, later) in pairwise(years):
        assert [
            {name: row[name] for name in earlier.rows[0]} for row in later.rows[: len(earlier.rows)]
        ] == earlier.rows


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
