"""A deployment through restarts, dropped links, proxies, large messages and many releases."""

import asyncio
import base64
import secrets
import signal
from contextlib import asynccontextmanager, suppress

import grpc
import psutil
import pytest

from fedanon.coordinator import server
from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.members.home import Home
from fedanon.core.net import limits, seat
from fedanon.core.net.dial import Route, greeting, open_channel
from fedanon.core.net.frames import Garbled
from fedanon.party.books.budget import Budget
from fedanon.protos.relay_pb2 import Frame, Offer, Signal
from fedanon.protos.relay_pb2_grpc import RelayStub
from tests.support.commands import COMMAND
from tests.support.faults import Cast
from tests.support.federation import Federation, settled, soon
from tests.support.releases import COLUMNS, DICTIONARY, STATISTICS, STUDY


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


class Proxy:
    """An HTTP CONNECT proxy that leads to the coordinator, whatever it is asked for, and can cut its links."""

    def __init__(self, address):
        self.target, self.requests, self.writers = address.split(":"), [], []

    @asynccontextmanager
    async def serving(self):
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as server:
            self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self
            self.cut()

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection(*self.target)
        self.writers += [writer, far_writer]
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()


def in_mid_run(federation, act, message=30):
    frames = []

    def tamper(site, frame):
        frames.append(frame)
        if len(frames) == message:
            act()
        return [frame]

    federation.tamper = tamper


@pytest.mark.parametrize("told_by", ["node file", "https_proxy"])
def test_a_node_works_through_a_proxy_and_reconnects_when_the_link_drops(federation, monkeypatch, told_by):
    async def scenario():
        async with Proxy(federation.address).serving() as proxy:
            url = f"http://user:secret@{proxy.address}"
            for name in ("no_proxy", "no_grpc_proxy", "grpc_proxy"):
                monkeypatch.delenv(name, raising=False)
            if told_by == "https_proxy":
                monkeypatch.setenv("https_proxy", url)
            federation.routes["south"] = Route(federation.address, url if told_by == "node file" else None)
            await federation.start("south")
            in_mid_run(federation, proxy.cut)
            assert "view.csv" in await federation.release()
            assert federation.events("south") == ["requested", "started", "done"]
            return proxy.requests

    requests = federation.test(scenario, ["hub", "north", "west"])
    assert len(requests) >= 2 and requests[0].startswith(f"CONNECT {federation.address} ")
    assert base64.b64encode(b"user:secret").decode() in requests[0]


def test_a_request_outlives_its_launcher_and_a_restart_of_the_coordinator(tmp_path):
    federation = Federation(tmp_path, approve="manual")

    async def scenario():
        run, seen = await federation.submit(), []
        following = asyncio.create_task(federation.launcher().follow(run, seen.append))
        await soon(lambda: "waiting for north, south, west to approve" in seen)
        await federation.approve(run, ["north"])
        await federation.stop("hub")
        await federation.start("hub")
        await federation.approve(run, ["south", "west"])
        await following
        await federation.stop("hub")
        await federation.start("hub")
        return await federation.collect(run)

    files = federation.test(scenario)
    assert all((copies[0] / "view.csv").read_bytes() == files["view.csv"] for copies in federation.copies().values())


def test_a_release_goes_on_when_its_launcher_is_interrupted(tmp_path):
    federation = Federation(tmp_path, approve="manual")
    (tmp_path / "study.toml").write_text(STUDY)

    async def scenario():
        arguments = ("run", tmp_path / "hub", tmp_path / "study.toml", "--out", tmp_path / "out")
        command = await asyncio.create_subprocess_exec(*COMMAND, *arguments, stderr=asyncio.subprocess.PIPE)
        await command.stderr.readuntil(b"to approve")
        command.send_signal(signal.SIGINT)
        assert b"Traceback" not in await command.stderr.read() and await command.wait() == 130
        [run] = federation.relay.request_queue.pending
        await federation.approve(run)
        await soon(lambda: all(federation.copies().values()))

    federation.test(scenario)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("member", ["hub", "north"])
