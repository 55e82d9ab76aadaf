"""One member of four seats alters what it sends. The run stops, or goes on as if it had not."""

import asyncio
import random
import re
import shutil
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest

from fedanon.core.errors import CheckFailed, MemberError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.follow_up import relink
from fedanon.core.outputs.view import admission
from fedanon.core.outputs.view.tree.grow import RowsDiffer
from fedanon.core.protocol.checkpoint import Checkpoint
from fedanon.core.protocol.four_seats import tally as tallies
from fedanon.core.protocol.four_seats.tally import PersonTally, RowTally
from fedanon.core.protocol.linking import matching
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.opening import open_secrets
from fedanon.core.protocol.resuming import resume
from fedanon.core.protocol.tally import NOWHERE
from fedanon.crypto.arithmetic import Table, look_up, widened
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.four_seats import FourSeats
from fedanon.crypto.rearrange import Order
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.site import SiteView
from fedanon.protos.message_pb2 import Message
from tests.support.cheating import WAYS, flip, noting_openings, trace
from tests.support.joint import joint_view
from tests.support.ledger_world import Stop, stop_at
from tests.support.releases import COUNT, statistics_release, view_release
from tests.support.series_world import OUTCOME, QUASI, Series, column, random_row, table_of
from tests.support.statistics_world import Federation
from tests.support.world import FOUR_SEATS, World, seating_of

SEATED, WITH_A_LISTENER = FOUR_SEATS[0], FOUR_SEATS[2]


class Numbers:
    """A grid, and a site's rows on it."""

    cells, slabs = 64, 1

    def histogram(self, grid):
        return np.arange(64) % 5


async def every_operation(ctx):
    """Keys, inputs, each kind of round of the engine, both kinds of opening, and their announcement."""
    rows = Numbers() if ctx.me in ctx.seating.sites else None
    total = await model_of(ctx).row_tally(ctx, 0, rows).gather(ctx.step("inputs"), Numbers(), np.uint8, False)

    async def flags(engine):
        return [(await non_negative(engine, total[0] - 2, 3))[None]]

    async def products(engine):
        chosen = await engine.select(await non_negative(engine, total[0] - 1, 1), total[0])
        return [
            await look_up(engine, Table(np.arange(8)), await widened(engine, await engine.multiply(chosen, total[0])))
        ]

    for name, circuit in {"engine flags": flags, "engine products": products}.items():
        await open_secrets(ctx.step(name), circuit, np.uint64, 64)


def harms(honest, found, target):
    """What an altered message achieved. The others may echo what they were told, and nothing else may differ."""
    cheater, step = target[0], honest.sent[target].step
    others = honest.opened.keys() - {cheater}
    if any(found.opened[name] != honest.opened[name][: len(found.opened[name])] for name in others):
        yield "an opening changed"
    for link, message in found.sent.items():
        is_echo = message.step == step and not step.startswith("engine")
        if link[0] != cheater and not is_echo and message.data != getattr(honest.sent.get(link), "data", None):
            yield "an altered value was computed with"
    if not any(isinstance(found.errors.get(name), CheckFailed) for name in others):
        yield "nobody noticed"


def all_harms(seating, stride=1):
    honest, ways = trace(seating, every_operation), cycle(WAYS)
    assert not honest.errors and all(len(honest.opened[name]) == 2 for name in seating.members)
    targets = sorted(honest.sent)[::stride]
    assert {target[0] for target in targets} >= set(seating.trustees)
    return {
        harm
        for target in targets
        for harm in harms(honest, trace(seating, every_operation, target, next(ways)), target)
    }


@pytest.mark.parametrize(("seating", "stride"), [(SEATED, 1), (WITH_A_LISTENER, 3)])
def test_any_altered_message_of_the_engine_is_noticed_before_anyone_uses_it(seating, stride):
    assert not all_harms(seating, stride)


def test_on_three_seats_it_changes_what_is_opened():
    assert all_harms(seating_of(3), 3) >= {"an opening changed", "nobody noticed"}


def test_checks_that_wait_for_the_opening_are_caught(monkeypatch):
    compare, opening = FourSeats.compare, FourSeats._open

    async def check_then_open(engine, *arguments):
        for waiting in engine.__dict__.pop("waiting", []):
            compare(engine, *waiting)
        engine.compare = lambda *now: compare(engine, *now)
        return await opening(engine, *arguments)

    monkeypatch.setattr(
        FourSeats, "compare", lambda engine, *now: engine.__dict__.setdefault("waiting", []).append(now)
    )
    monkeypatch.setattr(FourSeats, "_open", check_then_open)
    assert "an altered value was computed with" in all_harms(SEATED, 7)


