"""A stopped run goes on from its checkpoint. A view has a log of its own: see test_stopped_view.py."""

import json
import os
import shutil

import numpy as np
import pytest

from fedanon.core.errors import InputError, Interrupted, MemberError
from fedanon.core.protocol.checkpoint import MOST_ATTEMPTS, Checkpoint, Log
from fedanon.core.protocol.context import Opening
from fedanon.core.protocol.resuming import resume
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.make import make_release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import sides_of
from fedanon.party.tables.read import read_site
from fedanon.protos.message_pb2 import Message
from tests.support.federation import write_patients
from tests.support.releases import COLUMNS, PERSON, STATISTICS, STUDY
from tests.support.report_world import ROSTER, SITES
from tests.support.world import World

MEMBERS = (*SITES, "coordinator")
PRIVATE = "[view]\nk = 30\n[view.private]\nepsilon = 1.0\nrate = 0.3\nsites_per_person = 1\n"
COARSE = COLUMNS.replace('role = "quasi"\ntype = "number"', 'role = "statistic"\ntype = "number"')


class Died(Exception):
    pass


def checkpoint_of(folder, name):
    return Checkpoint(folder / name, "subject")


def attempt(folder, protocol, dies_at=None):
    """The world afterwards, and the first site's result. All die at the first message of a step that starts so."""

    def alter(sender, to, payload):
        if dies_at and Message.FromString(payload).step.startswith(dies_at):
            raise Died
        return payload

    async def member(ctx):
        ctx.run.checkpoint = checkpoint_of(folder, ctx.me)
        ctx.run.checkpoint.begin()
        return await protocol(ctx)

    world = World(SITES, record=True, alter=alter)
    if not dies_at:
        return world, world.run(member)["a"]
    with pytest.raises(Died):
        world.run(member)
    return world, None


def releasing(folder, text, rows):
    release, sources = release_from_toml(text), {site: write_patients(folder / f"{site}.csv", rows) for site in SITES}

    async def protocol(ctx):
        sides, own = {}, folder / ctx.me
        if ctx.me in SITES:
            data = read_site(release, sources[ctx.me])
            sides = sides_of(release, data, Ledger(own, "data"), Budget(own, "data", 10, 0.1))
        return await make_release(ctx, release, ROSTER, sides, own)

    return protocol


@pytest.mark.parametrize(
    ("text", "rows", "dies_at"),
    [
        (STUDY + PERSON + STATISTICS, 60, "agree"),
        (COARSE + PRIVATE, 1200, "view/counts"),
        (COARSE + PRIVATE, 1200, "agree"),
    ],
    ids=["statistics", "half a private view", "private view"],
)
def test_a_resumed_run_gives_the_same_files_and_sends_nothing_for_a_logged_step(tmp_path, text, rows, dies_at):
    protocol = releasing(tmp_path, text, rows)
    first, _ = attempt(tmp_path, protocol, dies_at)
    second_longest = sorted((run.openings for run in first.runs.values()), key=len)[-2]
    logged = {opening.step for opening in second_longest}
    second, files = attempt(tmp_path, protocol)

    def within(traffic):
        # Budgets are asked in every attempt, since the manifest gives their balances.
        steps = {sent.step for sent in traffic if not sent.step.endswith("/charge")}
        return {step for step in logged for sent in steps if f"{sent}/".startswith(f"{step}/")}

    assert logged and within(first.traffic) == logged and not within(second.traffic)
    assert not any(sent.step.startswith("view/level") for sent in second.traffic)
    for name in MEMBERS:
        checkpoint_of(tmp_path, name).discard()
    assert attempt(tmp_path, protocol)[1] == files
    assert Budget(tmp_path / "a", "data", 10, 0.1).spent()[0] == 1


def counting(steps=4, basis=lambda name: b"", opened=None):
    """Opens 0, 1, 2 and so on, each after a round of messages."""

    async def protocol(ctx):
        async def reveal(step, number):
            await step.exchange(b"", MEMBERS, 0)
            if opened is not None and ctx.me == "a":
                opened.append(number)
            return np.array([number]) if number % 2 else [number << 70]

        await resume(ctx.step("resume"), basis(ctx.me))
        values = []
        for number in range(steps):
            step = ctx.step(f"step {number}")
            values.append(int((await step.open(reveal(step, number)))[0]))
        return values

    return protocol


VALUES = [0, 1, 2 << 70, 3]


def rewrite(folder, name, change):
    checkpoint = checkpoint_of(folder, name)
    checkpoint.replace(change(checkpoint.read()), name, b"request")


