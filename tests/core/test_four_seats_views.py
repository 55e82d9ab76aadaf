"""Four seats give what three give, for every kind of view, and all that a seat receives is masked."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.protocol.context import Context
from fedanon.crypto.four_seats import FourSeats
from fedanon.crypto.prg import Prg
from tests.support.joint import cases, joint_view, random_rows, verify_view
from tests.support.releases import RULES, view_release
from tests.support.series_world import OUTCOME, QUASI, Series, column, random_row
from tests.support.world import FOUR_SEATS, World

FORMS = ["", 'bounds = "tight"', 'labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"']


@pytest.fixture
def same_draws(monkeypatch):
    """Three seats and four have other seeds, and would round a mean differently."""
    monkeypatch.setattr(Draws, "shares", lambda draws, paths, tags: np.zeros((len(draws.seeds), len(paths)), np.uint32))


def on_both(release, rows):
    sites = max(int(rows[:, -1].max()) + 1, 2)
    three, four = World(sites), World(sites, checked=True)
    files = joint_view(release, rows, three)
    assert joint_view(release, rows, four) == files
    return files


@pytest.mark.usefixtures("same_draws")
@settings(max_examples=15)
@given(cases(st.sampled_from([f"randomness = 0\n{form}" for form in FORMS])))
def test_without_jitter_four_seats_open_and_publish_what_three_do(case):
    on_both(*case)


@pytest.mark.parametrize("rule", RULES)
def test_every_requirement_gives_the_same_view(rule, same_draws):
    release = view_release(["age", "sex"], ["blood"], f"k = 4\ninsiders = 1\nrandomness = 0\n{rule}")
    rows = np.random.default_rng(1).integers(0, [88, 2, 4, 3], (240, 4))
    assert on_both(release, rows)["partition.json"].count(b'"class"') > 1


def test_entropy_beyond_its_tables_gives_the_same_view(same_draws):
    release = view_release(["sex"], ["blood"], 'k = 4\nrandomness = 0\nl = 3.9\ndiversity = "entropy"')
    assert on_both(release, np.random.default_rng(1).integers(0, [2, 4, 3], (6000, 3)))


def test_jitter_lasts_as_long_as_the_seats_keys():
    release = view_release(["age", "sex"], view="k = 3\nrandomness = 1")
    rows = random_rows(release, 300, 3, seed=1)
    world = World(3, checked=True)
    files = joint_view(release, rows, world)
    verify_view(release, files)
    assert joint_view(release, rows, World(3, checked=True)) == files
    assert joint_view(release, rows, World(3, checked=True, lasting=b"other")) != files


def exports_of(sites, persons, seed):
    """Each site holds about half of the persons, with a row of its own."""
    random = np.random.default_rng(seed)
    return {site: {n: random_row(random) for n in persons if random.random() < 0.5} for site in sites}


def three_years(folder, scope, insiders, seatings):
    series = Series(folder, scope, f"k = 4\ninsiders = {insiders}\nrandomness = 0")
    columns, follows, made = QUASI + OUTCOME, None, []
    for year, (seating, added) in enumerate(zip(seatings, ("", column("lab"), column("weight", "quasi")), strict=True)):
        exports = exports_of(seating.sites, range(10 * year, 120 + 70 * year), year)
        columns += added
        release = series.release(f"year-{year}", columns, follows)
        made.append(series.publish(release, exports, World(seating)))
        made[-1].verify()
        follows = release.name
    return [(one.files["view.csv"], one.opened) for one in made]


@pytest.mark.parametrize(
    ("scope", "insiders", "seating"),
    [
        ("federation", 1, FOUR_SEATS[0]),
        ("federation", 1, FOUR_SEATS[1]),
        ("federation", 0, FOUR_SEATS[2]),
        ("matched", 1, FOUR_SEATS[3]),
        ("site", 1, FOUR_SEATS[1]),
    ],
)
def test_a_series_is_the_same_as_on_three_seats(tmp_path, scope, insiders, seating, same_draws):
    three = World(seating.sites).seating
    expected = three_years(tmp_path / "three", scope, insiders, [three] * 3)
    assert three_years(tmp_path / "four", scope, insiders, [seating] * 3) == expected


def test_a_series_goes_on_when_the_seats_change(tmp_path, same_draws):
    three, four, other_four = World(3).seating, FOUR_SEATS[0], FOUR_SEATS[3]
    expected = three_years(tmp_path / "three", "federation", 1, [three] * 3)
    assert three_years(tmp_path / "amended", "federation", 1, [three, four, other_four]) == expected


class Zeros(Prg):
    def read(self, count):
        return bytes(count)


def uniformity(folder, seat, blanked):
    """How uniform the values are that a seat's engine receives for a linked view, with some streams all zeros."""
    stream, compare, zeros, seen = Context.hidden_from, FourSeats.compare, Zeros(bytes(32)), np.zeros(256, int)

    def note(engine, way, value, said):
        # Openings are small, and the lanes that pad them are zeros.
        if way.to == seat and value.nbytes > 1000:
            seen[:] += np.bincount(np.frombuffer(value.tobytes(), np.uint8), minlength=256)
        compare(engine, way, value, said)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Context, "hidden_from", lambda ctx, seat: zeros if seat in blanked else stream(ctx, seat))
        patch.setattr(FourSeats, "compare", note)
        series = Series(folder, view="k = 30\ninsiders = 1")
        release = series.release("view", QUASI + column("outcome", more='l = 1.5\ndiversity = "entropy"'))
        series.publish(release, exports_of("abc", range(200), 1), World(3, checked=True))
    return stats.chisquare(seen).pvalue


@pytest.mark.parametrize("seat", [0, 1, 3])  # products send the third seat nothing
def test_what_a_seat_receives_is_masked_by_the_one_stream_that_it_lacks(tmp_path, seat):
    assert uniformity(tmp_path / "honest", seat, set(range(4)) - {seat}) > 1e-6
    assert uniformity(tmp_path / "leaky", seat, {seat}) < 1e-12


def test_a_series_goes_on_after_a_year_without_new_persons(tmp_path):
    series, columns, follows = Series(tmp_path), QUASI + OUTCOME, None
    for year, (persons, added) in enumerate([(80, ""), (80, column("lab")), (160, column("drug"))]):
        exports = {
            site: {n: random_row(np.random.default_rng(n)) for n in range(at, persons, 2)}
            for at, site in enumerate("abc")
        }
        columns += added
        made = series.publish(series.release(f"year-{year}", columns, follows), exports, World(3, checked=True))
        follows = made.release.name
        assert len(made.rows) == persons