def exports_of(persons=60, seed=1):
    random = np.random.default_rng(seed)
    return {site: {n: random_row(random) for n in range(persons) if random.random() < 0.5} for site in "abc"}


def linked_view(folder):
    """A protocol that keeps its state in the folder, and resumes what it finds there."""
    series, exports = Series(folder, view="k = 4\ninsiders = 1\nlayer = true"), exports_of(40)
    release = series.release("view", column("zone", "quasi") + OUTCOME)
    (part,) = outputs_of(release)

    async def protocol(ctx):
        state = folder / ctx.me / "state"
        ctx.run.checkpoint = Checkpoint(state, "subject")
        ctx.run.checkpoint.renew()
        site = (
            SiteView(release, table_of(release, exports[ctx.me]), series.ledger(ctx.me)) if ctx.me in exports else None
        )
        admitted = await part.admit(ctx.step("admit"), site, None, state)
        await resume(ctx.step("resume"), part.basis(admitted))
        await part.publish(ctx.step("view"), site, admitted)

    return protocol


@pytest.mark.parametrize("is_resumed", [False, True])
def test_at_every_kind_of_step_of_a_linked_view_an_altered_message_changes_no_opening(tmp_path, is_resumed):
    start, work = tmp_path / "start", tmp_path / "work"
    with pytest.raises(Stop):
        World(SEATED, alter=stop_at("view/level 2" if is_resumed else "view/link")).run(linked_view(start))

    def run(*target_and_way):
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(start, work)
        return trace(SEATED, linked_view(work), *target_and_way)

    honest, by_kind = run(), {}
    assert not honest.errors and any("level 1" in sent.step for sent in honest.sent.values()) != is_resumed
    for link, message in honest.sent.items():
        # Tokens are a site's own input, and are tested below.
        if message.data and message.step not in ("view/link", "view/numbering"):
            by_kind.setdefault((re.sub(r"\d+", "", message.step), link[0]), []).append(link)
    choose, ways = random.Random(is_resumed).choice, cycle(WAYS)
    assert all(len(honest.opened[name]) > 3 for name in SEATED.members)
    of_layer = [kind for kind in by_kind if "/layer" in kind[0]]
    assert len(by_kind) > 60 and bool(of_layer) != is_resumed
    for kind in sorted({*sorted(by_kind)[is_resumed::3], *of_layer}):
        target = choose(by_kind[kind])
        found = run(target, next(ways))
        assert "an opening changed" not in set(harms(honest, found, target)), kind
        assert all(isinstance(error, MemberError) for error in found.errors.values()), (kind, found.errors)
        assert found.errors or found.opened == honest.opened, kind


def test_an_altered_token_leaves_a_view_that_shows_all_that_was_opened(tmp_path):
    def alter(sender, to, payload):
        message = Message.FromString(payload)
        if (sender, message.step, len(message.shape)) == ("b", "view/link", 2):
            message.data = bytes(byte ^ 1 for byte in message.data)
        return message.SerializeToString()

    honest, spoiled = (Series(tmp_path / name) for name in ("honest", "spoiled"))
    release = honest.release("view", QUASI + OUTCOME)
    made = spoiled.publish(release, exports_of(), World(SEATED, alter=alter))
    made.verify()
    assert len(made.rows) > len(honest.publish(release, exports_of(), World(SEATED)).rows)


@pytest.mark.parametrize("step", ["statistics/gather", "statistics/decrypt"])
def test_an_altered_ciphertext_or_partial_decryption_opens_nothing(tmp_path, step):
    def alter(sender, to, payload):
        message = Message.FromString(payload)
        if sender == "b" and to == "coordinator" and message.step == step:
            message.data = flip(message.data, random.Random(1), b"")
        return message.SerializeToString()

    federation = Federation(tmp_path, SEATED, alter=alter)
    with pytest.raises(MemberError):
        federation.publish(statistics_release(COUNT))
    assert not federation.world.runs["coordinator"].openings


def altering_weights(monkeypatch, change, module=matching, name="weigh_persons"):
    honest = getattr(module, name)

    def altered(*arguments, **options):
        weights = honest(*arguments, **options)
        change(weights[1])
        return weights

    monkeypatch.setattr(module, name, altered)


def leave_one(weights):
    weights[:, 1:] = False


def swap_one(weights):
    """Count a row that an earlier site supplies."""
    weights[0, np.flatnonzero(~weights[0])[0]] = True