@pytest.mark.parametrize(
    ("lengths", "again"), [((4, 4, 0, 1), []), ((1, 4, 2, 0), [2, 3]), ((4, 0, 0, 0), [0, 1, 2, 3])]
)
def test_the_longest_log_that_two_members_share_is_replayed(tmp_path, lengths, again):
    attempt(tmp_path, counting())
    for name, length in zip(MEMBERS, lengths, strict=True):
        rewrite(tmp_path, name, lambda log, length=length: log.first(length))
    opened = []
    assert attempt(tmp_path, counting(opened=opened))[1] == VALUES and opened == again
    assert {len(checkpoint_of(tmp_path, name).read().records) for name in MEMBERS} == {4}


def test_openings_that_one_member_makes_up_are_not_replayed(tmp_path):
    attempt(tmp_path, counting(2))

    def made_up(log):
        forged = Log(log.chain[:1])
        for number in range(4):
            forged.add(Opening(f"step {number}", [99]).record())
        return forged

    rewrite(tmp_path, "a", made_up)
    assert attempt(tmp_path, counting())[1] == VALUES


def test_a_log_counts_for_nothing_once_any_members_basis_has_changed(tmp_path):
    attempt(tmp_path, counting())
    opened = []
    attempt(tmp_path, counting(basis=lambda name: b"other rows" * (name == "c"), opened=opened))
    assert opened == [0, 1, 2, 3]


def test_one_request_does_not_go_on_to_other_data_without_an_officer(tmp_path):
    async def same_request(ctx, basis):
        ctx.run.id = b"request"
        return await counting(basis=lambda name: basis)(ctx)

    for _ in range(2):
        attempt(tmp_path, lambda ctx: same_request(ctx, b"rows"))
    with pytest.raises(Interrupted, match="data has changed"):
        attempt(tmp_path, lambda ctx: same_request(ctx, b"more rows"))
    assert any(checkpoint_of(tmp_path, name).is_exhausted() for name in MEMBERS)
    for name in MEMBERS:
        checkpoint_of(tmp_path, name).renew()
    assert attempt(tmp_path, lambda ctx: same_request(ctx, b"more rows"))[1] == VALUES


def test_a_log_that_does_not_fit_the_protocol_stops_the_run(tmp_path):
    attempt(tmp_path, counting())

    async def other(ctx):
        await resume(ctx.step("resume"), b"")
        await ctx.step("another").open(ctx.exchange(b"", MEMBERS, 0))

    with pytest.raises(MemberError, match="does not fit step 'another'"):
        attempt(tmp_path, other)


def test_a_log_that_is_cut_or_damaged_anywhere_gives_its_sound_start(tmp_path):
    attempt(tmp_path, counting())
    checkpoint, file = checkpoint_of(tmp_path, "a"), tmp_path / "a/checkpoints/subject/openings"
    whole, data, lengths = checkpoint.read().records, file.read_bytes(), set()
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            file.write_bytes(damaged)
            records = checkpoint.read().records
            assert records == whole[: len(records)]
            lengths.add(len(records))
    assert lengths == {0, 1, 2, 3}


def test_a_step_is_begun_only_so_often_and_progress_is_not_held_against_a_run(tmp_path):
    for step in (1, 2, 2, 2, 3):
        attempt(tmp_path, counting(), f"step {step}")
        assert not checkpoint_of(tmp_path, "a").is_exhausted()
    for _ in range(MOST_ATTEMPTS - 1):
        attempt(tmp_path, counting(), "step 3")
    assert checkpoint_of(tmp_path, "a").is_exhausted()
    with pytest.raises(Interrupted, match="needs its officer"):
        attempt(tmp_path, counting())
    for name in MEMBERS:
        checkpoint_of(tmp_path, name).renew()
    assert attempt(tmp_path, counting())[1] == VALUES


def test_going_back_to_the_start_gains_a_member_no_attempts(tmp_path):
    """Each attempt gets a step further than the last, and one member then says that its basis has changed."""
    opened = []
    with pytest.raises(Interrupted):
        for turn in range(1, 10):
            attempt(tmp_path, counting(turn, lambda name, turn=turn: bytes(turn * (name == "c")), opened))
    assert opened.count(0) == MOST_ATTEMPTS
    assert any(checkpoint_of(tmp_path, name).is_exhausted() for name in MEMBERS)


def test_a_checkpoint_is_private_has_a_format_and_lapses(tmp_path):
    attempt(tmp_path, counting())
    folder = tmp_path / "a/checkpoints/subject"
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    old = shutil.copytree(folder, folder.with_name("old"))
    os.utime(old, (0, 0))
    checkpoint_of(tmp_path, "a").begin()
    assert folder.exists() and not old.exists()
    (folder / "attempts.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="Upgrade fedanon"):
        checkpoint_of(tmp_path, "a").begin()
