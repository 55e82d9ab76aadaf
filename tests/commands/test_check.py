"""`fedanon check`: a site's dry run."""

import pytest

from fedanon.core.release.load import load_release
from fedanon.party.prepare.check import dry_run
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process
from tests.support.releases import PERSON, SAMPLE_COLUMNS, column
from tests.support.samples import HEADINGS, ROWS, as_csv

AGE = column('type = "number"; min = 0; max = 90; top_coded = true', "age")
ILL = column('type = "category"; values = ["no", "yes"]', "ill", "sensitive")


def check(folder, rows, k=2):
    (folder / "r.toml").write_text(f'name = "t"\n{PERSON}{SAMPLE_COLUMNS}\n[view]\nk = {k}\n')
    (folder / "s.csv").write_text(as_csv(rows))
    return in_process("check", folder / "r.toml", folder / "s.csv")


def test_check_lists_every_problem_at_once(tmp_path):
    bad = [[f"q{at}", "abc", "", "", "", "Muller", ""] for at in range(5)] + [["", "1"] + [""] * 5]
    done = check(tmp_path, [[name.replace("cost", "costs") for name in HEADINGS], *ROWS, *bad])
    assert done.returncode == 2
    for part in ("4 problems", 'Did you mean "costs"', "row 13, id", "rows 8, 9, 10 and 2 more, age", '"Müller"'):
        assert part in done.stderr


def test_check_counts_and_previews(tmp_path):
    done = check(tmp_path, [HEADINGS, *ROWS, ROWS[0]])
    words = " ".join(done.stdout.split())
    assert done.returncode == 0
    assert all(
        part in words
        for part in ("Rows 7 1 dropped", "Persons 6", "age 0 to [90, inf) 2 33.3% 2 0", "classes and a loss of 0.")
    )
    done = check(tmp_path, [HEADINGS, *ROWS], k=7)
    assert done.returncode == 0 and "alone cannot meet" in done.stdout


def test_check_warns_of_what_would_pass_unseen(tmp_path):
    day = column('type = "date"; min = 2015-01-01; max = 2015-12-31; unit = "month"', "day", "statistic")
    query = '[statistics]\nepsilon = 1\nsites_per_person = 1\nquery = [{ name = "n", kind = "count", by = ["day"] }]'
    (tmp_path / "r.toml").write_text(f'name = "t"\n{day}{query}')
    (tmp_path / "s.csv").write_text("day\n13.04.2015\n03.04.2015\n")
    (tmp_path / "m.toml").write_text('source = "s.csv"\ncodes.dya = { 0 = "?" }')
    done = in_process("check", tmp_path / "r.toml", tmp_path / "m.toml")
    assert done.returncode == 0 and '`codes` names "dya"' in done.stdout
    assert "would lose cells of day" in done.stdout and "fits" not in done.stdout


def checked(folder, tables, rows, mapping="", code=0):
    """What the command prints, on one line."""
    (folder / "r.toml").write_text(f'name = "t"\n{tables}\n[view]\nk = 2\n')
    (folder / "s.csv").write_text(as_csv(rows))
    (folder / "m.toml").write_text(f'source = "s.csv"\n{mapping}')
    done = in_process("check", folder / "r.toml", folder / "m.toml", "--no-preview")
    assert done.returncode == code, done.stderr
    return " ".join(done.stdout.split())


def test_check_says_what_each_filter_and_rule_dropped(tmp_path):
    rows = [("id", "age", "Station", "Widerspruch"), ("a", 30, "ITS", ""), ("a", 30, "ITS", ""), ("b", 31, "OP", "ja")]
    rows += [("c", 32, "ITS", "ja"), ("d", 33, "ITS", ""), (), ("Exported by the ward system", "", "", "")]
    mapping = 'where.Station = ["ITS", ""]\nwhere_not.Widerspruch = ["ja"]'
    assert (
        'Rows 6 1 dropped by `where` on Station: "OP" (1) 1 dropped by `where_not` on Widerspruch: "ja" (1) '
        "1 dropped as totals or notes 1 dropped as further rows of one id Persons 2"
    ) in checked(tmp_path, PERSON + AGE, rows, mapping)


def test_values_on_dropped_rows_are_counted_and_take_keeps_them(tmp_path):
    rows = [("id", "age", "ill"), ("a", 30, ""), ("a", "", "yes"), ("b", 40, "no"), ("b", 41, "yes"), ("c", 50, "yes")]
    words = checked(tmp_path, PERSON + AGE + ILL, rows)
    assert 'ill the only value of 1 and a different value for 1 of the persons. "yes" is kept for 1 of 3' in words
    [notice] = read_site(load_release(tmp_path / "r.toml"), tmp_path / "s.csv").notices
    assert "ill: dropped rows held values" in notice and "`take`" in notice and notice in words
    assert "`take`" not in checked(tmp_path, PERSON + AGE + ILL + 'take = "last"\n', rows)


def test_stand_ins_are_counted_until_they_are_listed(tmp_path):
    born = column('type = "number"; min = 0; max = 90; top_coded = true; birth_date = "dob"; age_on = 2024-01-01', "b")
    rows = [("age", "dob"), (888, "1 Jan 1900"), (99, "1925-03-01"), (61, "1962-07-07"), (888, "1950-02-02")]
    words = checked(tmp_path, AGE + born, rows)
    assert "age 61 to [90, inf) 0 0.0% 3 2 b 61 to [90, inf) 0 0.0% 2 1" in words and "under `missing`" in words
    run = dry_run(load_release(tmp_path / "r.toml"), tmp_path / "s.csv")
    assert [one.stand_ins.numbers for one in run.columns] == [(2, 5), (2,)]
    assert "looks like a stand-in" not in checked(tmp_path, AGE + born, rows, 'missing = ["888", "1900-01-01"]')


@pytest.mark.parametrize(
    ("heading", "scheme"),
    [
        ("Pat-Nr", "{}"),
        ("NHS number", "94347659{}"),
        ("κωδικός", "AX-0000{}"),
        ("x", "9f86d081884c7d6{}"),
        ("患者", "{}"),
    ],
)
@pytest.mark.parametrize("person", ["", PERSON], ids=["no person", "visits as persons"])
def test_an_unused_id_that_repeats_gets_a_warning(tmp_path, heading, scheme, person):
    rows = [("id", heading, "age"), *((f"v{at}", scheme.format(at % 4), 30 + at % 4) for at in range(20))]
    words = checked(tmp_path, person + AGE, rows)
    assert f'Warning: "{heading}" looks like an id, and repeats: 20' in words and "may hold fewer persons" in words
    assert "Warning" not in checked(tmp_path, PERSON.replace('"id"', f'"{heading}"') + AGE, rows)


def test_the_rows_at_fault_come_as_data(tmp_path):
    assert "Rows 3" in checked(tmp_path, AGE, [("age",), ("old",), (3,), ("young",)], code=2)
    run = dry_run(load_release(tmp_path / "r.toml"), tmp_path / "s.csv")
    assert [(one.column, one.numbers) for one in run.refused] == [("age", (2, 4))] and run.data is None
