"""A stopped view goes on from its logged cuts, under any keys, seats or scoring. A finished one is handed over."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest

from fedanon import simulate
from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.view.log.facts import Fact
from fedanon.core.outputs.view.tree import choice
from fedanon.core.outputs.view.tree.grow import Growth
from fedanon.core.outputs.view.verify import check_view
from fedanon.core.protocol.checkpoint import LogFile
from fedanon.core.protocol.context import Context, Seating
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import at_site
from tests.support.commands import in_process, site_options
from tests.support.federation import Federation, write_patients
from tests.support.ledger_world import ALL, JANUARY, Stop, publish, release, stop_at, table
from tests.support.releases import COLUMNS, PERSON, STUDY, VIEW
from tests.support.world import World, seating_of
from tests.test_stored import ARCHIVES, sources

RULED = release("k = 5\nl = 2\nrandomness = 1")
PAIR = {"a": table(range(40)), "b": table(range(40, 80))}


def stop(state, spec, tables, step="view/level 2", **options):
    with pytest.raises(Stop):
        publish(state, spec, tables, alter=stop_at(step), **options)


def logs(state):
    return [LogFile(path) for path in sorted(state.glob("*/views/*/log"))]


def cuts_in(lines):
    facts = [Fact.read(line)[1] for line in lines.splitlines()]
    return [{key: own.tolist() for key, own in one.answers.items()} for one in facts if one.question == "cut"]


def logged_cuts(state):
    """Those that two members have."""
    return sorted((cuts_in(b"".join(log.read().records)) for log in logs(state)), key=len)[-2]


def verified(spec, published):
    check_view(spec, published.files, published.own_lines.splitlines(keepends=True))
    return published


def prefer_the_worst_cuts(patch):
    def reversed_scores(*arguments, real=choice.score_table):
        table = real(*arguments)
        return replace(table, scores=table.scores.max() - table.scores)

    patch.setattr(choice, "score_table", reversed_scores)


@pytest.mark.parametrize(
    ("spec", "tables"),
    [
        (release("k = 12\nl = 2\nmeans = true"), JANUARY),
        (release("k = 5\nlayer = true", None), {"a": table(range(30)), "b": table(range(30, 130))}),
    ],
    ids=["linked", "layer"],
)
def test_a_view_goes_on_from_every_record_of_its_log(tmp_path, spec, tables):
    whole = verified(spec, publish(tmp_path, spec, tables))
    assert (b'"layer": true' in whole.files["partition.json"]) == (spec.person is None)
    log = logs(tmp_path)[0].read()
    assert len(log.records) > 5
    for length in range(1, len(log.records) + 1):
        for file in logs(tmp_path):
            file.replace(log.first(length))
        assert publish(tmp_path, spec, tables) == whole


def test_a_view_keeps_its_opened_cuts_when_the_scoring_changes_in_the_middle(tmp_path, monkeypatch):
    spec = release("k = 5\nl = 2\nrandomness = 0")
    by_old = publish(tmp_path / "old", spec, JANUARY)
    stop(tmp_path, spec, JANUARY, "view/level 2 state")
    opened = logged_cuts(tmp_path)
    prefer_the_worst_cuts(monkeypatch)
    by_new, mixed = publish(tmp_path / "new", spec, JANUARY), verified(spec, publish(tmp_path, spec, JANUARY))
    assert opened and cuts_in(mixed.own_lines)[: len(opened)] == opened
    assert cuts_in(by_new.own_lines)[0] != opened[0]
    assert mixed.files not in (by_old.files, by_new.files)


def cuts_counted_around_a_kill(state, patch, is_durable):
    """For kills from the root's winner to its counts: the root's cuts whose sides any member saw counted."""
    spec, counted, with_states, append = release("k = 20", None), set(), Growth._with_states, LogFile.append

    async def watching(growth, step, classes):
        found = await with_states(growth, step, classes)
        counted.update((int(root.start[0]), int(root.stop[0])) for root in growth.tree.splits[:1])
        return found

    def until_the_power_fails(file, record, is_urgent=False):
        file.unsynced = [*getattr(file, "unsynced", []), record]
        while is_urgent and is_durable and file.unsynced:
            append(file, file.unsynced.pop(0))

    patch.setattr(Growth, "_with_states", watching)
    patch.setattr(LogFile, "append", until_the_power_fails)
    publish(state / "whole", spec, JANUARY, world=(world := World(3, record=True)))
    counting = [place for place, sent in enumerate(world.traffic) if sent.step.startswith("view/level 1 state")]
    for last in sorted({*range(counting[0] - 2, counting[0] + 3), *range(counting[-1] - 1, counting[-1] + 3)}):
        counted.clear()

        def die(sender, to, payload, sent=count(), last=last):  # noqa: B008
            if next(sent) == last:
                raise Stop
            return payload

        with pytest.raises(Stop):
            publish(state / str(last), spec, JANUARY, alter=die)
        with patch.context() as later:
            prefer_the_worst_cuts(later)
            verified(spec, publish(state / str(last), spec, JANUARY))
        yield set(counted)


def test_no_kill_between_a_winner_and_its_counts_opens_two_cuts_of_one_class(tmp_path, monkeypatch):
    assert {len(cuts) for cuts in cuts_counted_around_a_kill(tmp_path, monkeypatch, is_durable=True)} == {1}


def test_it_would_if_a_cut_were_not_on_disk_before_its_counts(tmp_path, monkeypatch):
    assert any(len(cuts) == 2 for cuts in cuts_counted_around_a_kill(tmp_path, monkeypatch, is_durable=False))


def test_counted_cuts_that_only_one_member_still_has_stop_the_view(tmp_path):
    stop(tmp_path, RULED, PAIR, "view/level 2 state")
    first, second, third = logs(tmp_path)
    kept = first.read()
    first.replace(kept.first(1))
    second.replace(kept.first(1))
    with pytest.raises(MemberError, match="Only coordinator still has"):
        publish(tmp_path, RULED, PAIR)
    first.replace(kept)
    assert len(third.read().records) > 3 and verified(RULED, publish(tmp_path, RULED, PAIR))


@pytest.mark.parametrize("checked", [False, True], ids=["three seats", "four seats"])
def test_new_keys_draw_nothing_again(tmp_path, checked):
    spec = release("k = 10\nrandomness = 1")
    unbroken = publish(tmp_path / "unbroken", spec, JANUARY, checked=checked)
    stop(tmp_path, spec, JANUARY, "view/level 1", checked=checked)
    assert publish(tmp_path, spec, JANUARY, lasting=b"new", checked=checked) == unbroken
    assert publish(tmp_path / "anew", spec, JANUARY, lasting=b"new", checked=checked) != unbroken


@pytest.mark.parametrize(
    "moved", [seating_of(2, checked=True), Seating(("a", "b"), ("coordinator", "b", "a"), "coordinator")]
)
def test_a_view_whose_seats_have_moved_waits_for_the_officers_and_keeps_its_cuts(tmp_path, moved):
    [view], ledger = at_site(RULED), Ledger(tmp_path / "a", "data")
    assert not view.needs_officer(moved, ledger)
    stop(tmp_path, RULED, PAIR, "view/level 2 state")
    opened = logged_cuts(tmp_path)
    assert view.needs_officer(moved, ledger) and not view.needs_officer(seating_of(2), ledger)
    finished = verified(RULED, publish(tmp_path, RULED, PAIR, world=World(moved)))
    assert opened and cuts_in(finished.own_lines)[: len(opened)] == opened
    assert finished.notes == ({"seats": 3} if len(moved.trustees) == 4 else {})


def test_a_repeat_opens_nothing(tmp_path, monkeypatch):
    federation, steps, send = Federation(tmp_path, ("north", "south"), person="id"), [], Context._send

    async def sending(ctx, to, message):
        steps.append(ctx.path)
        await send(ctx, to, message)

    async def scenario():
        first, computed = await federation.release(STUDY + PERSON), set(steps)
        steps.clear()
        again = await federation.release(STUDY + PERSON)
        assert all(again[name] == first[name] for name in ("view.csv", "partition.json", "opened.jsonl"))
        assert any(step.startswith("view/level") for step in computed)
        assert {step for step in steps if step.startswith("view")} == {"view/stored view", "view/stored"}

    monkeypatch.setattr(Context, "_send", sending)
    federation.test(scenario)


def test_a_repeat_lists_the_same_classes_from_the_signed_copies_and_gains_no_guarantee_from_a_fourth_seat(tmp_path):
    (spec := tmp_path / "release.toml").write_text(f"{STUDY}layer = true\n")
    sites = {site: write_patients(tmp_path / f"{site}.csv", rows) for site, rows in (("a", 60), ("b", 200))}
    for name in ("first", "again"):
        places = ("--state", tmp_path / "state", "--out", tmp_path / name, "--classes", tmp_path / f"{name} classes")
        seats = ["--checked"] * (name == "again")
        done = in_process("simulate", spec, *site_options(sites), *places, *seats)
        assert done.returncode == 0 and "Three seats: " in done.stdout, done.stderr
        for views in tmp_path.glob("state/members/*/state/views"):
            shutil.rmtree(views, ignore_errors=True)
    assert '"layer": true' in (tmp_path / "again/partition.json").read_text()
    assert "Three seats: " in in_process("verify", tmp_path / "again").stdout
    report = (tmp_path / "again/report.html").read_text()
    assert "only the guarantee of three" in report and "Four seats: " not in report
    for path in ("{}/view.csv", "{}/opened.jsonl", "{} classes/a.csv", "{} classes/b.csv"):
        assert (tmp_path / path.format("again")).read_bytes() == (tmp_path / path.format("first")).read_bytes()


def test_a_view_without_logs_or_copies_is_not_made_again(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    for site in JANUARY:
        shutil.rmtree(tmp_path / site / "views")
    with pytest.raises(RefusedError, match="could give other classes"):
        publish(tmp_path, ALL, JANUARY)


def test_a_view_that_an_earlier_version_stopped_is_refused_and_nothing_changes(tmp_path):
    with tarfile.open(ARCHIVES[1]) as tar:
        tar.extractall(tmp_path, filter="data")
    ledgers = sorted(tmp_path.glob("state/members/*/state/views.sqlite"))

    def contents(change=""):
        for path in ledgers:
            with closing(sqlite3.connect(path)) as database, database:
                database.execute(change)
                # That table only names the request whose end the node has yet to hear of.
                lines = [line for line in database.iterdump() if not line.startswith('INSERT INTO "delivery"')]
                yield lines, database.execute("PRAGMA user_version").fetchone()

    before = list(contents("UPDATE views SET state = 'started'"))
    assert len(before) == 3
    with pytest.raises(RefusedError, match=r"stopped under version 0\.2\.0 or earlier.*Finish it with that version"):
        simulate(COLUMNS + PERSON + VIEW, sources(tmp_path), state=tmp_path / "state")
    assert list(contents()) == before and not list(tmp_path.glob("state/members/*/state/views"))
