"""A durable stream loses and doubles nothing when its gRPC streams break, and holds a bounded amount."""

import asyncio
import random

import pytest

from fedanon.core.net import limits
from fedanon.core.net.durable_stream import DurableStream
from fedanon.core.net.frames import FrameStream, Garbled
from fedanon.protos.relay_pb2 import Batch, Frame

END = object()


class Stream:
    """One end of a stream in memory. Like gRPC's, it passes bytes."""

    def __init__(self, inbox=None, outbox=None):
        self.inbox, self.outbox = inbox or asyncio.Queue(), outbox or asyncio.Queue()

    def other_end(self):
        return Stream(self.outbox, self.inbox)

    def bring(self, *batches):
        for batch in batches:
            self.inbox.put_nowait(batch if batch is END else batch.SerializeToString())
        return self

    async def read(self):
        data = await self.inbox.get()
        return data if data is END else Batch.FromString(data)

    async def write(self, batch):
        self.outbox.put_nowait(batch.SerializeToString())
        await asyncio.sleep(0)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.mark.parametrize("seed", range(5))
def test_every_frame_arrives_once_and_in_order_through_any_breaks(monkeypatch, seed):
    for name, value in {"BATCH": 1000, "WINDOW": 8000, "UNREAD": 12_000}.items():
        monkeypatch.setattr(limits, name, value)
    rng, breaks = random.Random(seed), []
    sent = [[rng.randbytes(rng.choice([0, 9, 700, 5000])) for _ in range(200)] for _ in range(2)]

    async def talk(framed, own):
        for chunk in own:
            framed.send(Frame(chunk=chunk))
        heard = []
        async for frame in framed.frames():
            heard.append(frame.chunk)
            await turns(rng.choice([0, 0, 20]))
            if len(heard) == len(own):
                break
        return heard

    async def main():
        one, other = DurableStream("a"), DurableStream("a")
        async with FrameStream(one) as first, FrameStream(other) as second, asyncio.timeout(60):
            talks = asyncio.gather(talk(first, sent[0]), talk(second, sent[1]))
            while not talks.done():
                stream, taken = Stream(), (one.let_go(), other.let_go())
                carrying = asyncio.gather(one.carry(stream, taken[1]), other.carry(stream.other_end(), taken[0]))
                await turns(rng.randrange(2, 40))
                breaks.append(one.held + other.held)
                one.let_go(), other.let_go()
                await carrying
            return await talks

    assert asyncio.run(main()) == sent[::-1]
    assert len(breaks) > 20 and 0 < max(breaks) <= 4 * limits.UNREAD


@pytest.mark.parametrize(
    ("after", "taken_by_peer", "complaint"),
    [
        ([Batch(number=2)], 0, "replayed or out of order"),
        ([Batch(number=4), Batch(number=3)], 0, "replayed or out of order"),
        ([Batch(number=3), Batch(number=3)], 0, "replayed or out of order"),
        ([Batch(number=3, acknowledged=1)], 0, "never sent"),
        ([], 1, "never sent"),
        ([Batch(number=3), Batch(number=4)], 0, None),
    ],
)
def test_after_a_reconnection_only_the_next_batch_is_taken(after, taken_by_peer, complaint):
    async def main():
        durable = DurableStream("a")
        await durable.carry(Stream().bring(Batch(number=1), Batch(number=2), END), 0)
        assert [(await durable.read()).number for _ in range(2)] == [1, 2]
        await durable.carry(Stream().bring(*after, END), taken_by_peer)
        return (await durable.read()).number

    if complaint is None:
        assert asyncio.run(main()) == 3
    else:
        with pytest.raises(Garbled, match=complaint):
            asyncio.run(main())


@pytest.mark.parametrize("sender_waits", [True, False])
def test_a_peer_that_reads_and_never_acknowledges_cannot_fill_the_memory(monkeypatch, sender_waits):
    monkeypatch.setattr(limits, "BACKLOG", 2 * limits.QUEUE)

    async def main():
        durable, stream, chunks = DurableStream("a"), Stream(), 0
        carrying = asyncio.create_task(durable.carry(stream, 0))
        async with FrameStream(durable) as framed:
            while not (framed.full if sender_waits else framed.closed):
                framed.send(Frame(chunk=bytes(limits.CHUNK)))
                chunks += 1
                await turns(5)
                assert durable.held <= limits.WINDOW + 2 * limits.BATCH
            assert stream.outbox.qsize() >= limits.WINDOW // limits.BATCH
        durable.let_go()
        await carrying
        return chunks * limits.CHUNK

    limit = limits.WINDOW + (limits.QUEUE if sender_waits else limits.BACKLOG)
    assert abs(asyncio.run(main()) - limit) <= 2 * limits.BATCH


@pytest.mark.parametrize("contents", [{"part": bytes(limits.BATCH)}, {"frames": [Frame()] * 4000}], ids=["big", "many"])
def test_a_peer_that_sends_past_the_window_is_dropped(contents):
    async def main():
        with pytest.raises(Garbled, match="without waiting for an acknowledgement"):
            await durable.carry(Stream().bring(*(Batch(number=n, **contents) for n in range(1, 40)), END), 0)

    durable = DurableStream("a")
    asyncio.run(main())
    assert durable.held <= limits.UNREAD + 2 * limits.BATCH