def test_a_member_that_shuts_down_in_a_run_interrupts_it_and_it_resumes(federation, member):
    async def scenario():
        reached = asyncio.Event()
        in_mid_run(federation, reached.set)
        run = await federation.submit()
        await reached.wait()
        await federation.stop(member)
        await federation.start(member)
        assert "view.csv" in await federation.collect(run)
        assert federation.events("north") == ["requested", "started", "interrupted", "requested", "resumed", "done"]
        await soon(lambda: not list(federation.folder.glob("*/state/checkpoints/*")))

    federation.test(scenario)


def test_a_node_that_restarts_after_a_run_does_nothing_again(federation):
    async def scenario():
        first = await federation.release(STUDY + STATISTICS)
        before = federation.events("north")
        await federation.stop("north")
        await federation.start("north")
        await soon(lambda: "north" in federation.relay.nodes)
        await settled()
        assert "north" in federation.relay.nodes and federation.events("north") == before
        assert (await federation.release(STUDY + STATISTICS))["view.csv"] == first["view.csv"]

    federation.test(scenario)
    assert Budget(federation.homes["north"].state, "patients", 10, 0).spent() == (2, 0)


def test_messages_and_releases_over_4_mib_go_through(federation, monkeypatch):
    sizes, received, make_release = [0, limits.CHUNK, limits.CHUNK + 1, 3 * limits.QUEUE], [], seat.make_release
    payload = secrets.token_bytes(max(sizes))

    async def with_large_messages(ctx, *rest):
        # Both send before either reads, which a blocking send would not survive.
        for size in sizes if ctx.me in ("north", "hub") else ():
            heard = await ctx.step(f"large {size}").exchange(payload[:size], ["north", "hub"], size)
            received.append(set(heard.values()) == {payload[:size]})
        return await make_release(ctx, *rest)

    monkeypatch.setattr(seat, "make_release", with_large_messages)
    values = ["F", "M", *(f"{number:0190}x" for number in range(24_000))]
    files = federation.test(lambda: federation.release(STUDY.replace('["F", "M"]', str(values))))
    assert received == [True] * 2 * len(sizes) and len(files["manifest.json"]) > 4 * 2**20


@pytest.mark.parametrize(("stuck", "told"), [("west", "^Every member waited"), ("hub", "^hub took no message")])
def test_a_sender_that_is_held_up_neither_hangs_nor_is_blamed(tmp_path, monkeypatch, stuck, told):
    monkeypatch.setattr(limits, "TICK", 0.05)
    federation, make_release = Federation(tmp_path, timeout=1.5), seat.make_release

    async def with_a_large_message(ctx, *rest):
        await ctx.step("all here").exchange(b"", ctx.seating.members, 0)
        if ctx.me == "north":
            federation.relay.nodes["west"].drain = lambda: asyncio.sleep(60)
            if stuck == "hub":
                federation.relay._running.tasks[1].cancel()
            await ctx.step("large").send_bytes("west", bytes(8 * limits.QUEUE))
        elif stuck == "hub":
            await asyncio.sleep(60)
        return await make_release(ctx, *rest)

    monkeypatch.setattr(seat, "make_release", with_a_large_message)

    async def scenario():
        run = await federation.submit()
        if stuck == "hub":
            await soon(lambda: "stopped" in federation.events("north"), 30)
            raise MemberError(federation.audit("north").entries()[-1]["reason"])
        await federation.collect(run)

    with pytest.raises(MemberError, match=told):
        federation.test(scenario)


