"""The ledger of views, through the real protocols in one process."""

import json
import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.outputs.view import run
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.protocol.context import Context
from fedanon.party.books.ledger import Ledger
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.tables.table import Table
from fedanon.protos.message_pb2 import Message
from tests.support.ledger_world import (
    ALL,
    FEBRUARY,
    FINER,
    JANUARY,
    NEW,
    Stop,
    persons_in,
    publish,
    release,
    states,
    stop_at,
    table,
)
from tests.support.world import World


@pytest.mark.parametrize("scope", ["federation", "site", None])
def test_the_same_view_again_gives_the_same_files_and_any_other_is_refused(tmp_path, scope):
    spec = release("k = 5\nrandomness = 1", scope)
    first = publish(tmp_path, spec, JANUARY)
    assert persons_in(first) == (80 if scope == "federation" else 90)
    assert publish(tmp_path, spec, JANUARY) == first
    with pytest.raises(RefusedError, match=r"at a, b, c refuses: .* another release file.*Ways forward"):
        publish(tmp_path, release("k = 4", scope), JANUARY)
    assert states(tmp_path) == ["finished"]


def test_each_thing_that_decides_a_view_must_be_unchanged(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    changed = table(range(50, 80))
    changed.codes["diagnosis"][7] ^= 1
    with pytest.raises(RefusedError, match=r"at a, b, c refuses: .* a site's rows have changed"):
        publish(tmp_path, ALL, JANUARY | {"c": changed})
    with pytest.raises(RefusedError, match="a site's rows have changed"):
        publish(tmp_path, ALL, JANUARY | {"c": Table(JANUARY["c"].codes, changed.counts, table(range(30)).ids)})
    with pytest.raises(RefusedError, match=r"at a, b refuses: .* other sites"):
        publish(tmp_path, ALL, {"a": JANUARY["a"], "b": JANUARY["b"]})
    with pytest.raises(RefusedError, match=r"at a, b, c refuses: .* other sites"):
        publish(tmp_path, ALL, JANUARY | {"d": table(range(200, 220))})
    assert states(tmp_path) == ["finished"] and states(tmp_path, "d") == []


def test_new_persons_are_those_whom_no_site_has_released(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    second = publish(tmp_path, NEW, FEBRUARY)
    assert persons_in(second) == 30
    march = {"a": table(range(130, 140)), "b": FEBRUARY["b"], "c": table(range(140, 150)), "d": table(range(160))}
    assert persons_in(publish(tmp_path, NEW, march)) == 30 + 20
    assert publish(tmp_path, NEW, FEBRUARY) == second, "a repeat ignores its own entry and those after it"
    assert states(tmp_path, "b") == ["finished"] * 3


def test_a_site_whose_rows_are_unchanged_does_not_take_a_new_view_for_a_retry(tmp_path):
    publish(tmp_path, NEW, JANUARY)
    assert (
        persons_in(publish(tmp_path, NEW, JANUARY | {"a": table(range(100, 120)), "b": table(range(120, 140))})) == 40
    )


def test_new_persons_need_every_earlier_site(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    with pytest.raises(RefusedError, match=r"an earlier view is absent.* \(a\).*--retire SITE"):
        publish(tmp_path, NEW, {"b": FEBRUARY["b"], "c": FEBRUARY["c"]})


@pytest.mark.parametrize("earlier", [release(scope=None), release(scope="site"), release(id="other")])
def test_new_persons_cannot_follow_a_view_that_was_not_linked_alike(tmp_path, earlier):
    publish(tmp_path, earlier, JANUARY)
    with pytest.raises(RefusedError, match="did not link persons in the same way"):
        publish(tmp_path, NEW, FEBRUARY)


def test_a_remainder_of_rows_is_tested_as_well_as_one_of_persons(tmp_path):
    # P has HIV at a and flu at b. Less b's persons nobody is left, but less b's rows, P's HIV stands alone.
    tables = {"a": table([1], [3]), "b": table([1, 2, 3], [1, 0, 2])}
    with pytest.raises(RootRefusal):
        publish(tmp_path, release("k = 2\nl = 2"), tables)
    assert states(tmp_path) == states(tmp_path, "b") == ["refused"]
    assert persons_in(publish(tmp_path, release("k = 2\nl = 2\ninsiders = 0"), tables)) == 3


def test_a_remainder_of_persons_is_tested_as_well_as_one_of_rows(tmp_path):
    # Each site supplies at least two rows, but b holds all of a's persons except one.
    with pytest.raises(RootRefusal):
        publish(tmp_path, release("k = 2"), {"a": table([1, 2, 3]), "b": table([2, 3, 4, 5])})


def test_an_override_is_needed_at_every_site_works_once_and_is_published(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    ledgers = {site: Ledger(tmp_path / site, "data") for site in JANUARY}
    for site in "ab":
        ledgers[site].override(FINER.digest, f"Board\ndecision {site}")
    ledgers["c"].override(NEW.digest, "For another release")
    with pytest.raises(RefusedError, match="at c refuses"):
        publish(tmp_path, FINER, JANUARY)
    assert ledgers["c"].withdraw(NEW.digest) and not ledgers["c"].withdraw(NEW.digest)
    ledgers["c"].override(FINER.digest, "Board decision c")
    published = publish(tmp_path, FINER, JANUARY)
    assert published.notes == {"overrides": [{"site": site, "reason": f"Board decision {site}"} for site in "abc"]}
    assert publish(tmp_path, FINER, JANUARY) == published
    with pytest.raises(RefusedError):
        publish(tmp_path, FINER, FEBRUARY)


def test_an_override_that_was_not_needed_does_not_wait_for_a_later_view(tmp_path):
    for site in JANUARY:
        Ledger(tmp_path / site, "data").override(ALL.digest, "Just in case")
    assert publish(tmp_path, ALL, JANUARY).notes == {}
    with pytest.raises(RefusedError, match="at a, b, c refuses"):
        publish(tmp_path, ALL, FEBRUARY)


@pytest.mark.parametrize("spec", [ALL, NEW])
def test_published_persons_are_recognised_under_another_data_sets_name(tmp_path, spec):
    publish(tmp_path, ALL, JANUARY, source="all.csv")
    others = {site: table(range(start, start + 20)) for site, start in zip("abc", (200, 220, 240), strict=True)}
    with pytest.raises(RefusedError, match=r"at c refuses: .* another data set's name"):
        publish(tmp_path, spec, others | {"c": table([79, *range(240, 260)])}, "copy", "copy.csv")
    assert persons_in(publish(tmp_path, spec, others, "another ward", "all.csv")) == 60
    assert persons_in(publish(tmp_path, ALL, JANUARY, source="all.csv")) == 80


def test_persons_who_are_left_out_anyway_need_no_second_override(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    for site in JANUARY:
        Ledger(tmp_path / site, "copy").override(NEW.digest, "Other columns")
    publish(tmp_path, NEW, JANUARY, "copy")
    later = JANUARY | {"a": table([*range(30), *range(100, 110)]), "c": table(range(70, 90))}
    assert persons_in(publish(tmp_path, NEW, later, "copy")) == 20


@pytest.mark.parametrize("first", [ALL, release(scope=None), release(id="other")])
def test_without_ids_to_compare_a_source_is_recognised_under_another_name(tmp_path, first):
    address, second = "postgres://me:secret@host/db#stays", release("k = 4", "site")
    publish(tmp_path, first, JANUARY, source=address)
    with pytest.raises(RefusedError, match=r"at a, b, c refuses: .* another data set's name"):
        publish(tmp_path, second, JANUARY, "copy", address)
    assert persons_in(publish(tmp_path, second, JANUARY, "other", "other.csv")) == 90
    assert b"me:secret" not in Ledger(tmp_path / "a", "data").path.read_bytes()


def test_a_node_tells_its_ledger_where_the_rows_come_from(tmp_path):
    (source := tmp_path / "rows.csv").write_text("age,diagnosis\n" + "40,flu\n" * 10)

    def serve(dataset, spec):
        async def protocol(ctx):
            site = None
            if ctx.me != "coordinator":
                site = (await Dataset(dataset, source, Policy()).prepare(spec, tmp_path / ctx.me))["view"]
            admitted = await run.admit_view(ctx.step("admit"), spec, site, tmp_path / ctx.me)
            await run.publish_view(ctx.step("view"), spec, site, admitted)

        World(2).run(protocol)

    serve("patients", release(scope=None))
    with pytest.raises(RefusedError, match="another data set's name"):
        serve("renamed", release("k = 4", None))


@pytest.mark.parametrize("reason", ["", " \n", "x" * 501, "\x1b[2J"])
def test_an_override_needs_a_printable_reason(tmp_path, reason):
    with pytest.raises(InputError, match="needs a reason"):
        Ledger(tmp_path, "data").override(ALL.digest, reason)


def test_a_site_writes_before_it_sends_and_a_stopped_run_counts(tmp_path):
    senders, stop = set(), stop_at("view/level 1")

    def watch(sender, to, payload):
        if sender != "coordinator" and Message.FromString(payload).step.startswith("view/link"):
            senders.add(sender)
            assert states(tmp_path, sender) == ["started"]
        return stop(sender, to, payload)

    with pytest.raises(Stop):
        publish(tmp_path, ALL, JANUARY, alter=watch)
    assert senders == JANUARY.keys()
    with pytest.raises(RefusedError):
        publish(tmp_path, FINER, JANUARY)


def test_a_late_refusal_of_a_stopped_run_does_not_change_the_view_that_followed_it(tmp_path):
    impossible = release("k = 500")
    with pytest.raises(Stop):
        publish(tmp_path, impossible, JANUARY, alter=stop_at("view/root"))
    for site in JANUARY:
        Ledger(tmp_path / site, "data").override(NEW.digest, "It can wait")
    first = publish(tmp_path, NEW, FEBRUARY)
    assert persons_in(first) == 30
    with pytest.raises(RootRefusal):
        publish(tmp_path, impossible, JANUARY)
    assert persons_in(again := publish(tmp_path, NEW, FEBRUARY)) == 30 and again == first


def publish_until_killed(state, statement):
    """Die just before the ledgers' n-th SQL statement, or before the first share if there are no more before it."""
    connect, left = sqlite3.connect, iter(range(statement, -1, -1))

    def count(sql):
        if not sql.startswith(("PRAGMA", "SELECT", "BEGIN")) and not next(left):
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(count)
        return db

    async def send(self, to, message, send=Context._send):
        if self.path.startswith("view/link") and self.me != "coordinator":
            (state / f"{self.me}.sent").touch()
        await send(self, to, message)

    sqlite3.connect, Context._send = traced, send
    publish(state, release("k = 20"), {site: JANUARY[site] for site in "ab"})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_ledger_survives_a_kill_before_any_write_or_commit(tmp_path):
    tables, spec = {site: JANUARY[site] for site in "ab"}, release("k = 20")
    expected, seen = publish(tmp_path / "whole", spec, tables), set()
    for statement in range(100):
        state = tmp_path / str(statement)
        child = multiprocessing.get_context("fork").Process(target=publish_until_killed, args=(state, statement))
        child.start()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        found = {site: states(state, site) for site in tables}
        assert all(found[site] for site in tables if (state / f"{site}.sent").exists())
        seen.add(json.dumps(found))
        if any(found.values()):
            with pytest.raises(RefusedError):
                publish(state, FINER, tables)
        assert publish(state, spec, tables) == expected
        if child.exitcode == 0:
            break
    assert child.exitcode == 0 and len(seen) == 5


def test_two_runs_admitted_together_cannot_both_be_recorded(tmp_path):
    async def protocol(ctx):
        runs = []
        for spec in (ALL, FINER):
            site = SiteView(spec, JANUARY[ctx.me], Ledger(tmp_path / ctx.me, "data")) if ctx.me in JANUARY else None
            runs.append((spec, site, await run.admit_view(ctx.step(spec.digest.hex()), spec, site, tmp_path / ctx.me)))
        for number, arguments in enumerate(runs):
            await run.publish_view(ctx.step(f"view {number}"), *arguments)

    with pytest.raises(RefusedError, match="changed while"):
        World(3).run(protocol)
    assert len(states(tmp_path)) == 1


def test_admission_shows_neither_a_lasting_key_nor_whose_rows_changed(tmp_path):
    publish(tmp_path, ALL, JANUARY, world=(world := World(3, record=True)))
    traffic = b"".join(message.data for message in world.traffic)
    assert traffic
    for site, other in ("ab", "bc", "ca"):
        ledger = Ledger(tmp_path / site, "data")
        assert world.runs[site].keys.lasting(other) not in traffic + ledger.path.read_bytes()
        assert SiteView(ALL, JANUARY[site], ledger).rows_digest() not in traffic


def test_the_file_is_private_versioned_and_never_replaced(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    ledger = Ledger(tmp_path / "a", "data")
    assert (ledger.path.stat().st_mode & 0o777, ledger.path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    ledger.path.chmod(0o644)
    assert Ledger(tmp_path / "a", "other data").entries() == []
    assert ledger.path.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(ledger.path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade"):
        ledger.entries()
    ledger.path.write_bytes(b"damaged" * 200)
    with pytest.raises(InputError, match="restore its latest backup"):
        publish(tmp_path, FINER, JANUARY)
    assert ledger.path.read_bytes() == b"damaged" * 200


def test_persons_whom_a_later_view_has_left_out_are_never_forgotten(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    publish(tmp_path, NEW, FEBRUARY)
    ledger = Ledger(tmp_path / "a", "data")
    for entry in (entries := ledger.entries()):
        ledger.forget_persons(entry.proposal.id)
    assert [bool(ledger.persons(entry)) for entry in entries] == [True, False]
