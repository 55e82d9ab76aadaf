"""What members ask of the coordinator: to launch, watch, fetch or cancel a release, and who is connected."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from fedanon.coordinator.relay import Relay
from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.net import limits
from fedanon.core.net.frames import FrameStream, Garbled
from fedanon.core.net.outcome import outcome_of
from fedanon.protos.relay_pb2 import FilePart, Frame, Overview, State


async def answer(relay: Relay, asker: str, question: Frame, framed: FrameStream) -> None:
    kind, run = question.WhichOneof("kind"), question.run
    if kind == "offer":
        relay.submit(asker, run, question.offer)
    elif kind == "proposal":
        relay.proposal.replace(question.proposal, relay.nodes)
    elif kind == "survey":
        framed.send(Frame(overview=_overview(relay, asker).SerializeToString()))
    elif kind == "watch":
        await _watch(relay, asker, _state(relay, asker, run), framed)
    elif kind == "fetch":
        await _fetch(relay, asker, _state(relay, asker, run), framed, question.skip)
    elif kind == "cancel":
        if _state(relay, asker, run).HasField("outcome"):
            raise InputError(f"Request {run.hex()} is already over. `fedanon fetch` says how it ended.")
        relay.withdraw(relay.request_queue.pending[run], outcome_of(RefusedError(f"{asker} cancelled the release.")))
    else:
        raise Garbled("a frame that is no question")


def _overview(relay: Relay, asker: str) -> Overview:
    """Why a release was refused is told only to those who took part in it."""
    own = (state for state in relay.request_queue.ended() if _involved(relay, asker, state))
    return Overview(
        connected=sorted(relay.nodes),
        pending=[_shown(relay, asker, entry.state) for entry in relay.request_queue.pending.values()],
        recent=[_shown(relay, asker, state) for state in islice(own, limits.RECENT)],
        members=relay.presences,
        time=int(time.time()),
        # Like the reason for a refusal, an officer's answer is not for everyone.
        proposal={site: text for site, text in relay.proposal.answers.items() if asker in (site, relay.member.name)},
    )


def _state(relay: Relay, asker: str, run: bytes) -> State:
    state = relay.request_queue.state(run)
    if state is None:
        raise InputError("The coordinator knows no request with this id. Copy it from `fedanon run` or `status`.")
    if state.launcher and not _involved(relay, asker, state):
        raise RefusedError(f"{asker} neither launched this release nor takes part in it. Ask {state.launcher}.")
    return state


def _involved(relay: Relay, asker: str, state: State) -> bool:
    return asker in (state.launcher, relay.member.name, *state.sites, *state.trustees)


def _shown(relay: Relay, asker: str, state: State) -> State:
    """With linking, traffic shows the sites' padded sizes. Progress tells of a tree that may never be published."""
    shown = State()
    shown.CopyFrom(state)
    if asker != relay.member.name:
        shown.ClearField("bytes_sent")
    if state.running and not _involved(relay, asker, state):
        shown.text = "running"
    return shown


async def _watch(relay: Relay, asker: str, state: State, framed: FrameStream) -> None:
    """The state is told again while it stays the same, so that a launcher can tell waiting from a hang."""
    while (entry := relay.request_queue.pending.get(state.id)) and not framed.closed:
        changed = entry.changed
        framed.send(Frame(state=_shown(relay, asker, state).SerializeToString()))
        await framed.drain(0)
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), limits.TICK)
    framed.send(Frame(state=_shown(relay, asker, state).SerializeToString()))


async def _fetch(relay: Relay, asker: str, state: State, framed: FrameStream, skip: int) -> None:
    if not state.HasField("outcome") or state.outcome.code:
        raise InputError(f"Request {state.id.hex()} has no files. `fedanon status` shows what is pending.")
    try:
        for number, frame in enumerate(_files(relay, asker, state)):
            if framed.closed:
                return
            if number >= skip:
                framed.send(frame)
                await framed.drain()
    except OSError:
        raise MemberError("The coordinator no longer has these files. Ask a site for its copy.") from None


def _files(relay: Relay, asker: str, state: State) -> Iterator[Frame]:
    """The same frames each time, so that a launcher whose link broke can ask for the rest."""
    yield Frame(state=_shown(relay, asker, state).SerializeToString())
    for path in sorted((relay.member.home.releases / state.folder).iterdir()):
        with path.open("rb") as file:
            yield Frame(file=FilePart(name=path.name))
            while data := file.read(limits.CHUNK):
                yield Frame(file=FilePart(name=path.name, data=data))
