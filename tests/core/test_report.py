"""report.html says what the published files show, for every kind of release, in the same bytes everywhere."""

import csv
import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import write_sampled
from fedanon.core.outputs.private_view.guarantee import delta_of
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.files import write_statistics
from fedanon.core.page.charts import Scale
from fedanon.core.page.wording import percent
from fedanon.core.release.load import load_release
from fedanon.party.prepare.preview import local_view
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import grouped
from tests.support.joint import cases, joint_view
from tests.support.releases import PERSON, REPORT_COLUMNS, statistics_of
from tests.support.report_world import ROSTER, Page, patients, publish, report_of, roster_of, write_study

COUNT = {"kind": "count", "by": ["diagnosis"]}
MEAN = {"kind": "mean", "column": "age", "by": ["sex"]}
OPEN = "[view]\nk = 10\ninsiders = 0\n"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    text = PERSON + REPORT_COLUMNS + "[view]\nk = 5\nl = 2\n" + statistics_of(COUNT, MEAN, epsilon=2.0)
    files = publish(*write_study(folder, text, patients(300)))
    return folder, files, Page(files["report.html"])


def page_of(folder, text, rows):
    return Page(publish(*write_study(folder, text, rows))["report.html"])


def classes_of(*groups):
    """Rows whose only possible classes are these groups of ten diagnoses."""
    return [(0, age, "F", diagnosis) for age, group in enumerate(groups) for diagnosis in group]


def test_risks_equal_those_counted_from_the_view(study):
    _, files, page = study
    classes = defaultdict(list)
    for row in csv.DictReader(io.StringIO(files["view.csv"].decode())):
        classes[row["class"]].append(row["diagnosis"])
    sizes = [len(values) for values in classes.values()]
    known = [Counter(value for value in values if value != "?") for values in classes.values()]
    overall = sum(known, Counter())

    def share(first):
        return pytest.approx(float(page.row(first)[-1].removesuffix("%")) / 100, abs=0.00051)

    assert page.row("Highest risk")[0] == f"1 in {min(sizes)}"
    assert len(classes) / 300 == share("Average risk")
    assert sizes.count(min(sizes)) * min(sizes) / 300 == share("Persons at the highest")
    assert max(overall.values()) / overall.total() == share("Right by guessing the commonest value of the whole")
    assert sum(max(c.values()) for c in known) / overall.total() == share(
        "Right by guessing the commonest value of the p"
    )
    assert max(max(c.values()) / c.total() for c in known) == share("The same, in the class")
    assert page.row("Fewest different") == [str(min(map(len, known)))]
    assert page.row("flu")[0].split()[0] == str(overall["flu"])
    assert page.row("missing")[0].split()[0] == str(300 - overall.total())


def test_it_shows_the_published_statistics_and_the_budgets(study):
    _, files, page = study
    cells = json.loads(files["statistics.json"])["queries"][0]["cells"]
    for cell in cells[:-1]:
        assert [cell["key"][0], "", "{} {} to {}".format(cell["value"], *cell["interval"])] in page.rows
    assert page.row("(missing)")[0].startswith(f"{cells[-1]['value']} ")
    assert ["b", "2", "1000", "0", "0.001"] in page.rows
    assert page.warns("outside differential privacy")
    assert page.warns("512 bits")


def test_the_sites_sign_it_and_it_names_what_they_sign(study):
    _, files, page = study
    hashes = json.loads(files["manifest.json"])["files"]
    assert hashes.pop("report.html") == hashlib.sha256(files["report.html"]).hexdigest()
    assert {name: page.row(name)[0] for name in hashes} == hashes
    assert page.row("Keys of c") == [ROSTER.cards["c"].fingerprint]
    assert f"fedanon verify . --fingerprint {ROSTER.fingerprint}" in page.text


