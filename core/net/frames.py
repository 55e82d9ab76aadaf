"""Frames over one gRPC stream or one durable stream, in both directions."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from types import TracebackType
from typing import Any, Protocol, Self

from google.protobuf.message import DecodeError

from fedanon.core.net import limits
from fedanon.protos.relay_pb2 import Batch, Frame


class Stream(Protocol):
    """Either end of a bidirectional call."""

    async def read(self) -> Any: ...

    async def write(self, message: Batch, /) -> None: ...


class Garbled(Exception):
    """The peer broke the rules of the stream, which cannot go on."""


async def read_batch(stream: Stream) -> Batch | None:
    """The next message, or None at the stream's end."""
    try:
        batch = await stream.read()
    except DecodeError:
        batch = None  # which is how the client's side of gRPC says the same
    if batch is None:
        raise Garbled("a message that cannot be read")
    return batch if isinstance(batch, Batch) else None


class FrameStream:
    """All that is queued when the stream is free leaves as one message, since messages cost more than bytes."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._queue: deque[tuple[Frame, int]] = deque()
        self._queued = 0
        self._work, self._moved = asyncio.Event(), asyncio.Event()
        self.closed = False

    async def __aenter__(self) -> Self:
        self._writer = asyncio.create_task(self._write())
        return self

    async def __aexit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()
        await self.wait_closed()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._writer])

    def close(self) -> None:
        self.closed = True
        self._queue.clear()
        self._writer.cancel()
        self._moved.set()

    def send(self, frame: Frame) -> None:
        """Queue a frame, which must not change afterwards. On a closed stream it is lost, and the reader notices."""
        if self.closed:
            return
        size = frame.ByteSize() + limits.OVERHEAD
        self._queue.append((frame, size))
        self._queued += size
        self._work.set()
        if self._queued > limits.BACKLOG:
            self.close()

    @property
    def full(self) -> bool:
        return self._queued > limits.QUEUE

    async def drain(self, down_to: int = limits.QUEUE) -> None:
        while self._queued > down_to and not self.closed:
            self._moved.clear()
            await self._moved.wait()

    async def frames(self) -> AsyncGenerator[Frame, None]:
        parts = bytearray()
        while (batch := await read_batch(self._stream)) is not None and not self.closed:
            for frame in batch.frames:
                yield frame
            parts += batch.part
            if len(parts) > limits.FRAME:
                raise Garbled(f"a frame of more than {limits.FRAME // limits.MIB} MiB")
            if batch.last_part:
                try:
                    frame, parts = Frame.FromString(bytes(parts)), bytearray()
                except DecodeError:
                    raise Garbled("a frame that cannot be read") from None
                yield frame

    async def _write(self) -> None:
        try:
            while True:
                await self._work.wait()
                self._work.clear()
                while self._queue:
                    written = await self._write_batch()
                    self._queued -= written
                    self._moved.set()
        except Exception:  # gRPC has many ways to say that a stream is gone, and the reader reports the cause
            self.close()

    async def _write_batch(self) -> int:
        frame, total = self._queue.popleft()
        if total > limits.BATCH:
            data = frame.SerializeToString()
            for start in range(0, len(data), limits.BATCH):
                end = start + limits.BATCH
                await self._stream.write(Batch(part=data[start:end], last_part=end >= len(data)))
            return total
        frames = [frame]
        while self._queue and total + self._queue[0][1] <= limits.BATCH:
            frame, size = self._queue.popleft()
            frames.append(frame)
            total += size
        await self._stream.write(Batch(frames=frames))
        return total
