"""Asking the coordinator for a release, following it, and fetching its files."""

import asyncio
import io
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from fedanon.core.errors import FedanonError, MemberError
from fedanon.core.members.home import Member
from fedanon.core.members.roster import Roster, same_fingerprint
from fedanon.core.net import limits
from fedanon.core.net.dial import Route, explain, greeting, open_channel, turned_away
from fedanon.core.net.frames import FrameStream, Garbled
from fedanon.core.net.outcome import error_of
from fedanon.core.net.request import id_for, is_receipt, make_offer
from fedanon.core.release import manifest
from fedanon.core.spec.release import Release
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Frame, Overview, Signal, SignedProposal, State
from fedanon.protos.relay_pb2_grpc import RelayStub

if TYPE_CHECKING:
    from fedanon.core.release.count import Counted
    from fedanon.core.spec.dictionary import Dictionary

# How long a launcher that follows a release waits for a coordinator to come back.
RETURN_SECONDS = 60
# One that has never been heard from is probably down, but a reset may have hit the very first call.
FIRST_RETRIES = 2

Status = TypeVar("Status", State, Overview)


class Unreachable(MemberError):
    """The coordinator may yet come back."""


class _Broken(Unreachable):
    """The coordinator had answered, and then the link broke."""


class Launcher:
    """`timeout` is how long the coordinator may take to say anything."""

    def __init__(self, member: Member, route: Route, timeout: float = limits.TIMEOUT) -> None:
        self.member, self._route, self._timeout = member, route, timeout
        self._asked: set[bytes] = set()
        self._submitted: set[bytes] = set()

    async def submit(self, release: Release, sites: Sequence[str], dataset: str) -> bytes:
        """The id of a new request, which the coordinator keeps from now on."""
        run, offer = make_offer(self.member, release, sites, dataset)
        await self._ask(Frame(run=run, offer=offer))
        self._asked.add(run)
        self._submitted.add(run)
        return run

    async def propose(self, signed: SignedProposal) -> None:
        await self._ask(Frame(proposal=signed))

    async def count(
        self,
        dictionary: "Dictionary",
        where: Sequence[str],
        by: str | None = None,
        *,
        epsilon: float | None = None,
        sites: Sequence[str] | None = None,
        sites_per_person: int | None = None,
        dataset: str = "patients",
        wait: float | None = None,
        progress: Callable[[str], None] = lambda text: None,
    ) -> "Counted":
        """How many persons meet conditions such as `age>=80`, under differential privacy."""
        from fedanon.core.release.count import USUAL_EPSILON, count_release, counted_in

        sites = sites or self.member.roster.sites
        limit = len(sites) if sites_per_person is None else sites_per_person
        release = count_release(dictionary, where, by, USUAL_EPSILON if epsilon is None else epsilon, limit)
        run = await self.submit(release, sites, dataset)
        await self.follow(run, progress, wait)
        return counted_in(await self.fetch(run), run)

    async def cancel(self, run: bytes) -> None:
        await self._ask(Frame(run=run, cancel=Signal()))

    async def overview(self) -> Overview:
        frames = await self._ask(Frame(survey=Signal()))
        return _parsed(Overview, frames[0].overview if frames else b"")

    async def state(self, run: bytes) -> State:
        """Where a request stands now."""
        async with aclosing(self._states(run)) as states:
            return await anext(states)

    async def follow(self, run: bytes, progress: Callable[[str], None], wait: float | None = None) -> State:
        """Wait until the release is done, or raise what stopped it. `wait` limits each wait to start or resume."""
        state, told = State(text="waiting for the coordinator"), ""
        try:
            async with aclosing(self._states(run)) as states, asyncio.timeout(wait) as patience:
                async for state in states:
                    if state.running:
                        patience.reschedule(None)
                    elif wait is not None and patience.when() is None:
                        patience.reschedule(asyncio.get_running_loop().time() + wait)
                    if state.text and state.text != told:
                        progress(printable((told := state.text)[: limits.TEXT]))
        except TimeoutError:
            raise MemberError(
                f"After {wait:g} s the release is still {printable(state.text[: limits.TEXT])}. It stays pending: "
                f"use `fedanon fetch` or `fedanon cancel` with the id {run.hex()}."
            ) from None
        if state.outcome.code:
            raise error_of(state.outcome)
        return state

    async def fetch(self, run: bytes, fingerprint: str | None = None) -> dict[str, bytes]:
        """The files of a finished release, once they are shown to be what the sites signed for this request.

        `fingerprint` vouches for an earlier roster of which this member has no copy.
        """
        parts = defaultdict[str, io.BytesIO](io.BytesIO)
        async with aclosing(self._whole_answer(Frame(run=run, fetch=Signal()))) as frames:
            receipts = _parsed(State, (await anext(frames, Frame())).state).receipts
            async for frame in frames:
                parts[frame.file.name].write(frame.file.data)
        files = {name: file.getvalue() for name, file in parts.items()}
        try:
            signed = manifest.read_manifest(files.get(manifest.NAME, b""))
            signed.check_files(files)
        except FedanonError as error:
            raise MemberError(f"The coordinator sent files that do not hold together: {error}") from None
        if id_for(run, signed.release, signed.sites) != run:
            raise MemberError("The coordinator sent the files of another release. Ask a site for its copy.")
        if not self._trusts(signed.roster, run, fingerprint):
            raise MemberError(
                "These files were signed under another roster than this member has accepted. If the roster has changed "
                "since, give `fedanon fetch` the --fingerprint of that time."
            )
        for site in signed.sites:
            if not is_receipt(signed.roster.cards[site], run, files[manifest.NAME], receipts.get(site, b"")):
                raise MemberError(f"The coordinator sent files that {site} did not make for this request. Ask {site}.")
        return {name: files[name] for name in (*signed.hashes, manifest.NAME)}

    def _trusts(self, roster: Roster, run: bytes, fingerprint: str | None) -> bool:
        if roster.digest == self.member.roster.digest:
            return True
        if run in self._submitted:  # a request that was just made cannot have been answered with retired keys
            return False
        if fingerprint is not None:
            return same_fingerprint(fingerprint, roster.fingerprint)
        return any(roster.digest == known.digest for known in self.member.home.rosters())

    async def _states(self, run: bytes) -> AsyncGenerator[State, None]:
        """Every change up to the outcome, through a restart of the coordinator."""
        tries = RETURN_SECONDS if run in self._asked else FIRST_RETRIES
        while True:
            try:
                async with aclosing(self._answers(Frame(run=run, watch=Signal()))) as frames:
                    async for frame in frames:
                        self._asked.add(run)
                        yield (state := _parsed(State, frame.state))
                        if state.HasField("outcome"):
                            return
                        tries = RETURN_SECONDS
                raise Unreachable(f"The coordinator at {self._route.address} hung up. Check that it runs.")
            except Unreachable as error:
                if (tries := tries - 1) < 0:
                    raise MemberError(f"{error} Then use `fedanon fetch` with the id {run.hex()}.") from None
            await asyncio.sleep(1 if run in self._asked else 0.1)

    async def _ask(self, question: Frame) -> list[Frame]:
        return [frame async for frame in self._whole_answer(question)]

    async def _whole_answer(self, question: Frame) -> AsyncGenerator[Frame, None]:
        """A coordinator that has been heard from is asked for the rest when the link breaks."""
        is_known, failures, heard, size = question.run in self._asked, 0, 0, 0
        while True:
            question.skip = heard
            try:
                async with aclosing(self._answers(question)) as frames:
                    async for frame in frames:
                        failures, heard = 0, heard + 1
                        if (size := size + frame.ByteSize() + limits.OVERHEAD) > limits.FILES:
                            raise MemberError(
                                f"The coordinator sent over {limits.FILES // limits.MIB} MiB. Ask a site instead."
                            )
                        yield frame
                return
            except Unreachable as error:
                is_known, failures = is_known or isinstance(error, _Broken), failures + 1
                if failures > (RETURN_SECONDS if is_known else FIRST_RETRIES):
                    raise
            await asyncio.sleep(1 if failures > FIRST_RETRIES else 0.1)

    async def _answers(self, question: Frame) -> AsyncGenerator[Frame, None]:
        failure = Unreachable
        try:
            async with open_channel(self.member, self._route) as channel:
                call: Any = RelayStub(channel).Ask(metadata=greeting(self.member))
                async with FrameStream(call) as framed, aclosing(framed.frames()) as frames:
                    while (frame := await _next(frames, self._timeout)) is not None:
                        if frame.HasField("welcome"):
                            failure = _Broken
                            framed.send(question)
                        elif frame.HasField("error"):
                            raise error_of(frame.error)
                        else:
                            yield frame
        except grpc.aio.AioRpcError as error:
            raise (MemberError if turned_away(error) else failure)(explain(error, self._route)) from None
        except Garbled as fault:
            raise MemberError(f"The coordinator sent {fault}. Tell its operator.") from None


def _parsed(kind: type[Status], data: bytes) -> Status:
    with suppress(DecodeError):
        if len(data) <= limits.STATUS:
            return kind.FromString(data)
    raise MemberError("The coordinator sent an answer that cannot be read. Tell its operator.")


async def _next(frames: AsyncGenerator[Frame, None], timeout: float) -> Frame | None:
    try:
        async with asyncio.timeout(timeout):
            return await anext(frames, None)
    except TimeoutError:
        raise MemberError(f"The coordinator was silent for {timeout:g} s. Tell its operator.") from None
