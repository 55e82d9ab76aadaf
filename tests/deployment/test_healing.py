"""A run over real gRPC outlives resets and restarts, and asks an officer only when a step is begun too often."""

import asyncio
import secrets
from collections import Counter

import pytest

from benchmarks.delay import Link
from fedanon.coordinator import questions
from fedanon.core.errors import Interrupted, MemberError, RefusedError
from fedanon.core.net import limits, seat
from fedanon.core.net.dial import Route
from fedanon.core.protocol.checkpoint import MOST_ATTEMPTS
from fedanon.core.protocol.context import Context
from fedanon.crypto.channel import Channel
from tests.support.federation import Federation, settled, soon

SITES = ("north", "south")


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path, SITES)


def through_a_link(federation):
    link = Link(federation.address, 0.002)
    federation.routes = dict.fromkeys(federation.homes, Route(link.address, proxy=""))
    return link


def at_step(monkeypatch, member, step, act):
    """Await `act(ctx)` whenever the member is about to open the step anew."""
    open_values = Context.open

    async def opening(ctx, reveal):
        if (ctx.me, ctx.path) == (member, step) and not ctx.is_logged:
            try:
                await act(ctx)
            except BaseException:
                reveal.close()
                raise
        return await open_values(ctx, reveal)

    monkeypatch.setattr(Context, "open", opening)


def checkpoints(federation):
    return list(federation.folder.glob("*/state/checkpoints/*"))


def test_resets_lose_nothing_seal_nothing_twice_and_ask_no_officer(federation, monkeypatch):
    link, seals, opens = through_a_link(federation), Counter(), Counter()
    seal, unseal, make_release, payload = Channel.seal, Channel.open, seat.make_release, secrets.token_bytes(24 << 20)

    def sealing(channel, chunk, last):
        sealed = seal(channel, chunk, last)
        seals[sealed[-16:]] += 1
        return sealed

    def opening(channel, sealed, last):
        opens[sealed[-16:]] += 1
        if opens.total() % 40 == 0:
            link.reset()
        return unseal(channel, sealed, last)

    async def with_a_large_message(ctx, *rest):
        # More than a window, and both send before either reads.
        if ctx.me in SITES:
            assert set((await ctx.step("large").exchange(payload, SITES, len(payload))).values()) == {payload}
        return await make_release(ctx, *rest)

    monkeypatch.setattr(Channel, "seal", sealing)
    monkeypatch.setattr(Channel, "open", opening)
    monkeypatch.setattr(seat, "make_release", with_a_large_message)
    assert "view.csv" in federation.test(federation.release)
    assert link.resets > 5 and seals == opens and set(seals.values()) == {1}
    assert all(federation.events(site) == ["requested", "started", "done"] for site in SITES)


def test_a_chunk_that_the_relay_sends_again_after_a_reconnection_does_not_open(federation, monkeypatch, caplog):
    caplog.set_level("INFO", "fedanon")
    link, chunks = through_a_link(federation), []

    def tamper(site, frame):
        if (site, frame.member) == ("north", "south") and frame.HasField("last_chunk"):
            chunks.append(frame)
        return [frame]

    async def reset_and_replay(ctx):
        link.reset()
        await soon(lambda: "north's link has healed" in caplog.text)
        federation.relay.nodes["north"].send(chunks[-1])

    federation.tamper = tamper
    at_step(monkeypatch, "north", "view/level 1 winners", reset_and_replay)
    with pytest.raises(MemberError, match="from south to north was changed, replayed, reordered or lost"):
        federation.test(federation.release)


def test_a_launcher_fetches_the_rest_after_each_reset(federation, monkeypatch):
    link, answer, skips = through_a_link(federation), questions.answer, []

    async def breaking(relay, asker, question, framed):
        skips.append(question.skip)
        drain, drains = framed.drain, []

        async def draining(*given):
            await drain(0)
            if len(drains) == 3:
                await asyncio.sleep(0.3)
                link.reset()
                await asyncio.sleep(60)
            drains.append(given)

        framed.drain = draining
        await answer(relay, asker, question, framed)

    async def scenario():
        files = await federation.collect(run := await federation.submit())
        monkeypatch.setattr("fedanon.coordinator.server.answer", breaking)
        assert await federation.launcher().fetch(run) == files

    federation.test(scenario)
    assert len(set(skips)) >= 3


def test_a_link_that_stays_down_interrupts_the_run_which_resumes_later(federation, monkeypatch):
    monkeypatch.setattr(limits, "HEAL", 0.3)
    link = Link(federation.address, 0)
    federation.routes["north"] = Route(link.address, proxy="")

    async def cut(ctx):
        if not link.resets:
            link.is_down = True
            link.reset()

    async def scenario():
        run = await federation.submit()
        state = federation.relay.request_queue.state(run)
        await soon(lambda: state.text.startswith("waiting for north to connect (north stopped or lost its connection"))
        with pytest.raises(MemberError, match="stays pending"):
            await federation.collect(run, wait=0.3)
        await soon(lambda: "interrupted" in federation.events("north"))
        link.is_down = False
        assert "view.csv" in await federation.collect(run)

    at_step(monkeypatch, "north", "view/level 1 winners", cut)
    federation.test(scenario)


@pytest.mark.parametrize("approve", ["manual", "automatic"])
def test_a_step_that_is_begun_too_often_waits_for_the_officers(tmp_path, monkeypatch, approve):
    federation, begun = Federation(tmp_path, SITES, approve=approve), []

    async def interrupt(ctx):
        begun.append(ctx.path)
        if len(begun) <= MOST_ATTEMPTS:
            # A site that is still at the step before would rightly count the attempt against that one.
            logs = [folder / "openings" for folder in checkpoints(federation)]
            await soon(lambda: len({log.stat().st_size for log in logs}) == 1)
            raise Interrupted("hub says that it lost its connection.")

    async def scenario():
        run = await federation.submit()
        if approve == "manual":
            await federation.approve(run)
        state = federation.relay.request_queue.state(run)
        await soon(lambda: any("held" in federation.events(site) for site in SITES))
        await soon(lambda: "to approve" in state.text)
        await settled()
        assert "to approve" in state.text and len(begun) == MOST_ATTEMPTS
        await federation.approve(run)
        assert "view.csv" in await federation.collect(run)
        await soon(lambda: not checkpoints(federation))

    at_step(monkeypatch, "hub", "view/level 1 winners", interrupt)
    federation.test(scenario)


def test_a_site_that_was_away_hears_that_its_run_was_cancelled_and_drops_its_checkpoint(federation, monkeypatch):
    async def scenario():
        reached = asyncio.Event()
        at_step(monkeypatch, "north", "view/level 1 winners", lambda ctx: reached.set() or asyncio.sleep(60))
        run = await federation.submit()
        await reached.wait()
        await federation.stop("north")
        assert len(checkpoints(federation)) == 3
        await federation.launcher().cancel(run)
        with pytest.raises(RefusedError, match="cancelled"):
            await federation.collect(run)
        await federation.start("north")
        await soon(lambda: not checkpoints(federation))
        with pytest.raises(MemberError, match="to approve"):
            await federation.collect(await federation.submit(), wait=1.5)

    federation.test(scenario)
    assert federation.events("north")[:4] == ["requested", "started", "interrupted", "stopped"]
