"""All that a protocol knows of the world: who it is, its links, named steps and shared randomness."""

import copy
import json
from abc import abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import DTypeLike, NDArray

from fedanon.core.errors import CheckFailed, MemberError
from fedanon.core.protocol.checkpoint import Checkpoint
from fedanon.crypto.prg import Prg, derive
from fedanon.protos.message_pb2 import Message

OPENED = "opened.jsonl"

Values = TypeVar("Values", bound=NDArray[Any] | Sequence[int])


@dataclass(frozen=True)
class Seating:
    """Who takes part in a run.

    Three trustees are three sites, or two and the coordinator. Four may also include members without data.
    Sites are sorted by name, but for the steps of a view that names its order of supply.
    """

    sites: tuple[str, ...]
    trustees: tuple[str, ...]
    coordinator: str

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.sites, *self.trustees, self.coordinator)))

    @property
    def unseated(self) -> tuple[str, ...]:
        return tuple(member for member in self.members if member not in self.trustees)


class Transport(Protocol):
    """Private, authenticated, ordered links. `send` never waits for the peer to call `receive`."""

    async def send(self, to: str, payload: bytes) -> None: ...

    async def receive(self, sender: str) -> bytes: ...


class Keys(Protocol):
    """One member's keys."""

    def session(self, peer: str) -> bytes:
        """A key that only this member and the peer hold, new in each run."""

    def lasting(self, peer: str) -> bytes:
        """A key that only this member and the peer hold, the same until one of them rotates its identity."""

    def sign(self, data: bytes) -> bytes: ...

    def signed_by(self, member: str, data: bytes, signature: bytes) -> bool: ...


class MessageRules(Protocol):
    """The part of a `SecurityModel` that a context needs by itself."""

    @abstractmethod
    async def confirm(self, ctx: "Context", said: Mapping[str, bytes], among: Sequence[str]) -> None:
        """Awaited by everyone in a group, once these speakers have told all of it these words."""

    @abstractmethod
    def unexpected(self, ctx: "Context", sender: str, what: str) -> MemberError:
        """The error for a message that the protocol does not allow."""


@dataclass(frozen=True)
class Opening:
    """Values that were made public at a step: an integer or boolean array, or Python integers of any size."""

    step: str
    values: NDArray[Any] | Sequence[int]

    def record(self) -> bytes:
        """As a checkpoint keeps it. Members that opened the same values get the same bytes."""
        if isinstance(array := self.values, np.ndarray):
            message = Message(step=self.step, dtype=array.dtype.str, shape=array.shape, data=array.tobytes())
        else:
            message = Message(step=self.step, data=json.dumps([int(value) for value in self.values]).encode())
        return message.SerializeToString(deterministic=True)

    @classmethod
    def from_record(cls, record: bytes) -> Self:
        message = Message.FromString(record)
        if not message.dtype:
            return cls(message.step, json.loads(message.data))
        return cls(message.step, np.frombuffer(message.data, message.dtype).reshape(tuple(message.shape)).copy())


@dataclass(frozen=True, repr=False)
class SeatKeys:
    """As `Keys` gives them for two members, but held by three of four seats."""

    session: bytes
    lasting: bytes


@dataclass
class Run:
    """One member's side of one run."""

    id: bytes
    me: str
    seating: Seating
    model: MessageRules
    transport: Transport
    keys: Keys
    progress: Callable[[str], None] = lambda text: None
    openings: list[Opening] = field(default_factory=list)
    rounds: int = 0
    bytes_sent: int = 0
    checkpoint: Checkpoint | None = None  # a run in memory has none
    logged: deque[Opening] = field(default_factory=deque)  # by earlier attempts, and not replayed yet
    seat_keys: dict[int, SeatKeys] = field(default_factory=dict, repr=False)  # of four seats: by the seat without it


