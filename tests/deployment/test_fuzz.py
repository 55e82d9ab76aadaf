"""Malformed, oversized and out-of-order input, sent to real processes whose memory is capped.

Each must stay up, and the next release must work. FEDANON_FUZZ=20 does twenty times as much.
"""

import asyncio
import copy
import hashlib
import json
import os
import random
import time
from contextlib import suppress

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor

pytest.importorskip("resource")

from fedanon.core.errors import FedanonError, InputError, MemberError
from fedanon.core.net import limits
from fedanon.core.net.dial import greeting, open_channel
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.protos.relay_pb2 import Batch, Frame, Offer, Request, Signal
from tests.support.faults import PHASES, Cast, Fault, Journal
from tests.support.federation import Federation, soon
from tests.support.releases import PERSON, STATISTICS, STUDY

SCALE = int(os.environ.get("FEDANON_FUZZ", "1"))
RICH = (
    STUDY.replace("max = 99", 'max = 99\nstep = 0.5\naliases = { old = "99" }\nmissing = ["UNK"]')
    + PERSON
    + STATISTICS
    + '[[statistics.query]]\nname = "ages"\nkind = "quantile"\ncolumn = "age"\nq = [0.5]\n'
    + '[columns.day]\nrole = "quasi"\ntype = "date"\nmin = "2020-01-01"\nmax = "2021-01-01"\n'
)
ODD = [
    *(None, True, 0, -1, 2, 2**31, 2**64, 10**400, 1e-300, 1e308, float("nan"), float("inf")),
    *("", "*", "?", "age", "\ud800", "\x1b[2J", "x" * 5000, "0000-00-00", "../north.csv", "builtin:zip"),
    *([], {}, [[]], [["a"]], [["a", "*"], ["a", "b", "*"]], ["age"] * 50, {"": {}}),
]
KEYS = ["hierarchy", "values", "step", "scale", "finest", "unit", "by", "t", "delta", "private", "preset", "source"]


def mutated_release(rng, document):
    document = copy.deepcopy(document)
    for _ in range(rng.randint(1, 2)):
        holder = document
        key = rng.choice(list(holder))
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if isinstance(holder, dict) and rng.random() < 0.25:
            key = rng.choice(KEYS)
        holder[key] = copy.deepcopy(rng.choice(ODD))
    data = json.dumps(document).encode()
    return damaged(rng, data) if rng.random() < 0.1 else data


def damaged(rng, data):
    start = rng.randrange(len(data) + 1)
    return data[:start] + rng.randbytes(rng.randrange(4)) + data[start + rng.choice([0, 1, len(data)]) :]


def fill(rng, message, names):
    """Set a random choice of any message's fields."""
    for field in rng.sample(list(message.DESCRIPTOR.fields), min(2, len(message.DESCRIPTOR.fields))):
        if field.is_repeated:
            continue
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            getattr(message, field.name).SetInParent()
            fill(rng, getattr(message, field.name), names)
        elif field.type == FieldDescriptor.TYPE_BYTES:
            setattr(message, field.name, rng.randbytes(rng.choice([0, 1, 16, 32, 64, 70_000])))
        elif field.type == FieldDescriptor.TYPE_STRING:
            setattr(message, field.name, rng.choice([*names, "", "\x1b[2J\n", "x" * 70_000]))
        else:
            setattr(
                message, field.name, rng.choice([False, True] if field.type == field.TYPE_BOOL else [0, 3, 2**32 - 1])
            )
    return message


def random_frame(rng, runs, names):
    frame = fill(rng, Frame(), names)
    if rng.random() < 0.8:
        frame.run, frame.member = rng.choice(runs), rng.choice(names)
    return frame


def signed(rng, member, sites, release):
    """An offer that gets past the signature, so that the parser sees it."""
    run, offer = make_offer(member, release_from_toml(STUDY), sites, "patients")
    request = Request.FromString(offer.request)
    request.release = hashlib.sha256(release).digest()
    if rng.random() < 0.1:
        fill(rng, request, sites).sites.append(rng.choice([*sites, "hub"]))
    data = request.SerializeToString()
    return Frame(run=run, offer=Offer(request=data, signature=member.identity.sign("request", data), release=release))


