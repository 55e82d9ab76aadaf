"""One member's sealed links to the other members of a run. This is the protocols' Transport and Keys."""

import asyncio
import hashlib
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable

from fedanon.core.errors import FedanonError, MemberError
from fedanon.core.members.home import Member
from fedanon.core.net import limits
from fedanon.core.net.outcome import REFUSED, error_of
from fedanon.core.net.request import Job
from fedanon.crypto.channel import BrokenSeal, Channel, Ephemeral
from fedanon.crypto.identity import is_signed
from fedanon.protos.relay_pb2 import Frame, Hello, Signal

PROGRESS_SECONDS = 0.1


class SealedLinks:
    """`emit` takes a frame to the relay, and waits while the way there is full. `deliver` brings one from it."""

    def __init__(self, member: Member, job: Job, emit: Callable[[Frame], Awaitable[None]]) -> None:
        self.member, self.job, self._emit, self._run = member, job, emit, job.id
        self.peers = tuple(name for name in job.seating.members if name != member.name)
        self.messages_sent: Counter[str] = Counter()
        self.bytes_sent: Counter[str] = Counter()
        self._channels: dict[str, Channel] = {}
        self._hellos: dict[str, Hello] = {}
        self._inbox: dict[str, deque[tuple[bytes, bool]]] = {peer: deque() for peer in self.peers}
        self._held = 0
        self.failure: FedanonError | None = None  # what stopped the run from outside
        self._left: dict[str, FedanonError] = {}
        self._awaited: str | None = None
        self._arrival = asyncio.Event()
        self._heard = True
        self._silent_ticks = 0
        self._progress, self._progress_sent = "", 0.0

    def deliver(self, frame: Frame) -> None:
        kind, peer = frame.WhichOneof("kind"), frame.member
        self._heard = True
        if self.failure or kind == "waiting":
            return
        if kind == "stop" and frame.stop.code == REFUSED and peer in self._inbox:
            # Every member reaches a refusal by itself and may have to record it, so it goes on while it can.
            self._left.setdefault(peer, error_of(frame.stop))
        elif kind == "stop":
            self.fail(error_of(frame.stop))
        elif peer in self._inbox and kind in ("chunk", "last_chunk"):
            sealed = getattr(frame, kind)
            self._inbox[peer].append((sealed, kind == "last_chunk"))
            self._held += len(sealed) + limits.OVERHEAD
            if self._held > limits.INBOX:
                self.fail(self._tampered(peer, f"overfills a queue of {limits.INBOX // limits.MIB} MiB"))
        elif peer in self._inbox and kind == "hello" and peer not in self._hellos:
            self._hellos[peer] = frame.hello
        else:
            self.fail(self._tampered(peer if peer in self._inbox else "the relay", "came out of turn"))
        if peer == self._awaited:
            self._arrival.set()

    def fail(self, error: FedanonError) -> None:
        self.failure = self.failure or error
        self._arrival.set()

    async def shake_hands(self) -> None:
        """Agree on fresh keys. The keys depend on every hello, so they match only if all saw the same."""
        mine, binding = Ephemeral(), self.job.binding
        hello = Hello(binding=binding, key=mine.public)
        hello.signature = self.member.identity.sign(f"hello {self.member.name}", _signed_part(hello))
        for peer in self.peers:
            await self._emit(Frame(run=self._run, member=peer, hello=hello))
        hellos = {self.member.name: hello}
        for peer in self.peers:
            while peer not in self._hellos:
                await self._wait_for(peer)
            theirs, card = self._hellos[peer], self.member.roster.cards[peer]
            if not is_signed(card.signing_key, f"hello {peer}", _signed_part(theirs), theirs.signature):
                raise self._tampered(peer, "holds a key that it did not sign")
            if theirs.binding != binding:
                raise self._tampered(peer, "is for another run, release, roster or protocol")
            hellos[peer] = theirs
        members = self.job.seating.members
        transcript = hashlib.sha256(b"".join(_signed_part(hellos[name]) for name in members)).digest()
        for peer in self.peers:
            try:
                self._channels[peer] = mine.channel(hellos[peer].key, transcript)
            except ValueError:
                raise self._tampered(peer, "holds a key that cannot be used") from None

    async def send(self, to: str, payload: bytes) -> None:
        if len(payload) > limits.MESSAGE:
            raise MemberError(
                f"A message from {self.member.name} would exceed {limits.MESSAGE // limits.MIB} MiB. "
                "Use a larger k, fewer columns or smaller hierarchies."
            )
        self._check()
        channel, start = self._channels[to], 0
        self.messages_sent[to] += 1
        self.bytes_sent[to] += len(payload)
        while len(payload) - start > limits.CHUNK:
            sealed = channel.seal(payload[start : start + limits.CHUNK], last=False)
            await self._emit(Frame(run=self._run, member=to, chunk=sealed))
            self._check()
            start += limits.CHUNK
        await self._emit(Frame(run=self._run, member=to, last_chunk=channel.seal(payload[start:], last=True)))

    async def receive(self, sender: str) -> bytes:
        self._check()
        inbox, channel, chunks, last = self._inbox[sender], self._channels[sender], [], False
        while not last:
            while not inbox:
                await self._wait_for(sender)
            sealed, last = inbox.popleft()
            self._held -= len(sealed) + limits.OVERHEAD
            try:
                chunks.append(channel.open(sealed, last))
            except BrokenSeal:
                raise self._tampered(sender, "was changed, replayed, reordered or lost on its way") from None
            if len(chunks) * limits.CHUNK > limits.MESSAGE:
                raise self._tampered(sender, f"exceeds {limits.MESSAGE // limits.MIB} MiB")
        return b"".join(chunks)

    def session(self, peer: str) -> bytes:
        return self._channels[peer].session_key

    def lasting(self, peer: str) -> bytes:
        return self.member.identity.lasting_key(self.member.roster.cards[peer].exchange_key)

    def sign(self, data: bytes) -> bytes:
        return self.member.identity.sign("statement", data)

    def signed_by(self, member: str, data: bytes, signature: bytes) -> bool:
        return is_signed(self.member.roster.cards[member].signing_key, "statement", data, signature)

    def progress(self, text: str) -> None:
        # One voice is enough, and the first trustee takes part in every step.
        if self.member.name == self.job.seating.trustees[0]:
            self._progress = text

    async def keep_watch(self, timeout: float) -> None:
        """Tell the coordinator while this member is idle. Ticks are counted, so its own busy time is never a fault."""
        while True:
            await asyncio.sleep(limits.TICK)
            self._silent_ticks = 0 if self._heard or self._awaited is None else self._silent_ticks + 1
            self._heard = False
            if self._awaited is not None:
                await self._emit(Frame(run=self._run, waiting=Signal()))
            await self._tell_progress()
            if self._silent_ticks * limits.TICK > timeout:
                coordinator = self.job.seating.coordinator
                self.fail(MemberError(f"{coordinator} was silent for {timeout:g} s. Check it, then run again."))

    async def _wait_for(self, peer: str) -> None:
        self._check()
        if peer in self._left:
            raise self._left[peer]
        self._awaited = peer
        self._arrival.clear()
        try:
            await self._tell_progress()
            await self._arrival.wait()
        finally:
            self._awaited = None
        self._check()

    async def _tell_progress(self) -> None:
        if self._progress and (now := time.monotonic()) > self._progress_sent + PROGRESS_SECONDS:
            text, self._progress, self._progress_sent = self._progress, "", now
            await self._emit(Frame(run=self._run, progress=text))

    def _check(self) -> None:
        if self.failure:
            raise self.failure

    def _tampered(self, peer: str, what: str) -> MemberError:
        return MemberError(
            f"A message from {peer} to {self.member.name} {what}, so the run was stopped. "
            "Run it again, and if this repeats, distrust the coordinator."
        )


def _signed_part(hello: Hello) -> bytes:
    return b"".join(hashlib.sha256(part).digest() for part in (hello.binding, hello.key))