class Context:
    """A run at one named step. A member runs one coroutine, so messages between two members arrive in order."""

    def __init__(self, run: Run, path: str = "") -> None:
        self.run, self.path = run, path
        self._order: tuple[str, ...] | None = None
        self._has_own_log = False
        self._steps: set[str] = set()
        self._streams: dict[str | int, Prg] = {}

    @property
    def me(self) -> str:
        return self.run.me

    @property
    def seating(self) -> Seating:
        return replace(self.run.seating, sites=self._order) if self._order else self.run.seating

    @property
    def trustees(self) -> tuple[str, ...]:
        return self.run.seating.trustees

    @property
    def key_holders(self) -> tuple[str, ...]:
        """The three trustees who share the Paillier key."""
        return self.trustees[:3]

    def step(self, name: str) -> Self:
        """A sub-step. Each name can be taken once, so that no randomness is used twice."""
        if name in self._steps or "/" in name:
            raise RuntimeError(f"step {name!r} under {self.path!r} is taken twice or misnamed")
        self._steps.add(name)
        step = type(self)(self.run, f"{self.path}/{name}" if self.path else name)
        step._order, step._has_own_log = self._order, self._has_own_log
        return step

    def with_sites(self, order: tuple[str, ...]) -> Self:
        """This same step, with the sites in another order here and in its sub-steps. The trustees stay."""
        reordered = copy.copy(self)
        reordered._order = order
        return reordered

    def with_own_log(self) -> Self:
        """This same step, for the one caller that logs what it opens by itself: a view, whose log names questions."""
        own = copy.copy(self)
        own._has_own_log = True
        return own

    def shared(self, peer: str) -> Prg:
        """This step's stream of randomness that only this member and the peer hold. Both must read it alike."""
        if peer not in self._streams:
            self._streams[peer] = Prg(derive(self.run.keys.session(peer), f"randomness {self.path}"))
        return self._streams[peer]

    def hidden_from(self, seat: int) -> Prg:
        """This step's stream of randomness that three of four seats hold. All three must read it alike."""
        if seat not in self._streams:
            self._streams[seat] = Prg(derive(self.run.seat_keys[seat].session, f"randomness {self.path}"))
        return self._streams[seat]

    def failed_check(self, what: str, members: Iterable[str]) -> CheckFailed:
        """The error that stops a run of four seats. One of the members is at fault."""
        return CheckFailed(f"At step {self.path!r}, {what}.", members)

    def progress(self, text: str) -> None:
        """Show public progress. It may leave the site."""
        self.run.progress(text)

    @property
    def is_logged(self) -> bool:
        """Whether `open` will answer this step from the log. Then skip, at every member, what only leads up to it."""
        return any(opening.step == self.path for opening in self.run.logged)

    async def open(self, reveal: Awaitable[Values]) -> Values:
        """Make values public and log them, as one act. Every member logs the same, and `verify` recomputes the log.

        If an earlier attempt logged them, `reveal` never runs. So it must leave nothing behind that later steps need.
        """
        if self._has_own_log:
            return await reveal
        if self.run.logged:
            if isinstance(reveal, Coroutine):
                reveal.close()
            opening = self.run.logged.popleft()
            if opening.step != self.path:
                raise MemberError(
                    f"The log of the stopped run does not fit step {self.path!r}. "
                    "Finish it with the version of fedanon that began it."
                )
        else:
            opening = Opening(self.path, await reveal)
            if self.run.checkpoint:
                self.run.checkpoint.append(opening.record())
        self.run.openings.append(opening)
        return cast(Values, opening.values)

    async def send(self, to: str, array: NDArray[Any]) -> None:
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "uib":
            raise TypeError("only integer arrays travel; a secret must be opened or masked first")
        await self._send(to, Message(dtype=array.dtype.str, shape=array.shape, data=array.tobytes()))

    async def receive(self, sender: str, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
        """The sender's next message, which must be an array of this type and shape. It is read-only."""
        message, kind = await self._receive(sender), np.dtype(dtype)
        if message.dtype == kind.str and tuple(message.shape) == shape:
            try:
                return np.frombuffer(message.data, kind).reshape(shape)
            except ValueError:
                pass
        raise self.run.model.unexpected(self, sender, "an array of the wrong type or shape")

    async def send_bytes(self, to: str, data: bytes) -> None:
        await self._send(to, Message(data=data))

    async def receive_bytes(self, sender: str, limit: int) -> bytes:
        message = await self._receive(sender)
        if message.dtype or len(data := message.data) > limit:
            raise self.run.model.unexpected(self, sender, "a message of the wrong type or size")
        return data

    async def exchange(self, data: bytes, among: Sequence[str], limit: int) -> dict[str, bytes]:
        """Everyone in the group tells everyone else. Returns what each said, this member included."""
        said = await self.tell_all(data, among, limit)
        if limit and len(among) > 2:
            await self.confirm({member: said[member] for member in sorted(among)}, among)
        return said

    async def confirm(self, said: Mapping[str, bytes], among: Sequence[str]) -> None:
        """Whatever one member tells several passes through here, so that the model can have the hearers compare."""
        await self.run.model.confirm(self, said, among)

    async def tell_all(self, data: bytes, among: Sequence[str], limit: int) -> dict[str, bytes]:
        """As `exchange`, but a speaker may have told each hearer something else."""
        for member in among:
            if member != self.me:
                await self.send_bytes(member, data)
        return {member: data if member == self.me else await self.receive_bytes(member, limit) for member in among}

    async def _send(self, to: str, message: Message) -> None:
        message.step, message.round = self.path, self.run.rounds + 1
        payload = message.SerializeToString()
        self.run.bytes_sent += len(payload)
        await self.run.transport.send(to, payload)

    async def _receive(self, sender: str) -> Message:
        payload = await self.run.transport.receive(sender)
        try:
            message = Message.FromString(payload)
        except DecodeError:
            raise self.run.model.unexpected(self, sender, "a message that cannot be read") from None
        if message.step != self.path:
            raise self.run.model.unexpected(self, sender, "a message for another step")
        self.run.rounds = max(self.run.rounds, message.round)
        return message