@pytest.mark.parametrize("lost", [None, "coordinator", "a"])
def test_the_linker_cannot_change_its_weights_in_a_later_attempt(tmp_path, monkeypatch, lost):
    with pytest.raises(Stop):
        World(SEATED, alter=stop_at("view/level 2")).run(linked_view(tmp_path))
    if lost:
        (tmp_path / lost / "state/weights.sqlite").unlink()
    with monkeypatch.context() as patch:
        altering_weights(patch, leave_one)
        world = World(SEATED, record=True)
        with pytest.raises(CheckFailed, match="other rows count than before"):
            world.run(linked_view(tmp_path))
    assert not any("tally" in sent.step for sent in world.traffic)
    World(SEATED).run(linked_view(tmp_path))


def test_nor_when_it_denies_its_shares_after_another_seat_has_lost_its_own(tmp_path):
    World(SEATED).run(linked_view(tmp_path))
    for seat in ("a", "coordinator"):
        (tmp_path / seat / "state/weights.sqlite").unlink()
    with pytest.raises(CheckFailed, match="two seats lack"):
        World(SEATED).run(linked_view(tmp_path))


def test_on_three_seats_only_the_recount_notices_other_weights(tmp_path, monkeypatch):
    with pytest.raises(Stop):
        World(3, alter=stop_at("view/level 2")).run(linked_view(tmp_path))
    altering_weights(monkeypatch, leave_one)
    world = World(3, record=True)
    with pytest.raises(RowsDiffer):
        world.run(linked_view(tmp_path))
    assert not any("level" in sent.step for sent in world.traffic)


def test_a_crash_while_the_weights_are_being_kept_raises_no_false_alarm(tmp_path, monkeypatch):
    write = StoredWeights.write
    for keepers in ("ab", "c"):
        with monkeypatch.context() as patch, pytest.raises(Stop):
            patch.setattr(
                StoredWeights, "write", lambda own, *row, by=keepers: own.state.parent.name in by and write(own, *row)
            )
            patch.setattr(StoredWeights, "mark_used", lambda own: None)
            World(SEATED, seed=1, alter=stop_at("view/root")).run(linked_view(tmp_path))
    World(SEATED, seed=1).run(linked_view(tmp_path))


def test_the_linker_cannot_change_its_weights_in_a_follow_up(tmp_path, monkeypatch):
    series, exports = Series(tmp_path), exports_of()
    series.publish(series.release("first", QUASI + OUTCOME), exports, World(SEATED))
    altering_weights(monkeypatch, swap_one, relink, "weigh_again")
    with pytest.raises(CheckFailed, match="other rows count than before"):
        series.publish(series.release("second", QUASI + OUTCOME + column("lab"), "first"), exports, World(SEATED))


def test_the_linker_cannot_fill_a_remainder_with_persons_who_do_not_count(tmp_path, monkeypatch):
    def fill(weights):
        weights[1] = True

    altering_weights(monkeypatch, fill)
    series = Series(tmp_path, view="k = 4\ninsiders = 1")
    with pytest.raises(CheckFailed, match="in a remainder but not in the view") as caught:
        series.publish(series.release("view", QUASI + OUTCOME), exports_of(), World(SEATED))
    assert caught.value.members == ("coordinator",)


def lying(monkeypatch, lies):
    """Site b changes its histogram at some steps. A lie is a function that changes the array."""

    def altered(honest):
        async def method(tally, ctx, grid, *rest, **options):
            if ctx.me == "b" and (lie := lies.get(ctx.path.removeprefix("view/").removesuffix("/tally"))):
                lie(histogram := tally._rows.histogram(grid))
                tally = RowTally(3, 0, SimpleNamespace(histogram=lambda grid: histogram))
            return await honest(tally, ctx, grid, *rest, **options)

        return method

    for name in ("parts", "as_bits"):
        monkeypatch.setattr(RowTally, name, altered(getattr(RowTally, name)))


def adding(number, cells=0):
    return lambda histogram: np.add.at(histogram, cells, number)


def failure_at(step):
    """Of a view that must stop before anyone opens this step."""
    release = view_release(["age", "sex"], ["blood"], "k = 5\nl = 2\nmeans = true")
    rows, world = np.random.default_rng(1).integers(0, [88, 2, 4, 3], (200, 4)), World(SEATED)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(CheckFailed) as caught:
        opened = noting_openings(patch)
        joint_view(release, rows, world)
    steps = {path for own in opened.values() for path, _ in own}
    assert f"view/{step}" not in steps and (steps or step == "root")
    return caught.value


@pytest.mark.parametrize("step", ["root", "root state 1", "level 2 state 1", "means"])
@pytest.mark.parametrize("lie", [-(2**20) - 101, 2**32 + 2**20 + 2**14 + 181])
def test_a_negative_or_huge_count_stops_the_run_before_it_is_logged(monkeypatch, step, lie):
    lying(monkeypatch, {step: adding(lie)})
    failure = failure_at(step)
    assert failure.members == ("b",) or "do not add up" in str(failure)