def test_a_request_that_would_swell_is_not_parsed(tmp_path):
    offer = Offer(request=Request(sites=[""] * limits.REQUEST).SerializeToString())
    with pytest.raises(MemberError, match="cannot be read"):
        read_offer(Federation(tmp_path).roster, bytes(16), offer)


def bombs():
    document = release_from_toml(STUDY).document
    wide = {**document["columns"]["age"], "max": 2**24 - 1}
    return [
        b"[" * 10**6,
        b'{"name":' + b"9" * 10**7 + b"}",
        b"[" + b"[]," * 5 * 10**6 + b"[]]",
        b" " * (2**24 + 1),
        json.dumps(document | {"columns": {f"c{n}": wide for n in range(64)}}).encode(),
    ]


async def still_serves(cast, text=STUDY):
    assert all(child.is_alive() for child in cast.children.values())
    assert "view.csv" in await cast.federation.release(text, approve=True)
    for name in cast.children:
        log = cast.log_file(name).read_text()
        assert not any(sign in log for sign in ("Traceback", "MemoryError", "fault in fedanon", "\x1b")), log[-2000:]


def test_the_parser_gives_a_release_or_an_input_error_quickly():
    rng, document, accepted = random.Random(1), release_from_toml(RICH).document, 0
    for data in [*(mutated_release(rng, document) for _ in range(1000 * SCALE)), *bombs()]:
        started = time.process_time()
        with suppress(InputError):
            release = parse_release(data)
            assert parse_release(release.canonical).digest == release.digest
            accepted += 1
        assert time.process_time() - started < 20, data[:2000]
    assert 10 * SCALE < accepted < 500 * SCALE


def test_a_travelling_release_cannot_name_a_path(tmp_path):
    (tmp_path / "sex.csv").write_text("F;*\nM;*\n")
    document = copy.deepcopy(release_from_toml(STUDY).document)
    document["columns"]["sex"] = {"role": "quasi", "type": "category", "hierarchy": str(tmp_path / "sex.csv")}
    with pytest.raises(InputError, match="hierarchy"):
        parse_release(json.dumps(document).encode())


async def say(federation, name, method, messages):
    """Write raw messages on a call of the coordinator's, and hang up."""
    member = federation.homes[name].member()
    async with open_channel(member, federation.routes[name]) as channel:
        call = channel.stream_stream(f"/fedanon.Relay/{method}")(metadata=greeting(member))
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError, TimeoutError):
            await call.read()
            for message in messages:
                await call.write(message)
            await call.done_writing()
            async with asyncio.timeout(0.5):
                while await call.read() is not grpc.aio.EOF:
                    pass


def batches(frame):
    data = frame.SerializeToString()
    starts = range(0, len(data) + 1, limits.BATCH)
    return [Batch(part=data[at : at + limits.BATCH], last_part=at == starts[-1]).SerializeToString() for at in starts]


