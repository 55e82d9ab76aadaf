"""Ids that the sites do not share: `confirm` stops the run, and without it plain counting is warned of."""

import datetime

import numpy as np
import pandas as pd
import pytest

import fedanon
from fedanon.core.errors import DataError, InputError
from fedanon.core.outputs.view.ids import IdsNotShared
from fedanon.core.protocol.linking.confirm import too_many_disagree
from fedanon.core.release.analysis import warnings_in
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import describe
from fedanon.party.node.policy import Policy
from fedanon.party.outputs.view import site as view
from fedanon.party.outputs.view.held import counting_origin
from fedanon.party.outputs.view.tokens import confirming_tokens
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import fingerprints
from tests.support.commands import in_process, site_options
from tests.support.ledger_world import COLUMNS, persons_in, publish
from tests.support.world import World

COUNT = '[statistics]\nepsilon = 1.0\nsites_per_person = 2\n[[statistics.query]]\nname = "all"\nkind = "count"'


def text(confirm='confirm = ["born", "sex"]', output="[view]\nk = 5", scope="federation"):
    return f'name = "ids"\n[person]\nid = "nr"\nscope = "{scope}"\n{confirm}\n{COLUMNS}\n{output}'


def frame(ids, persons, days="%Y-%m-%d", sexes=("f", "m")):
    born = [(datetime.date(1950, 1, 1) + datetime.timedelta(97 * one)).strftime(days) for one in persons]
    columns = {"born": born, "sex": [sexes[one % 2] for one in persons], "age": [one * 37 % 100 for one in persons]}
    return pd.DataFrame({"nr": ids, **columns, "diagnosis": "flu"})


LOCAL = {"a": frame(range(1, 41), range(40)), "b": frame(range(1, 61), range(100, 160))}


def saved(folder, frames):
    for site, rows in frames.items():
        rows.to_csv(folder / f"{site}.csv", index=False)
    return {site: folder / f"{site}.csv" for site in frames}


def run(folder, frames, release=None, mappings=None, **options):
    spec = release_from_toml(release or text())
    paths = saved(folder, frames)
    tables = {site: read_site(spec, path, (mappings or {}).get(site)).view for site, path in paths.items()}
    return publish(folder, spec, tables, **options)


def test_local_ids_stop_the_command_before_anything_is_entered_or_charged(tmp_path):
    (release := tmp_path / "r.toml").write_text(text(output=f"[view]\nk = 5\n{COUNT}"))
    state, out = tmp_path / "state", tmp_path / "out"
    done = in_process("simulate", release, *site_options(saved(tmp_path, LOCAL)), "--state", state, "--out", out)
    assert done.returncode == 2 and "nr does not mean the same person" in done.stderr and not out.exists()
    books = in_process("ledger", state).stdout
    assert books.count("Views: 0") == books.count("epsilon 0 of") == 2


def test_without_confirm_the_summary_the_report_and_the_api_warn(tmp_path):
    (release := tmp_path / "r.toml").write_text(text("confirm = []"))
    done = in_process("simulate", release, *site_options(saved(tmp_path, LOCAL)), "--out", tmp_path / "out")
    result, warning = fedanon.load(tmp_path / "out"), "nr looks like a number that each site hands out itself"
    assert warning in done.stderr and warning in result.files["report.html"].decode()
    assert any(warning in one and 'scope = "site"' in one for one in result.warnings)
    assert len(result.warnings) > 1 and all(one in done.stdout for one in result.warnings)
    assert warnings_in({"report.html": b"<section><h2>Warnings</h2></section><li>other</li>"}) == ()


def test_shared_ids_pass_however_the_sites_spell_the_columns(tmp_path):
    other = frame(range(60), range(60), "%d.%m.%Y 08:15", ("2", "1")).rename(columns={"born": "Geburt"})
    other.loc[:3, "sex"], other.loc[10:19, "Geburt"] = "x", ""
    mapping = Mapping(columns={"born": "Geburt"}, codes={"sex": {"1": "M", "2": "F"}})
    published = run(tmp_path, {"a": frame(range(40), range(40)), "b": other}, mappings={"b": mapping})
    assert persons_in(published) == 60 and published.notes == {}