def test_a_message_over_the_limit_is_refused(federation, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE", 100)
    with pytest.raises(MemberError, match="exceed"):
        federation.test(federation.release)


def test_pending_releases_are_limited_and_can_be_cancelled(tmp_path):
    federation = Federation(tmp_path, approve="manual")

    async def scenario():
        runs = [await federation.submit() for _ in range(limits.PENDING)]
        with pytest.raises(RefusedError, match="16 releases are already pending"):
            await federation.submit()
        with pytest.raises(MemberError, match=r"still waiting for north, south, west to .*stays pending"):
            await federation.collect(runs[0], wait=0.3)
        await federation.launcher("north").cancel(runs[0])
        with pytest.raises(RefusedError, match="north cancelled"):
            await federation.collect(runs[0])
        await soon(lambda: "withdrawn" in federation.events("west"))
        assert len((await federation.launcher().overview()).pending) == limits.PENDING - 1
        with pytest.raises(InputError, match="knows no request"):
            await federation.collect(bytes(16))

    federation.test(scenario)


def test_a_member_outside_a_release_can_neither_fetch_nor_cancel_it(tmp_path):
    federation = Federation(tmp_path, ("a", "b", "c", "d"))

    async def scenario():
        run = await federation.submit(sites=["a", "b", "c"])
        await federation.collect(run)
        for ask in (federation.launcher("d").fetch, federation.launcher("d").cancel):
            with pytest.raises(RefusedError, match="d neither launched"):
                await ask(run)
        with pytest.raises(InputError, match="c holds a trustee's seat"):
            await federation.submit(sites=["a", "b", "d"])

    federation.test(scenario)
    assert not federation.events("d")


def test_a_launcher_without_data_can_launch_where_policies_name_it(tmp_path):
    federation = Federation(tmp_path, launchers=["ann"])
    federation.homes["ann"], federation.routes["ann"] = Home(tmp_path / "ann"), federation.routes["hub"]
    federation.accept(federation.roster.amended([federation.homes["ann"].create("ann", "launcher", "Ann")]))
    assert "view.csv" in federation.test(lambda: federation.release(by="ann"))


def test_nonsense_in_either_direction_leaves_everyone_serving(federation):
    async def scenario():
        north = await soon(lambda: federation.relay.nodes.get("north"))
        nonsense = [
            Frame(),
            Frame(run=b"x" * 999, start=Signal()),
            Frame(offer=Offer(request=b"\xff")),
            Frame(chunk=b""),
        ]
        for frame in nonsense:
            north.send(frame)
            with pytest.raises(MemberError):
                await federation.launcher("south")._ask(frame)
        assert "view.csv" in await federation.release()

    federation.test(scenario)


@pytest.mark.parametrize("turns", range(3))
def test_a_caller_that_is_dropped_while_its_welcome_is_written_is_told_so(federation, monkeypatch, turns):
    async def garbled(framed, talk):
        talk.close()
        for _ in range(turns):
            await asyncio.sleep(0)
        raise Garbled("nonsense")

    monkeypatch.setattr(server, "_until_closed", garbled)
    north = federation.homes["north"].member()

    async def scenario():
        async with open_channel(north, federation.routes["north"]) as channel, asyncio.timeout(20):
            call = RelayStub(channel).Ask(metadata=greeting(north))
            with pytest.raises(grpc.aio.AioRpcError, match="It sent nonsense"):
                while await call.read():
                    pass

    federation.test(scenario, ["hub"])


def test_a_site_that_cannot_write_its_state_sends_nothing(federation):
    frames = []
    federation.tamper = lambda site, frame: frames.append(frame) or [frame]

    async def scenario():
        await soon(lambda: "north" in federation.relay.nodes)
        await settled()
        (federation.homes["north"].state / "desk.sqlite").write_bytes(b"not a database" * 100)
        with pytest.raises(MemberError, match="north cannot write its state"):
            await federation.release()

    federation.test(scenario)
    assert not any(frame.HasField("start") for frame in frames)


def test_fifty_releases_leave_memory_flat(tmp_path, monkeypatch):
    federation = Federation(tmp_path, ("north", "south"), budget_epsilon=100.0)
    # Half a megabyte in each release, so that one which stayed in memory would show.
    bulk = f'[columns.note]\nrole = "statistic"\ntype = "category"\nvalues = {[f"{n:0190}x" for n in range(2500)]}\n'
    for site, policy in federation.policies.items():
        federation.policies[site] = policy.model_copy(update={"columns": policy.columns | {"note": ["statistic"]}})
    sizes = {}
    monkeypatch.setattr("tests.support.federation.DICTIONARY", DICTIONARY + bulk.replace('role = "statistic"\n', ""))
    with Cast(federation).playing() as cast:
        asyncio.run(cast.connected())
        for number in range(50):
            text = STUDY if number % 10 == 0 else COLUMNS.replace("study", f"study {number}") + bulk + STATISTICS
            asyncio.run(federation.release(text))
            for name, child in cast.children.items():
                sizes.setdefault(name, []).append(psutil.Process(child.pid).memory_info().rss / 2**20)
    growth = {name: min(mib[-5:]) - max(mib[5:15]) for name, mib in sizes.items()}
    print(growth, {name: [round(size) for size in mib[::7]] for name, mib in sizes.items()})
    assert max(growth.values()) < 8