def test_the_coordinator_outlives_whatever_a_member_sends(tmp_path):
    federation, rng = Federation(tmp_path, ("north", "south")), random.Random(2)
    names, document = [*federation.sites, "hub"], release_from_toml(RICH).document
    north = federation.homes["north"].member()

    async def scenario():
        await cast.connected(["south"])
        for _ in range(60 * SCALE):
            run = await federation.submit()
            frames = [Frame(run=run, answer={"approved": True}), *(random_frame(rng, [run], names) for _ in range(20))]
            # Most kinds of frame end a node's stream at once, so half the time only those of a node are sent.
            if rng.random() < 0.5:
                frames = [
                    f for f in frames if f.WhichOneof("kind") in ("answer", "hello", "chunk", "last_chunk", "progress")
                ]
            messages = [Batch(frames=[frame], number=n).SerializeToString() for n, frame in enumerate(frames, 1)]
            await say(federation, "north", "Connect", [damaged(rng, m) if rng.random() < 0.05 else m for m in messages])
            await say(federation, "north", "Ask", batches(random_frame(rng, [run], names)))
            await say(
                federation, "north", "Ask", batches(signed(rng, north, names[:2], mutated_release(rng, document)))
            )
            for state in (await federation.launcher().overview()).pending:
                with suppress(InputError):
                    await federation.launcher().cancel(state.id)
        endless = [Batch(part=bytes(limits.BATCH), number=n).SerializeToString() for n in range(1, 41)]
        for method in ("Connect", "Ask"):
            for messages in (
                endless,
                [bytes(5 * 2**20)],
                [b"\xff" * 9],
                [Batch(part=b"\xff", last_part=True, number=1).SerializeToString()],
            ):
                await say(federation, "north", method, messages)
        for bomb in bombs()[:-1]:
            await say(federation, "north", "Ask", batches(signed(rng, north, names[:2], bomb)))
        cast.start("north")
        await still_serves(cast)

    with Cast(federation).playing(names=["hub", "south"]) as cast:
        asyncio.run(scenario())


def test_a_node_outlives_whatever_the_coordinator_sends(tmp_path):
    federation, rng = Federation(tmp_path, ("north", "south")), random.Random(3)
    names, document = [*federation.sites, "hub"], release_from_toml(RICH).document
    hub, heard = federation.homes["hub"].member(), []

    async def send(*frames):
        """The node answers a start for an unknown run, which shows that it has read this far."""
        framed, mark = await soon(lambda: federation.relay.nodes.get("north")), rng.randbytes(16)
        for frame in (*frames, Frame(run=mark, start=Signal())):
            framed.send(frame)
        await soon(lambda: mark in heard or framed.closed)

    async def scenario():
        handle = federation.relay.handle
        federation.relay.handle = lambda site, frame: heard.append(frame.run) or handle(site, frame)
        for _ in range(60 * SCALE):
            run, offer = make_offer(hub, release_from_toml(STUDY), federation.sites, "patients")
            await send(Frame(run=run, offer=offer))
            for job in federation.approvals("north").pending(federation.roster):
                federation.approvals("north").approve(job, "officer")
            noise = [random_frame(rng, [run], names) for _ in range(20)]
            noise.insert(rng.randrange(3), Frame(run=run, start=Signal()))
            odd = signed(rng, hub, names[:2], mutated_release(rng, document))
            await send(*noise, Frame(run=run, stop={"code": 4}), odd, Frame(run=odd.run, stop={}))
        for bomb in bombs():
            await send(signed(rng, hub, names[:2], bomb))
        await send(Frame(chunk=bytes(2 * limits.FRAME)))
        assert federation.events("north").count("started") > 10
        await still_serves(cast)

    with Cast(federation).playing(names=["north"]) as cast:
        federation.test(scenario, ["hub", "south"])


@pytest.mark.parametrize("seed", range(SCALE))
def test_a_sealed_message_that_breaks_the_protocol_stops_only_that_run(tmp_path, seed):
    federation, rng = Federation(tmp_path, ("north", "south"), person="id"), random.Random(seed)
    text = STUDY + PERSON + STATISTICS

    async def scenario():
        for phase in [phase for phase, steps in PHASES.items() if steps]:
            cast.journals["south"] = Journal()
            cast.faults = [Fault("south", "garble", phase, rng.randint(1, 60 if phase == "view" else 2))]
            cast.start("south")
            await cast.connected()
            with pytest.raises(FedanonError) as stopped:
                await federation.release(text, approve=True)
            assert cast.struck() and isinstance(stopped.value, MemberError), stopped.value
            cast.kill("south")
        cast.faults = []
        cast.start("south")
        await still_serves(cast, text)

    with Cast(federation).playing(names=["hub", "north"]) as cast:
        asyncio.run(scenario())
