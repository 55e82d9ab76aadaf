"""Sensitive columns that are counted apart, or in the groups that a release names."""

from collections import Counter

import numpy as np
import pytest

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.outputs.view.report.view import view_chapter
from fedanon.core.outputs.view.state import partition
from fedanon.core.release.load import release_from_toml
from fedanon.scenarios.attacks.reader import Reader
from tests.support.commands import in_process
from tests.support.joint import joint_view, random_rows, verify_view
from tests.support.openings import checked_view
from tests.support.releases import COLUMNS, column, private_text, view_release
from tests.support.world import World

NAMES = ["blood", "code", "stay"]
STAY = column('type = "number"; min = 0; max = 9', "stay", "sensitive")


def release_with(view):
    return view_release(["age", "sex"], NAMES, f"k = 5\ninsiders = 0\n{view}")


@pytest.mark.parametrize("more", ["l = 2", 'form = "permuted"'])
@pytest.mark.parametrize(
    ("together", "groups"),
    [("[]", [["blood"], ["code"], ["stay"]]), ('[["stay", "blood"]]', [["blood", "stay"], ["code"]])],
)
def test_each_group_is_right_for_its_class_and_the_log_follows(together, groups, more):
    release, world = release_with(f"together = {together}\n{more}"), World(3)
    rows = random_rows(release, 200, 3, seed=1)
    files = checked_view(release, rows, world)
    view, truth = read_view(release, files), dict(zip(["age", "sex", *NAMES], rows.T, strict=False))
    assert view.classes > 5 and files["view.csv"].split(b"\n")[0].endswith(b",blood,code,stay")
    classes, published = Reader(release, files).classes(truth), np.repeat(np.arange(view.classes), view.sizes)
    for group in groups:
        shown = zip(published, *(view.codes[name] for name in group), strict=True)
        assert Counter(shown) == Counter(zip(classes, *(truth[name] for name in group), strict=True))


def seen_with_one_site(release, paired):
    """One class with the same counts of each column, in which blood and stay are equal or else unrelated."""
    blood, zero = np.arange(400) % 4, np.zeros(400, int)
    rows = np.column_stack([zero, zero, blood, zero, blood if paired else np.arange(400) // 100, zero + 2])
    world = World(3, seed=1, record=True)
    files = joint_view(release, rows, world)
    return files, [(sent.sender, sent.to, sent.step, sent.data) for sent in world.traffic]


def test_no_message_depends_on_how_columns_that_are_apart_go_together(monkeypatch):
    release = release_with("together = []")
    # Under the same keys, the messages are equal to the byte only if each site's inputs are.
    (files, traffic), (other_files, other_traffic) = (seen_with_one_site(release, paired) for paired in (True, False))
    assert files == other_files and len(traffic) > 50 and traffic == other_traffic
    codes = read_view(release, files).codes
    assert abs(np.corrcoef(codes["blood"], codes["stay"])[0, 1]) < 0.2

    monkeypatch.setattr(partition, "sensitive_groups", lambda release: [release.sensitive])
    assert seen_with_one_site(release, True)[1] != seen_with_one_site(release, False)[1]


def test_rows_that_keep_the_true_pairs_are_a_fault():
    apart, linked = (release_with(f"randomness = 0\n{key}") for key in ("together = []", ""))
    with pytest.raises(VerificationError, match=r"view\.csv is not"):
        verify_view(apart, joint_view(linked, random_rows(linked, 100, 2, seed=2)))


def test_the_plan_and_the_report_say_what_is_linked():
    release = release_with('together = [["blood", "stay"]]')
    plan = " ".join(describe_view(release, 3)["The view reveals"])
    rows = np.array([[0, 0, 0, 0, stay, stay % 2] for stay in (1, 1, 1, 1, 2, 2, 3, 4)])
    report = " ".join(view_chapter(release, joint_view(release, rows)).sections)
    for text in (plan, report):
        assert "blood, stay are published together" in text and "blood with stay; code" in text
    assert "25" in report.split("alone in their class with their blood, stay")[1][:60]


@pytest.mark.parametrize(
    ("together", "cause"),
    [
        ('["blood", "stay"]', "list of groups"),
        ("true", "list of groups"),
        ("[[]]", "a group is empty"),
        ('[["blood", "age"]]', '"age" is no column with role = "sensitive"'),
        ('[["blood", "stai"]]', 'Did you mean "stay"'),
        ('[["blood", "stay"], ["stay", "code"]]', "named twice"),
    ],
)
def test_a_faulty_group_is_explained(together, cause):
    with pytest.raises(InputError, match=f"view.together.*{cause}"):
        release_with(f"together = {together}")


def test_a_file_must_choose(tmp_path):
    text = f"{COLUMNS}{STAY}[view]\nk = 5\n"
    (tmp_path / "release.toml").write_text(text)
    done = in_process("plan", tmp_path / "release.toml")
    assert done.returncode == 2 and "together = []" in done.stderr and '[["diagnosis", "stay"]]' in done.stderr
    assert release_from_toml(f"{text}together = []").view.together == []
    assert release_from_toml(private_text(column=STAY)).view.together is None


@pytest.mark.parametrize(("own", "view", "randomness"), [("", "", 0.125), ("", "l = 2", 1), ("t = 0.3\n", "", 1)])
def test_there_is_more_jitter_under_a_rule(own, view, randomness):
    assert release_from_toml(f"{COLUMNS}{own}[view]\nk = 5\n{view}").view.randomness == randomness
