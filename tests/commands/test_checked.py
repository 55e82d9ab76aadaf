"""`simulate --checked`, and a federation that goes from three seats to four."""

import pytest

from fedanon import InputError, load, simulate, verify
from fedanon.core.storage.files import load_file
from fedanon.scenarios.federation.state import FILE_NAME, Simulation, home_of, set_up
from tests.support.commands import in_process, site_options
from tests.support.federation import write_patients
from tests.support.releases import VIEW
from tests.test_stored import ADDED, FIRST, add_stays

SITES = ("north", "south")


def test_a_series_and_the_ledgers_go_on_after_a_fourth_seat_is_added(tmp_path):
    sources, state = {site: write_patients(tmp_path / f"{site}.csv", 60) for site in SITES}, tmp_path / "state"
    first = simulate(FIRST + VIEW, sources, out=tmp_path / "first", state=state)
    for path in sources.values():
        add_stays(path)
    (tmp_path / "second.toml").write_text(FIRST + ADDED + VIEW + 'together = []\nfollows = "first"\n')
    options = [*site_options(sources), "--state", state, "--out", tmp_path / "second"]
    done = in_process("simulate", tmp_path / "second.toml", *options, "--checked")
    assert done.returncode == 0 and "Four seats: one site or trustee" in done.stdout, done.stderr

    second = load(tmp_path / "second")
    assert (first.seats, second.seats) == (3, 4) and second.view["class"].equals(first.view["class"])
    assert "Four seats" in in_process("verify", tmp_path / "second").stdout
    series = verify([tmp_path / "first", tmp_path / "second"])
    assert series.guarantee.startswith("Three seats") and "the views that had three seats" in series.unchecked[-1]
    for result, four_seats in ((first, False), (second, True)):
        report = result.files["report.html"].decode()
        assert ("padded number of tokens" in report, "Three seats" in report) == (four_seats, not four_seats)
    first_sheet, detail = second.files["report.html"].decode().split("The promise in full")
    assert "may be that of three seats" in first_sheet and "if the seats have changed since" in detail
    assert "padded number of tokens" in detail.split("Who learned what")[-1].split("Each trustee")[0]
    plans = [in_process("plan", tmp_path / "second.toml", *more).stdout for more in (("--no-checked",), ())]
    assert ["may be that of three seats" in " ".join(plan.split()) for plan in plans] == [False, True]
    [copy] = home_of(state, "trustee").releases.iterdir()
    assert load(copy).files == second.files

    assert simulate(FIRST + VIEW, sources, state=state).files["view.csv"] == first.files["view.csv"]
    for path in sources.values():
        write_patients(path, 100)
    later = simulate(FIRST + VIEW + 'persons = "new"\n', sources, state=state)
    assert (later.seats, len(later.view)) == (4, 80)


@pytest.mark.parametrize(
    ("before", "sites", "seats"),
    [
        ("", "abcd", ["a", "b", "c", "coordinator"]),
        ("", "ab", ["a", "b", "coordinator", "trustee"]),
        ("abc", "abcd", ["a", "b", "c", "coordinator"]),
        ("ab", "abc", ["a", "b", "c", "coordinator"]),
    ],
)
def test_who_takes_the_fourth_seat_of_a_simulation(tmp_path, before, sites, seats):
    if before:
        assert set_up(tmp_path, before, 3.0, 512, four_seats=False).format == 1
    set_up(tmp_path, sites, 3.0, 512, four_seats=True)
    stored = load_file(Simulation, tmp_path / FILE_NAME)
    assert (stored.roster.trustees, stored.format, stored.budget_epsilon) == (seats, 2, 3.0)
    assert set_up(tmp_path, sites, None, 512) == set_up(tmp_path, sites, None, 512, four_seats=True) == stored


def test_a_site_cannot_take_the_name_of_the_trustee_without_data(tmp_path):
    with pytest.raises(InputError, match="cannot be named trustee"):
        set_up(tmp_path, ["north", "Trustee"], None, 512, four_seats=True)
    set_up(tmp_path, SITES, None, 512, four_seats=True)
    with pytest.raises(InputError, match="cannot be named trustee"):
        set_up(tmp_path, [*SITES, "trustee"], None, 512)