def test_another_process_and_locale_write_the_same_bytes_without_pandas(study):
    folder, files, _ = study
    (out := folder / "out").mkdir()
    for name, data in files.items():
        (out / name).write_bytes(data)
    script = """
import json, pathlib, sys
from fedanon.core.release.report import render
from fedanon.core.release.load import parse_release
files = {path.name: path.read_bytes() for path in sorted(pathlib.Path().iterdir(), reverse=True)}
manifest = json.loads(files.pop("manifest.json"))
sys.stdout.buffer.write(render(parse_release(json.dumps(manifest["release"]).encode()), manifest, files))
assert not {"pandas", "matplotlib"} & set(sys.modules)
"""
    env = os.environ | {"PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0", "TZ": "Asia/Tokyo"}
    done = subprocess.run([sys.executable, "-c", script], cwd=out, env=env, capture_output=True)
    assert done.stdout == files["report.html"] and not done.returncode, done.stderr


def test_it_warns_of_uniform_alike_and_skewed_classes(tmp_path):
    even = ["angina", "infarct", "asthma", "flu", ""] * 2
    groups = [even, ["flu"] * 9 + [""], ["angina", "infarct"] * 5, ["asthma"] * 9 + ["angina"], even]
    page = page_of(tmp_path, REPORT_COLUMNS + OPEN, classes_of(*groups))
    assert page.warns("in 1 class with 10 rows (20.0% of the view), all known values are the same")
    assert page.warns("in 1 class with 10 rows (20.0% of the view), the known values differ, but all lie in one branch")
    assert page.warns("in 1 class with 10 rows (20.0% of the view), the values are skewed")
    assert [row[1:] for row in page.rows if len(row) == 4 and row[0].isdigit()] == [
        ["age 1; sex F", "10", "only flu"],
        ["age 2; sex F", "10", "all under heart"],
        ["age 3; sex F", "10", "90.0% asthma, against 28.9% in the view"],
    ]


def test_even_classes_draw_no_warning(tmp_path):
    page = page_of(tmp_path, REPORT_COLUMNS + OPEN, classes_of(*[["angina", "infarct", "asthma", "flu", ""] * 2] * 3))
    assert not page.warns("diagnosis: in")
    assert "No class has a single value" in page.text


@pytest.mark.parametrize(("flu", "skewed"), [(7, True), (6, False)])
def test_a_skew_counts_from_exactly_forty_points(tmp_path, flu, skewed):
    others = ["angina", "asthma", "infarct"] * 4
    groups = [["flu"] * own + others[: 10 - own] for own in (flu, 1, 8 - flu)]
    assert page_of(tmp_path, REPORT_COLUMNS + OPEN, classes_of(*groups)).warns("skewed") == skewed


def test_sensitive_numbers_that_lie_close_are_alike(tmp_path):
    columns = REPORT_COLUMNS.replace('"category"\nhierarchy = "diagnosis.csv"', '"number"\nmin = 0\nmax = 1000')
    page = page_of(tmp_path, columns + OPEN, classes_of(range(0, 100, 10), range(40, 50), range(40, 60, 2)))
    assert page.warns("in 1 class with 10 rows (33.3% of the view), the known values differ, but by at most 1/10")
    assert "all in [40, 49]" in page.text


def test_a_column_with_no_known_value(tmp_path):
    assert "Every value is missing." in page_of(tmp_path, REPORT_COLUMNS + OPEN, classes_of([""] * 10)).text


def test_claims_follow_the_settings(tmp_path, study):
    weak, strong = page_of(tmp_path, REPORT_COLUMNS + OPEN + "randomness = 0\n", patients(40)), study[2]
    for warning in ("each row is taken as a different person", "insiders = 0", "randomness = 0", "protects diagnosis"):
        assert weak.warns(warning) and not strong.warns(warning)
    for claim in ("for a site these figures do not hold", "No differential-privacy budget", "rows in"):
        assert claim in weak.text and claim not in strong.text
    for claim in ("keyed tokens", "padded size", "decryption key", "still meets all of this"):
        assert claim in strong.text and claim not in weak.text
    assert not weak.warns("outside differential privacy")


