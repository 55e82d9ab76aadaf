"""Each requirement's secret verdict against the exact one, on single groups and through whole views."""

import itertools
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.outputs.view.requirements import Counts, base, requirements_of
from fedanon.core.outputs.view.requirements.entropy import TABLED
from fedanon.core.outputs.view.requirements.excess import rounded_down
from fedanon.core.outputs.view.requirements.ordered import EXACT_VALUES
from fedanon.core.outputs.view.run import make_view
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.protocol.model import model_of
from fedanon.core.release.load import load_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.spec.view import Rules
from fedanon.crypto.circuits import signed_bits
from fedanon.crypto.shares import Sums, ring
from fedanon.crypto.three_seats import ThreeSeats
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import grouped
from tests.support import central_rules
from tests.support.joint import verify_view
from tests.support.shared import ADULT, judge, needs_shared, release_text, split
from tests.support.trustees import compute, sums
from tests.support.world import World

ROOT = 2**32
ENTROPY, RECURSIVE = 'diversity = "entropy"; l = ', 'diversity = "recursive"; l = '
RULES = [
    *(f"{ENTROPY}{l}" for l in (1.5, 2, 3, 4)),
    *(f"{RECURSIVE}{l}; c = {c}" for l, c in ((2, 1), (2, 0.5), (3, 2), (4, 1.5), (9, 3))),
    *('diversity = "frequency"; l = 2.5', "alpha = 0.5", "l = 3"),
    *("t = 0", "t = 0.125", "t = 0.25", "t = 1", "beta = 0", "beta = 0.5", "beta = 1"),
]
EACH = [f"{ENTROPY}3", f"{RECURSIVE}3; c = 2", "alpha = 0.5", "t = 0.25", "beta = 1"]


def release_of(rules, size, ordered=False, view="k = 2", more=""):
    kind = f'"number"; min = 1; max = {size}' if ordered else f'"category"; values = {list(map(str, range(size)))}'
    text = f"""name = "test"; [columns.age]; role = "quasi"; type = "number"; min = 0; max = 15
        [columns.value]; role = "sensitive"; type = {kind}; {rules}; {more}; [view]; {view}"""
    return release_from_toml(text.replace(";", "\n"))


def rule_of(rules, size, ordered=False):
    column = release_of(rules, size, ordered).columns["value"]
    (rule,) = requirements_of(column)
    return SimpleNamespace(rule=rule, rules=column.rules, ordered=ordered)


def counts_of(groups, overall):
    """Each group in a lane of its own, with slots for only the values that it holds."""
    groups = np.array(groups)
    width = int((groups > 0).sum(axis=1).max())
    order = np.argsort(groups == 0, axis=1, kind="stable")[:, :width]
    values = np.take_along_axis(groups, order, axis=1).T
    codes = np.where(values > 0, order.T, groups.shape[1])
    return Counts(values[:, None], int(groups.sum(axis=1).max()), codes, np.array(overall), values)


def secret(rule, counts, world=None):
    shares = sums(counts.values, ring(signed_bits(rule.reach(counts.bound, counts.overall))))

    async def circuit(engine, values):
        return (await rule.holds(engine, Counts(values, counts.bound, counts.codes, counts.overall, counts.most)))[None]

    return compute(circuit, shares, world=world).ravel().astype(bool).tolist()


def at_root(rule, groups):
    values = np.array(groups).T[..., None]
    return secret(rule, Counts(values, ROOT, np.arange(len(values))[:, None], None, np.full((len(values), 1), ROOT)))


def central(asked, groups, overall):
    return [central_rules.holds(asked.rules, group, overall, asked.ordered) for group in groups]


def cases(rules):
    return [(text, ordered) for text in rules for ordered in (False, True) if not ordered or text.startswith("t ")]


@pytest.mark.parametrize(("rules", "ordered"), cases(RULES))
def test_every_small_group_ties_included(rules, ordered):
    groups, overall = list(itertools.product(range(5), repeat=5))[1:], [8, 4, 4, 8, 8]
    asked, counts = rule_of(rules, 5, ordered), counts_of(groups, overall)
    expected = central(asked, groups, overall)
    assert secret(asked.rule, counts) == expected
    assert asked.rule.shown(counts)[0].tolist() == expected
    assert at_root(asked.rule, [overall, *groups[::37]]) == central(asked, [overall], overall) + expected[::37]