def test_nothing_is_opened_when_the_test_fails(tmp_path):
    with pytest.raises(IdsNotShared, match="differ in born or sex"):
        run(tmp_path, LOCAL, world=(world := World(["a", "b"], record=True)))
    assert not any(member.openings for member in world.runs.values())
    assert {message.step.split("/")[0] for message in world.traffic} == {"admit"}


@pytest.mark.parametrize("is_leaky", [False, True])
def test_the_linker_cannot_tell_that_two_persons_have_the_same_values(tmp_path, monkeypatch, is_leaky):
    if is_leaky:  # the second token does not cover the id

        def leaky(key, persons, marks):
            same = confirming_tokens(key, persons[:1].repeat(len(persons)), marks)
            return np.hstack([confirming_tokens(key, persons, marks)[:, :2], same[:, 2:]])

        monkeypatch.setattr(view, "confirming_tokens", leaky)
    twins = {"a": frame(range(40), [7] * 40), "b": frame(range(50, 90), [7] * 40)}
    run(tmp_path, twins, world=(world := World(["a", "b"], record=True)))
    lists = [message.data for message in world.traffic if message.shape == (1024, 4)]
    tokens = np.frombuffer(b"".join(lists), "S16")
    assert len(lists) == 2 and (len(set(tokens.tolist())) < len(tokens)) == is_leaky


def pairs(ids, wrong=0, marked=1):
    marks = np.where(np.arange(len(ids)) < wrong, 2, marked).astype(np.uint64)
    return confirming_tokens(b"k" * 32, fingerprints(np.array(list(map(str, ids)), object)), marks)


@pytest.mark.parametrize(("shared", "wrong", "stops"), [(4, 4, False), (5, 5, True), (100, 20, False), (100, 21, True)])
def test_it_takes_five_ids_and_over_a_fifth(shared, wrong, stops):
    assert too_many_disagree([pairs(range(shared)), pairs(range(200), wrong)]) == stops


def test_two_sites_that_share_many_ids_do_not_hide_a_third_that_does_not():
    assert too_many_disagree([pairs(range(500)), pairs(range(500)), pairs(range(490, 600), marked=3)])


@pytest.mark.parametrize("form", ["{}", "mrn-{:07}", "2024/{}x"])
def test_counting_is_recognised_in_any_dress_and_a_sample_of_a_register_is_not(form):
    def origin(numbers):
        return counting_origin(np.array(sorted(map(form.format, numbers)), object))

    random = np.random.default_rng(1)
    with_gaps = [*np.flatnonzero(random.random(30_000) < 0.8) + 1, 9_999_999]
    assert origin(range(1, 13)) == origin(range(1, 1501)) == origin(with_gaps) != ""
    assert origin(range(100_001, 100_900)) == origin(range(100_003, 102_000)) != origin(range(1, 900))
    assert origin(np.flatnonzero(random.random(9000) < 0.4)) == origin([]) == ""


def test_a_column_that_most_persons_lack_is_an_error_and_statistics_alone_read_none(tmp_path):
    [path] = saved(tmp_path, {"a": LOCAL["a"].assign(sex=["f"] * 10 + [""] * 30)}).values()
    with pytest.raises(DataError, match="30 of 40 persons have no readable value in born or sex"):
        read_site(release_from_toml(text()), path)
    (release := tmp_path / "r.toml").write_text(text('confirm = ["absent"]'))
    checked = in_process("check", release, path)
    assert checked.returncode == 2 and 'no column "absent"' in checked.stderr
    assert read_site(release_from_toml(text('confirm = ["absent"]', COUNT)), path).notices == ()


def test_the_release_file_the_plan_and_the_policy():
    for faulty in (text(""), text(scope="site"), text('confirm = ["NR"]')):
        with pytest.raises(InputError, match=r"person\.confirm"):
            release_from_toml(faulty)
    spec = release_from_toml(text())
    assert "differ in born or sex" in " ".join(describe(spec).split())
    objections = list(Policy(columns={"born": ["confirm"], "sex": ["quasi"]}).objections(spec, "hub", 3))
    assert [one for one in objections if "confirm" in one] == ['sex may not have the role "confirm"']
