"""A node's durable stream to the coordinator: numbered batches that outlive the gRPC streams that carry them.

Each end keeps a batch until the other has read it, and after a break sends the rest again on a new stream. What is
sent again is the very bytes that were kept, so no chunk is sealed twice. The numbers guard against accidents. Against
the coordinator itself there is the seal, whose nonce is a count that the two members keep.
"""

import asyncio
from collections import deque
from contextlib import suppress

from fedanon.core.net import limits
from fedanon.core.net.frames import Garbled, Stream, read_batch
from fedanon.protos.relay_pb2 import Batch

# The metadata in which a node names the durable stream that it had, and says how many of its batches it has read.
NAME_KEY, TAKEN_KEY = "fedanon-line", "fedanon-taken"


class DurableStream:
    """One end. It is a `Stream` that never breaks, and is only slow while no real one carries it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._kept: deque[tuple[Batch, int]] = deque()  # written, not acknowledged, each with its size
        self._arrived: deque[tuple[Batch, int]] = deque()  # not read yet, and so not acknowledged
        self._kept_bytes = self._arrived_bytes = self._unreported_bytes = 0
        self._acknowledged = self._sent = self._taken = 0  # numbers of batches
        self._room, self._news, self._work = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def is_carried(self) -> bool:
        return bool(self._tasks)

    @property
    def held(self) -> int:
        """The bytes in this end's two buffers."""
        return self._kept_bytes + self._arrived_bytes

    async def write(self, batch: Batch, /) -> None:
        """Waits while a whole window is unacknowledged."""
        while self._kept_bytes > limits.WINDOW:
            self._room.clear()
            await self._room.wait()
        batch.number = self._acknowledged + len(self._kept) + 1
        self._kept.append((batch, size := _size(batch)))
        self._kept_bytes += size
        self._work.set()

    async def read(self) -> Batch:
        while not self._arrived:
            self._news.clear()
            await self._news.wait()
        batch, size = self._arrived.popleft()
        self._arrived_bytes -= size
        self._taken += 1
        self._unreported_bytes += size
        if self._owes_acknowledgement:
            self._work.set()
        return batch

    def let_go(self) -> int:
        """Give up the stream, and what it brought that is unread. Returns how many batches have been read."""
        for task in self._tasks:
            task.cancel()
        self._tasks = []
        self._arrived.clear()
        self._arrived_bytes = 0
        return self._taken

    async def carry(self, stream: Stream, taken_by_peer: int) -> None:
        """Use this gRPC stream until it ends, or another replaces it. After `Garbled` this end is of no more use."""
        self.let_go()
        self._forget(taken_by_peer)
        self._sent = taken_by_peer
        tasks = self._tasks = [asyncio.create_task(self._receive(stream)), asyncio.create_task(self._send(stream))]
        try:
            await asyncio.wait(tasks[:1])
        finally:
            for task in tasks:
                task.cancel()
            if self._tasks is tasks:
                self._tasks = []
        if not tasks[0].cancelled():
            tasks[0].result()

    @property
    def _owes_acknowledgement(self) -> bool:
        """Most acknowledgements ride on a batch that leaves anyway."""
        return self._unreported_bytes > limits.WINDOW // 4

    async def _send(self, stream: Stream) -> None:
        with suppress(Exception):  # gRPC has many ways to say that a stream is gone, and the reader reports the cause
            await stream.write(Batch(durable_stream=self.name, acknowledged=self._taken))
            while True:
                if (index := self._sent - self._acknowledged) < len(self._kept):
                    batch = self._kept[index][0]
                    self._sent += 1
                elif self._owes_acknowledgement:
                    batch = Batch()
                else:
                    self._work.clear()
                    await self._work.wait()
                    continue
                batch.acknowledged, self._unreported_bytes = self._taken, 0
                await stream.write(batch)

    async def _receive(self, stream: Stream) -> None:
        """Never waits for the reader. Two ends that were both held up would miss each other's acknowledgements."""
        while (batch := await read_batch(stream)) is not None:
            self._forget(batch.acknowledged)
            if not batch.number:
                continue
            if batch.number != self._taken + len(self._arrived) + 1:
                raise Garbled("a frame that is replayed or out of order")
            self._arrived.append((batch, size := _size(batch)))
            self._arrived_bytes += size
            if self._arrived_bytes > limits.UNREAD:
                raise Garbled(f"more than {limits.UNREAD // limits.MIB} MiB without waiting for an acknowledgement")
            self._news.set()

    def _forget(self, acknowledged: int) -> None:
        if not self._acknowledged <= acknowledged <= self._sent:
            raise Garbled("an acknowledgement that is replayed, or of what was never sent")
        while self._acknowledged < acknowledged:
            self._kept_bytes -= self._kept.popleft()[1]
            self._acknowledged += 1
        self._room.set()


def patience(timeout: float) -> float:
    """How long an uncarried stream is kept. It is given up before the silence can count as a member's fault."""
    return min(limits.HEAL, timeout / 2)


def _size(batch: Batch) -> int:
    return batch.ByteSize() + limits.OVERHEAD * (1 + len(batch.frames))