@given(st.integers(1, 3 * 10**9), st.integers(1, 60), st.data())
def test_a_share_is_rounded_down_to_the_nearest_small_fraction(whole, most, data):
    parts = [0, whole, whole // 3, *data.draw(st.lists(st.integers(0, whole), max_size=5))]
    nearest = [max(Fraction(part * b // whole, b) for b in range(1, most + 1)) for part in parts]
    a, b = rounded_down(np.array(parts), whole, most)
    assert list(map(Fraction, a.tolist(), b.tolist())) == nearest and b.max() <= most


@pytest.mark.parametrize("overall", [[10**9, 5 * 10**8 - 1, 5 * 10**8, 1, 0], [1000, 333, 334, 30, 1], [4, 4, 4, 4, 4]])
def test_t_is_exact_on_narrow_shares_where_a_class_has_rare_and_lone_values(overall):
    """All lanes are parts of one class, whose counts bound theirs. One of its slots is empty."""
    held = np.minimum([4, 4, 3, 1, 1], overall)
    groups = list(itertools.product(*(range(count + 1) for count in held)))[1:]
    codes, most = (
        np.repeat(np.array(own)[:, None], len(groups), axis=1) for own in (np.where(held, range(5), 5), held)
    )
    counts = Counts(np.array(groups).T[:, None], int(held.sum()), codes, np.array(overall), most)
    for rules in ("t = 0.25", "t = 0.5"):
        asked = rule_of(rules, 5)
        assert signed_bits(asked.rule.reach(counts.bound, counts.overall)) <= 32
        expected = central(asked, groups, overall)
        assert secret(asked.rule, counts) == expected and len(set(expected)) == 2


@pytest.mark.parametrize(("rules", "ordered"), cases(EACH))
@settings(max_examples=15)
@given(data=st.data())
def test_random_groups(rules, ordered, data):
    size = data.draw(st.integers(2, 12))
    group = st.lists(st.sampled_from([0, 0, 1, 1, 2, 4, 7, 8, 31, 32, 85]), min_size=size, max_size=size).filter(any)
    groups = data.draw(st.lists(group, min_size=1, max_size=8))
    overall, asked = np.sum(groups, axis=0) * data.draw(st.sampled_from([1, 1000])), rule_of(rules, size, ordered)
    expected, counts = central(asked, groups, overall), counts_of(groups, overall)
    assert secret(asked.rule, counts) == asked.rule.shown(counts)[0].tolist() == expected
    assert at_root(asked.rule, [overall, *groups])[1:] == expected


@pytest.mark.parametrize(
    ("rules", "ordered", "tie", "beyond", "tie_holds"),
    [
        (f"{ENTROPY}4", False, [4, 1, 1, 1, 1], [5, 1, 1, 1, 1], True),
        (f"{ENTROPY}4", False, [508, 127, 127, 127, 127], [509, 127, 127, 127, 127], True),
        (f"{ENTROPY}3", False, [7, 0, 7, 0, 7], [7, 0, 7, 0, 8], True),
        (f"{ENTROPY}3", False, [10**9] * 3 + [0, 0], [10**9 + 1, 10**9, 10**9, 0, 0], True),
        (f"{RECURSIVE}3; c = 1.5", False, [1, 6, 3, 5, 1], [1, 6, 3, 5, 0], True),
        (f"{RECURSIVE}3; c = 1.5", False, [1, 6, 3, 5, 0], [1, 7, 3, 5, 0], False),
        ("t = 0.1", False, [3, 1, 2, 2, 2], [301, 99, 200, 200, 200], True),
        ("t = 0.1", True, [3, 2, 2, 2, 1], [301, 199, 200, 200, 100], True),
        ("beta = 0.5", False, [3, 1, 2, 2, 2], [301, 99, 200, 200, 200], True),
    ],
)
def test_ties(rules, ordered, tie, beyond, tie_holds):
    rule, overall = rule_of(rules, 5, ordered).rule, [1000] * 5
    assert secret(rule, counts_of([tie, beyond], overall)) == [tie_holds, False]
    assert at_root(rule, [overall, tie, beyond])[1:] == [tie_holds, False]


@pytest.mark.parametrize("rules", [text for text in RULES if rule_of(text, 3).rule.pooled])
def test_a_pooled_rule_fails_an_empty_group_itself(rules):
    assert at_root(rule_of(rules, 3).rule, [[0, 0, 0]]) == [False]


@pytest.mark.parametrize("scale", [TABLED - 40, 10**4, 10**7, ROOT - 10])
@pytest.mark.parametrize("l", [1.0001, 2.5, 4])
def test_entropy_of_large_groups_is_sound_and_nearly_exact(scale, l):
    shares = np.random.default_rng(5).dirichlet([(l - 1) / 4 + 0.05] * 6, 1500)
    groups = (shares * np.random.default_rng(6).integers(scale // 2, min(scale * 2, ROOT), (1500, 1))).astype(np.int64)
    shares = groups / groups.sum(axis=1, keepdims=True)
    values = np.exp(-(shares * np.log(shares + (shares == 0))).sum(axis=1))
    rule, counts = rule_of(f"{ENTROPY}{l}", 6).rule, counts_of(groups, groups.sum(axis=0))
    passed = np.array(secret(rule, counts))
    assert passed.any() and not passed.all()
    assert values[passed].min() >= l and values[~passed].max() < l * 1.004
    assert rule.shown(counts)[0][passed].all()


def test_a_number_with_many_values_is_sound_and_nearly_exact():
    random, size = np.random.default_rng(7), 8 * EXACT_VALUES
    overall = random.integers(0, 40, size)
    groups = [np.bincount(random.choice(size, 8, p=overall / overall.sum()), minlength=size) for _ in range(300)]
    asked, counts = rule_of("t = 0.112", size, True), counts_of(groups, overall)
    passed, expected = np.array(secret(asked.rule, counts)), np.array(central(asked, groups, overall))
    stricter = np.array(central(rule_of("t = 0.105", size, True), groups, overall))
    assert (stricter <= passed).all() and (passed <= expected).all() and stricter.any() and not expected.all()
    assert (asked.rule.shown(counts)[0] == expected).all()


@pytest.mark.parametrize(("rules", "ordered"), cases(["t = 0.9999", "beta = 999.9999"]))
def test_too_many_persons_fail_the_root_instead_of_wrapping(rules, ordered):
    rule = rule_of(rules, 4, ordered).rule
    most = rule.most_persons
    for everyone, fits in ((most, True), (most + 1, False), (ROOT, False)):
        whole, part = [everyone - everyone // 2, 0, 0, everyone // 2], [everyone // 2, 0, 0, 1]
        assert at_root(rule, [whole]) == [fits]
        assert at_root(rule, [whole, part]) == [fits, fits]
    overall = [most - 1, 0, 0, 1]
    assert secret(rule, counts_of([overall, [0, 0, 0, 1]], overall)) == [True, False]


def test_missing_values_do_not_count_toward_the_limit_on_persons():
    release = release_of("t = 0.1234", 200_000, ordered=True)
    known = requirements_of(release.columns["value"])[0].most_persons // 8
    codes = {"age": np.int32([0, 0, 0, 15, 15, 15]), "value": np.int32([0, 199_999, 200_000] * 2)}
    table = grouped(codes, 6, np.array([known, known, 6 * known] * 2))
    assert read_view(release, view_of(release, dict.fromkeys("ab", table))).classes == 2


@pytest.mark.parametrize("rules", [text for text in RULES if rule_of(text, 3).rule.pooled])
def test_pooling_never_passes_what_the_rule_fails(rules):
    groups = np.array(list(itertools.product((0, 1, 2, 5), repeat=6))[1:])
    asked, overall = rule_of(rules, 6), groups.sum(axis=0)
    exact = np.array(central(asked, groups, overall))
    for pools in (2, 4, 5):
        pooled = groups @ np.eye(6, dtype=int)[np.arange(6) % pools]
        passed = asked.rule.shown(counts_of(pooled, overall))[0]
        assert exact[passed].all()
    assert passed.any() == exact.any()


@pytest.mark.parametrize(("rules", "ordered"), cases(EACH))
def test_pieces_change_nothing(rules, ordered, monkeypatch):
    monkeypatch.setattr(base, "_PIECE", 100)
    groups, overall = list(itertools.product((0, 1, 3), repeat=4))[1:], [5, 5, 6, 9]
    asked = rule_of(rules, 4, ordered)
    expected = central(asked, groups, overall)
    assert secret(asked.rule, counts_of(groups, overall)) == at_root(asked.rule, [overall, *groups])[1:] == expected


def received(rule, overall, count):
    """The sizes of the trustees' messages when every count is `count`, and whether all look uniform."""
    codes, bound = np.repeat(np.arange(4)[:, None], 128, axis=1), ROOT if overall is None else 2000
    values = np.full((4, 2, 128), count, ring(signed_bits(rule.reach(bound, overall))))

    async def trustee(ctx):
        # Shares that hide nothing, so that only the circuit's own masks can.
        engine = ThreeSeats(ctx)
        own = Sums(engine.seat, values * values.dtype.type(engine.seat == 0))
        await engine.run(rule.holds(engine, Counts(own, bound, codes, overall)))

    world = World(3, seed=count, record=True)
    world.run(trustee, world.seating.trustees)
    assert world.traffic
    bits = [np.unpackbits(np.frombuffer(sent.data, np.uint8)) for sent in world.traffic]
    sizes = sorted((sent.sender, sent.to, len(sent.data)) for sent in world.traffic)
    return sizes, all(abs(ones.mean() - 0.5) < 3 / len(ones) ** 0.5 for ones in bits)


@pytest.mark.parametrize(("rules", "ordered"), cases(EACH))
@pytest.mark.parametrize("overall", [None, np.full(4, 900)])
def test_a_trustee_receives_uniform_bytes_of_sizes_that_no_count_decides(rules, ordered, overall):
    rule = rule_of(rules, 4, ordered).rule
    sizes, uniform = received(rule, overall, 0)
    assert uniform and received(rule, overall, 400) == (sizes, True)


def test_products_without_masks_would_be_noticed(monkeypatch):
    monkeypatch.setattr(ThreeSeats, "mask", lambda engine, shape, dtype: np.zeros(shape, dtype))
    _, uniform = received(rule_of("beta = 1", 4).rule, None, 400)
    assert not uniform


def view_of(release, tables):
    async def member(ctx):
        rows = SiteRows(tables[ctx.me]) if ctx.me in tables else None
        log, tally = ViewLog(), model_of(ctx).row_tally(ctx, release.view.insiders, rows)
        return await make_view(ctx.step("view"), release, tally, rows, log) | {"opened.jsonl": log.lines()}

    files = World(list(tables)).run(member)["a"]
    verify_view(release, files)
    return files


def tables_of(**sites):
    return {
        name: grouped({key: np.array(codes, np.int32) for key, codes in rows.items()}, len(rows["age"]))
        for name, rows in sites.items()
    }


@pytest.mark.parametrize(("rules", "ordered"), cases([*EACH[:3], "t = 0.1", "beta = 900"]))
def test_thousands_of_codes(rules, ordered):
    random, size = np.random.default_rng(8), 3000
    ages, values = random.integers(0, 16, 1500), np.minimum(random.geometric(0.002, 1500), size)
    if rules == "t = 0.1" and not ordered:
        rules = "t = 0.8"
    release = release_of(rules, size, ordered, "k = 5")
    rows = {name: {"age": ages[place::3], "value": values[place::3]} for place, name in enumerate("abc")}
    view = read_view(release, view_of(release, tables_of(**rows)))
    assert view.classes > 2
    first, last = view.closures[0].hull
    for site in range(-1, 3):
        for low, high in zip(first, last, strict=True):
            group = values[(low <= ages) & (ages <= high) & (np.arange(1500) % 3 != site)]
            counts, overall = (np.bincount(codes, minlength=size + 1)[:-1] for codes in (group, values))
            assert central_rules.holds(release.columns["value"].rules, counts, overall, ordered)


@pytest.mark.parametrize("rules", [*EACH[:3], "t = 0.2", "beta = 0.9"])
def test_a_table_that_cannot_meet_a_rule_is_refused_by_name(rules):
    # Together the values are even, and each site's own are not.
    tables = tables_of(a={"age": [1] * 4, "value": [0, 0, 0, 1]}, b={"age": [2] * 8, "value": [1, 1, 2, 2, 2, 3, 3, 3]})
    assert view_of(release_of(rules, 4, view="k = 2; insiders = 0"), tables)
    release = release_of(rules, 4)
    with pytest.raises(RootRefusal, match=requirements_of(release.columns["value"])[0].name) as refusal:
        view_of(release, tables)
    assert refusal.value.exit_code == 3


@pytest.mark.parametrize(
    ("possible", "impossible"),
    [
        ("l = 4", "l = 5"),
        (f"{ENTROPY}4", f"{ENTROPY}4.0001"),
        (f"{RECURSIVE}3; c = 0.5001", f"{RECURSIVE}3; c = 0.5"),
        ("alpha = 0.25; t = 0; beta = 0", "alpha = 0.2499; t = 0; beta = 0"),
    ],
)
def test_a_rule_that_no_data_can_meet_is_named_and_warned_of(possible, impossible):
    even = {"age": [1] * 4, "value": [0, 1, 2, 3]}
    assert view_of(release_of(possible, 4), tables_of(a=even, b=even))
    assert "no data can meet" not in describe(release_of(possible, 4))
    assert "Warning: no data can meet" in describe(release_of(impossible, 4))
    with pytest.raises(RootRefusal, match=r"no data can meet .* on value, which has only 4 values"):
        view_of(release_of(impossible, 4), tables_of(a=even, b=even))


def test_the_plan_states_every_decimal():
    plan = describe(release_of(f"{RECURSIVE}2; c = 100.1234; beta = 100.1234", 4))
    assert "100.1234" in plan and "101.1234" in plan


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        *((text, "columns.value.t") for text in ("t = -0.1", "t = 1.5", "t = nan", "t = 0.00001", 't = "0.2"')),
        *((text, "columns.value.beta") for text in ("beta = -1", "beta = inf")),
        *((text, "columns.value.alpha") for text in ("alpha = 0", "alpha = 1.1")),
        (f"{ENTROPY}1", "columns.value.l"),
        (f"{RECURSIVE}2", "needs c"),
        (f"{RECURSIVE}2; c = 0", "columns.value.c"),
        (f"{RECURSIVE}2.5; c = 2", "whole number"),
        (f"{ENTROPY}2; c = 2", "c goes only with"),
        ('diversity = "entropy"', "without l"),
    ],
)
def test_parameters_out_of_range(rules, cause):
    with pytest.raises(InputError, match=cause) as error:
        release_of(rules, 4)
    assert error.value.exit_code == 2


def test_a_column_overrides_the_views_rules():
    column = release_of(f"{ENTROPY}2.5; t = 0.3", 4, view=f"k = 2; {RECURSIVE}2; beta = 2").columns["value"]
    assert column.rules == Rules(l=2.5, diversity="entropy", t=0.3, beta=2.0)
    assert [rule.name for rule in requirements_of(column)] == ["entropy l = 2.5", "t = 0.3", "beta = 2"]


@needs_shared
@pytest.mark.parametrize(
    ("view", "age"),
    [
        (f"{ENTROPY}4; t = 0.4; insiders = 1", ""),
        (f"{RECURSIVE}3; c = 2; beta = 4; alpha = 0.6; insiders = 0", "t = 0.1"),
    ],
)
def test_adult_has_no_fault(view, age, tmp_path):
    text = release_text("adult").split("[view]")[0] + f"[view]; k = 40; together = []; {view}"
    if age:
        text = text.replace(
            'role = "quasi"\ntype = "number"', f'role = "sensitive"; {age}; beta = 999; type = "number"'
        )
    (tmp_path / "release.toml").write_text(text.replace(";", "\n"))
    release, sites = load_release(tmp_path / "release.toml"), split(ADULT, tmp_path, 3)
    for name, data in view_of(release, {name: read_site(release, path).view for name, path in sites.items()}).items():
        (tmp_path / name).write_bytes(data)
    verdict = judge(tmp_path / "release.toml", tmp_path, sites)
    assert verdict["faults"] == [] and verdict["classes"] > 20