@pytest.mark.parametrize("option", ['labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"'])
def test_every_form_is_named_with_its_losses(tmp_path, option):
    rows = [(n, n % 2 * 50 + n % 4 // 2 * 33, "FM"[n % 2], "flu") for n in range(24)]
    page = page_of(tmp_path, REPORT_COLUMNS + OPEN + option, rows)
    assert option in page.text
    losses = {row[0]: row[2] for row in page.rows if row[0] in ("age", "sex")}
    if option == 'bounds = "cuts"':
        assert float(losses["age"].removesuffix("%")) > 40
    else:
        assert losses == {"age": "33.3%" if "form" in option else "35.4%", "sex": "0%"}
    assert ("publishes more than those" in page.text) == option.startswith("form")


def test_overrides_shared_operators_and_simulations_are_warned_of(tmp_path):
    path, sites = write_study(tmp_path, REPORT_COLUMNS + OPEN, patients(90))
    release = load_release(path)
    files = local_view(release, read_site(release, sites["a"]).view)
    notes = {"overrides": [{"site": "b", "reason": "the first <view> was never handed out"}]}
    page = Page(report_of(release, files, roster_of(["North", "b", "c", "north"]), notes))
    assert page.warns("overridden at b") and page.warns("a and d have one operator")
    assert ["b", "the first <view> was never handed out"] in page.rows
    page = Page(report_of(release, files, roster_of(["simulated a", "simulated b", "simulated c"])))
    assert page.warns("was simulated") and not page.warns("overridden") and not page.warns("one operator")


NUMBERS = [
    'type = "number"\nmin = 5\nmax = 5',
    'type = "number"\nmin = -3\nmax = 300\ntop_coded = true',
    'type = "number"\nmin = -0.0005\nmax = 0.001\nstep = 0.00001',
    'type = "number"\nmin = 999999999990\nmax = 999999999999',
    'type = "date"\nmin = 2020-01-01\nmax = 2022-12-31\nunit = "month"',
]


def statistics_page(folder, number, queries, counters):
    release = load_release(
        write_study(folder, f'[columns.x]\nrole = "statistic"\n{number}\n' + statistics_of(*queries), [])[0]
    )
    calibration = calibrate(release, 3)
    files = write_statistics(release, calibration, counters(sum(block.counters for block in calibration.blocks)))
    return report_of(release, files)


@settings(max_examples=60)
@given(
    st.sampled_from(NUMBERS),
    st.sampled_from(["count", "sum", "mean", "variance", "quantile", "ranges"]),
    st.lists(st.integers(-(10**4), 10**9) | st.just(0), min_size=1, max_size=5),
)
def test_any_answers_give_a_chart_whose_marks_are_on_its_axis(number, kind, counters):
    if "date" in number and kind in ("sum", "mean", "variance"):
        kind = "quantile"
    query = {"kind": kind, "by": ["x"]} if kind == "count" else {"kind": kind, "column": "x"}
    query |= {"q": [0.5, 0.9]} if kind == "quantile" else {}
    with tempfile.TemporaryDirectory() as folder:
        html = statistics_page(Path(folder), number, [query], lambda size: np.resize(counters, size).tolist())
    places = [float(text.split(b"%")[0]) for key in (b"x1", b"x2", b"cx") for text in html.split(b' %s="' % key)[1:]]
    assert (places or b"is withheld" in html) and all(0 <= place <= 100 for place in places)
    assert "Re-identification" not in Page(html).text


def test_many_cells_and_queries_leave_the_page_small(tmp_path):
    queries = [{"kind": "count", "by": ["x"]}] * 30
    html = statistics_page(tmp_path, 'type = "number"\nmin = 0\nmax = 2998', queries, lambda size: list(range(size)))
    page = Page(html)
    assert len(html) < 300_000
    assert "24 of 3,000 cells" in page.text and "These are 12 of 30 queries" in page.text
    assert page.row("2998")[0].startswith("2,998 ")
    assert "hashes of 15 more files" in page.text


def test_many_classes_leave_the_page_small(tmp_path):
    release = load_release(write_study(tmp_path, REPORT_COLUMNS.replace("99", "9999") + "[view]\nk = 2\n", [])[0])
    ages = np.arange(10_000, dtype=np.int32)
    table = grouped({"age": ages, "sex": ages * 0, "diagnosis": ages % 4}, len(ages), np.full(len(ages), 2))
    html = report_of(release, local_view(release, table))
    assert len(html) < 30_000
    assert Page(html).warns("in 10,000 classes with 20,000 rows (100% of the view), all known values are the same")


def test_only_none_and_all_are_shown_as_such():
    shown = [percent(part, 10_000) for part in (0, 1, 10, 5000, 9999, 10_000)]
    assert shown == ["0%", "<0.1%", "0.1%", "50.0%", ">99.9%", "100%"]


@given(st.floats(-1e15, 1e15), st.floats(0, 1e15))
def test_an_axis_covers_its_range_with_few_ticks(low, width):
    scale = Scale.around(low, low + width)
    assert scale.low <= low <= low + width <= scale.high
    assert 2 <= len(scale.ticks) <= 7


@pytest.mark.parametrize(
    ("sensitive", "labels", "finding"),
    [
        ("", "edges = { age = [50] }", "all under heart"),
        ("", "edges = { age = [50] }\nlevels = { diagnosis = 1 }", "only heart"),
        ("", "edges = { age = [50] }\nlevels = { diagnosis = 2 }", "Every label is *."),
        ('"number"\nmin = 0\nmax = 9', "edges = { age = [50], diagnosis = [5] }", "only [0, 4]"),
    ],
)
def test_a_private_view_makes_only_its_own_claims(tmp_path, sensitive, labels, finding):
    columns = (
        REPORT_COLUMNS.replace('"category"\nhierarchy = "diagnosis.csv"', sensitive) if sensitive else REPORT_COLUMNS
    )
    view = "[view]\nk = 20\n[view.private]\nepsilon = 2\nrate = 0.5\nsites_per_person = 1\n"
    release = load_release(write_study(tmp_path, PERSON + columns + view + labels, [])[0])
    cells = Cells(release)
    kept, times = np.unique(
        cells.of({"age": np.array([9, 9, 60]), "sex": np.array([0, 0, 1]), "diagnosis": np.array([0, 1, 3])}),
        return_counts=True,
    )
    balance = {"epsilon_spent": 2.5, "epsilon": 10.0, "delta_spent": 1e-6, "delta": 1e-4}
    notes = {"private_view": {"budgets": dict.fromkeys("abc", balance)}}
    page = Page(report_of(release, write_sampled(cells, kept, 25 * times), notes=notes))
    assert finding in page.text and "75sampled rows in 2 classes" in page.text
    assert f"ε = 2 and δ = {delta_of(release.view):g}" in page.text
    assert ["a", "2.5", "10", "1e-06", "0.0001"] in page.rows
    for claim in ("1 in 25", "keyed tokens", "tree of cuts", "ledger of earlier", "No differential-privacy budget"):
        assert claim not in page.text


@settings(max_examples=25)
@given(cases(st.sampled_from(["", 'labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"'])))
def test_any_view_gets_a_report_that_counts_all_its_rows(case):
    # A fault here would come after the ledgers have recorded the view.
    release, rows = case
    files = joint_view(release, rows)
    assume(files)  # a refused case is no example, and Hypothesis fails the test if all are refused
    assert Page(report_of(release, files)).row("Average risk")[0].endswith(f" in {len(rows)}")


def test_ranges_are_shown_in_whole_levels_with_intervals_rounded_outward(tmp_path):
    text = '[columns.age]\nrole = "statistic"\ntype = "number"\nmin = 0\nmax = 99\n'
    files = publish(*write_study(tmp_path, text + statistics_of({"kind": "ranges", "column": "age"}), patients(90)))
    page, cells = Page(files["report.html"]), json.loads(files["statistics.json"])["queries"][0]["cells"]
    wide = [cell for cell in cells if cell["level"]]
    assert wide and f"{len(wide)} of {len(cells)} cells" in page.text
    for cell in wide:
        value, low, _, high = page.row(cell["range"])[0].split()
        assert abs(float(value) - cell["value"]) <= 0.5
        assert 0 <= cell["interval"][0] - float(low) < 1 and 0 <= float(high) - cell["interval"][1] < 1
