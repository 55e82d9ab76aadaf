"""The requests that wait or run, and how earlier ones ended. Both outlive a launcher and a restart."""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from fedanon.core.errors import FedanonError, InputError, MemberError, RefusedError
from fedanon.core.members.home import Member
from fedanon.core.net import limits
from fedanon.core.net.outcome import outcome_of
from fedanon.core.net.request import ID_BYTES, Job, read_offer
from fedanon.core.storage.files import save_file
from fedanon.protos.relay_pb2 import Offer, Outcome, State

log = logging.getLogger("fedanon")

# Of the folder of requests, which has it in its name.
FORMAT = 1

UNWRITABLE = "The coordinator cannot write its state. Tell its operator."


@dataclass
class Entry:
    job: Job
    offer: Offer
    state: State
    offered: set[str] = field(default_factory=set)
    approved: set[str] = field(default_factory=set)
    interruption: str = ""  # why its last attempt stopped
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def tell(self, text: str) -> None:
        """Wake those who watch. Each change has an event of its own, so a slow watcher just skips ahead."""
        is_paused = self.interruption and text and not self.state.running
        self.state.text = f"{text} ({self.interruption})" if is_paused else text
        self.changed.set()
        self.changed = asyncio.Event()


class RequestQueue:
    """A pending request is the file ID.offer, and one that is over is ID.state. Memory holds only the pending."""

    def __init__(self, member: Member) -> None:
        self._roster = member.roster
        self._folder = member.home.state / f"requests-{FORMAT}"
        self.pending: dict[bytes, Entry] = {}
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._resume()
        except OSError as error:
            raise InputError(f"{self._folder} cannot be used: {error.strerror}. Check who owns it.") from None

    def add(self, launcher: str, run: bytes, offer: Offer) -> Entry:
        """Store a new request, once it has passed the checks and if there is room."""
        if len(self.pending) >= limits.PENDING:
            raise RefusedError(
                f"{limits.PENDING} releases are already pending, which is the limit. "
                "See them with `fedanon status`, and withdraw one with `fedanon cancel`."
            )
        try:
            entry = self._entry(run, offer)
        except (InputError, MemberError) as error:
            raise type(error)(f"The coordinator cannot take the request. {error}") from None
        if entry.job.request.launcher != launcher or self.state(run) is not None:
            raise MemberError("This request is another member's, or has been made before. Launch a new one.")
        try:
            save_file(self._folder / f"{run.hex()}.offer", offer.SerializeToString())
        except InputError as error:
            log.error("%s", error)
            raise MemberError(UNWRITABLE) from None
        self.pending[run] = entry
        return entry

    def state(self, run: bytes) -> State | None:
        if run in self.pending:
            return self.pending[run].state
        try:
            return State.FromString((self._folder / f"{run[: ID_BYTES + 1].hex()}.state").read_bytes())
        except (OSError, DecodeError):
            return None

    def ended(self) -> Iterator[State]:
        """The requests that are over, newest first."""
        paths = self._folder.glob("[0-9a-f]" * 2 * ID_BYTES + ".state")
        for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            if (run := bytes.fromhex(path.stem)) not in self.pending and (state := self.state(run)):
                yield state

    def pause(self, entry: Entry, reason: str) -> None:
        """Let an interrupted request wait again. Every site is asked anew, and answers from its own books."""
        entry.state.running, entry.interruption = False, reason.rstrip(".")
        entry.state.ClearField("receipts")
        entry.offered.clear()
        entry.approved.clear()
        log.warning("request %s is interrupted: %s", entry.job.id.hex(), reason)

    def settle(self, entry: Entry, outcome: Outcome) -> None:
        """End a pending request and wake its watchers. Only a failed check replaces its first outcome."""
        if self.pending.pop(entry.job.id, None) is None and not outcome.failed_checks:
            return
        entry.state.running, entry.state.ended = False, int(time.time())
        entry.state.outcome.CopyFrom(outcome)
        entry.state.outcome.SetInParent()
        entry.tell("")
        log.info("request %s ended: %s", entry.job.id.hex(), outcome.reason or "done")
        try:
            self._store(entry.state)
        except (FedanonError, OSError) as error:
            log.error("%s", error)

    def _store(self, state: State) -> None:
        save_file(self._folder / f"{state.id.hex()}.state", state.SerializeToString())
        (self._folder / f"{state.id.hex()}.offer").unlink(missing_ok=True)

    def _entry(self, run: bytes, offer: Offer) -> Entry:
        job = read_offer(self._roster, run, offer)
        state = State(id=run, name=job.release.name, launcher=job.request.launcher, sites=job.seating.sites)
        state.trustees.extend(job.seating.trustees)
        return Entry(job, offer, state)

    def _resume(self) -> None:
        for path in sorted(self._folder.glob("[0-9a-f]" * 2 * ID_BYTES + ".offer"), key=lambda p: p.stat().st_mtime):
            run = bytes.fromhex(path.stem)
            if self.state(run) is not None:
                path.unlink()
                continue
            try:
                self.pending[run] = self._entry(run, Offer.FromString(path.read_bytes()))
            except (FedanonError, DecodeError):
                lapsed = MemberError("The request lapsed: the roster changed, or it is too old. Run it again.")
                self._store(State(id=run, name="a release", outcome=outcome_of(lapsed), ended=int(time.time())))