def test_a_count_that_would_shrink_the_other_side_of_a_cut_stops_the_run(monkeypatch):
    lying(monkeypatch, {"level 1 state 1": adding(1)})
    assert "do not add up" in str(failure_at("level 1 state 1"))


def test_parts_that_are_each_in_range_cannot_make_a_total_wrap(monkeypatch):
    def all_of_one_value(histogram):
        histogram[1] = 200

    def all_on_one_side(histogram):
        histogram[[1, -4]] = 200, 0

    lying(monkeypatch, {"root state 1": all_of_one_value, "level 1 state 1": all_on_one_side})
    assert "too large" in str(failure_at("level 1 state 1"))


def test_under_linking_a_failed_check_opens_one_verdict_for_each_site(tmp_path, monkeypatch):
    place, opened, failures = SiteRows.place, [], tallies.failures

    async def noting(engine, check):
        opened.append(await failures(engine, check))
        return opened[-1]

    def leaving_out(rows, grid):
        cells = place(rows, grid)
        if len(rows._table) == len(exports_of()["b"]) and rows._nodes.any():
            cells[:, :5] = NOWHERE
        return cells

    monkeypatch.setattr(tallies, "failures", noting)
    monkeypatch.setattr(SiteRows, "place", leaving_out)
    series = Series(tmp_path)
    with pytest.raises(CheckFailed, match="do not add up"):
        series.publish(series.release("view", QUASI + OUTCOME), exports_of(), World(SEATED))
    # The verdict is 64 random bits, whichever counts are wrong.
    [verdict] = {flags.tobytes() for flags in opened if flags.any()}
    assert len(verdict) == 64 and 8 < sum(verdict) < 56


def claiming_one_person(histogram):
    histogram.fill(0)
    histogram[0] = 1


def test_under_linking_a_site_cannot_make_a_count_negative_by_the_order_of_its_markers(tmp_path, monkeypatch):
    split, sites = Order.split, exports_of()

    def crafted(order, positions):
        is_altered = asyncio.current_task() in liar and order.taken < order.length
        return split(order, positions[::-1] if is_altered else positions)

    async def noting(tally, ctx, *rest):
        liar[:] = [asyncio.current_task()] if ctx.me == "b" else liar
        return await parts(tally, ctx, *rest)

    liar, parts = [], PersonTally.parts
    monkeypatch.setattr(PersonTally, "parts", noting)
    monkeypatch.setattr(Order, "split", crafted)
    series = Series(tmp_path)
    with pytest.raises(CheckFailed, match="b gave a count that is negative or too large"):
        series.publish(series.release("view", QUASI + OUTCOME), sites, World(SEATED))


def steering(histogram):
    """So that no cut on the first column is valid."""
    histogram[: len(histogram) // 2] = -50


@pytest.mark.parametrize(("step", "lie"), [("level 1 winners", steering), ("root", claiming_one_person)])
def test_a_repeat_gives_a_lying_site_no_second_tree_and_no_refusal(tmp_path, monkeypatch, step, lie):
    series = Series(tmp_path, "site", "k = 4\ninsiders = 1\nrandomness = 0")
    release, exports = series.release("view", QUASI + OUTCOME), exports_of() | {"c": {}}
    first = series.publish(release, exports, World(SEATED))
    with monkeypatch.context() as patch:
        lying(patch, {step: lie})
        again = series.publish(release, exports, World(SEATED))
    assert (again.files, again.opened) == (first.files, first.opened)
    assert [entry.state for entry in series.ledger("a").entries()] == ["finished"]


def test_a_site_cannot_pass_anothers_changed_export_off_as_a_repeat(tmp_path, monkeypatch):
    series, exports, joint_digest = Series(tmp_path, "site"), exports_of(), admission.joint_digest
    release = series.release("view", QUASI + OUTCOME)
    series.publish(release, exports, World(SEATED))
    earlier = series.ledger("a").entries()[0].proposal.rows

    async def answering_last(ctx, own):
        if ctx.me != "a":
            return await joint_digest(ctx, own)
        b, c = [await ctx.receive_bytes(site, 32) for site in "bc"]
        forged = (int(earlier, 16) ^ int.from_bytes(b) ^ int.from_bytes(c)).to_bytes(32)
        for site in "bc":
            await ctx.send_bytes(site, forged)
        await ctx.confirm({"a": forged, "b": b, "c": c}, ctx.seating.sites)
        return earlier

    monkeypatch.setattr(admission, "joint_digest", answering_last)
    exports["b"][1000] = random_row(np.random.default_rng(1))
    opened = noting_openings(monkeypatch)
    with pytest.raises(CheckFailed, match="false digest"):
        series.publish(release, exports, World(SEATED))
    assert not opened
