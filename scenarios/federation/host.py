"""The process that starts a simulated federation's members, and then launches the release as `fedanon run` would."""

import asyncio
import gc
import json
import multiprocessing
import os
import select
import shutil
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import IO, Any, NoReturn

from fedanon.core.errors import FedanonError, InputError, MemberError, RefusedError, describe
from fedanon.core.members.home import Home
from fedanon.core.net.dial import Route
from fedanon.core.net.launcher import Launcher
from fedanon.core.release.folder import write_folder
from fedanon.core.release.load import parse_release
from fedanon.core.spec.release import Release
from fedanon.party.books.runs import RunStore
from fedanon.party.outputs.sides import at_site
from fedanon.scenarios.federation import member
from fedanon.scenarios.federation.member import TIMEOUT, Tell, peak_memory, teller
from fedanon.scenarios.federation.state import COORDINATOR, DATASET, check_order, home_of, make_folder, set_up

# A fork shares the imports, which are most of a short run. On macOS it is not safe once numpy is loaded.
FORK = sys.platform == "linux" and hasattr(os, "fork")
START_SECONDS = 300
EXIT_SECONDS = 3
LOCK_SECONDS = 0.2


class Host:
    """Each member waits for its order on a pipe, and ends when it is sent anything more or the pipe closes."""

    def __init__(self, order: dict[str, Any], state: Path, tell: Tell) -> None:
        self._order, self._state, self._tell = order, state, tell
        self._pipes: dict[str, Connection] = {}
        self._processes: list[BaseProcess] = []
        self._listeners: list[threading.Thread] = []
        self._faults: dict[str, dict[str, Any]] = {}
        self.memory: dict[str, int] = {}
        self.classes: dict[str, bytes] = {}  # by file name

    def start(self, names: Sequence[str], own_files: Sequence[IO[bytes]]) -> None:
        """Nothing of gRPC's, and no thread, may exist yet."""
        gc.freeze()  # or each member's collector would touch, and so copy, every shared page
        starting = multiprocessing.get_context("fork") if FORK else multiprocessing.get_context("spawn")
        for name in names:
            self._pipes[name], theirs = starting.Pipe()
            inherited = [*own_files, *self._pipes.values()] if FORK else []
            with theirs:
                (process := starting.Process(target=member.main, args=(theirs, inherited))).start()
            self._processes.append(process)

    def stop(self) -> None:
        for name in self._pipes:
            self._send(name, None)
        deadline = time.monotonic() + EXIT_SECONDS
        for process in self._processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()
        for listener in self._listeners:
            listener.join(EXIT_SECONDS)

    def explain(self, error: FedanonError) -> FedanonError:
        """The user is every site's operator, and so may read what the relay was not told."""
        if not self._faults:
            return error
        name = min(self._faults, key=lambda name: (not str(error).startswith(f"{name} "), name))
        code, text = self._faults[name]["code"], self._faults[name]["text"]
        return InputError(f"{name}: {text}") if code == InputError.exit_code else MemberError(f"{name} failed: {text}")

    async def run(self, release: Release, caller: IO[bytes]) -> tuple[dict[str, bytes], dict[str, Any]]:
        """The files and their cost, unless a member dies or the caller goes first."""
        self._loop = asyncio.get_running_loop()
        self._addresses: asyncio.Queue[str] = asyncio.Queue()
        self._lost: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=self._hear_caller, args=(caller,), daemon=True).start()
        for name in self._pipes:
            self._listeners.append(threading.Thread(target=self._hear_member, args=(name,), daemon=True))
            self._listeners[-1].start()
        launch, lost = asyncio.create_task(self._launch(release)), asyncio.create_task(self._lost.get())
        await asyncio.wait([launch, lost], return_when=asyncio.FIRST_COMPLETED)
        if lost.done():
            launch.cancel()
            await asyncio.gather(launch, return_exceptions=True)
            raise MemberError(f"{lost.result()} stopped during the run, perhaps for lack of memory. Run it again.")
        return launch.result()

    async def _launch(self, release: Release) -> tuple[dict[str, bytes], dict[str, Any]]:
        state = str(self._state)
        self._send(COORDINATOR, member.Order(state, COORDINATOR))
        address = await self._addresses.get()
        self._tell("address", address)
        dialled, sources = await self._addresses.get(), self._order["sites"]
        for name in self._pipes.keys() - {COORDINATOR}:
            self._send(name, member.Order(state, name, dialled, sources.get(name), bool(self._order["classes"])))
        launcher = Launcher(home_of(self._state, COORDINATOR).member(), Route(address, proxy=""), TIMEOUT)
        earlier = self._checkpoints()
        run = await launcher.submit(release, list(self._order["sites"]), DATASET)
        try:
            ended = await launcher.follow(run, self._progress, START_SECONDS)
        except RefusedError:
            await self._tidied(run, earlier)
            raise
        await self._tidied(run, earlier)
        cost = {"rounds": ended.outcome.rounds, "bytes_sent": dict(sorted(ended.bytes_sent.items()))}
        return await launcher.fetch(run), cost

    async def _tidied(self, run: bytes, earlier: set[Path]) -> None:
        """A node that was stopped before it heard of the end would keep its checkpoint, and doubt the delivery."""
        stores = [RunStore(home_of(self._state, site).state, site) for site in self._order["sites"]]
        with suppress(TimeoutError, InputError):
            async with asyncio.timeout(EXIT_SECONDS):
                while self._checkpoints() - earlier or any(run in store.begun() for store in stores):
                    await asyncio.sleep(0.005)

    def _checkpoints(self) -> set[Path]:
        return set(self._state.glob("members/*/state/checkpoints/*"))

    def _send(self, name: str, order: member.Order | None) -> None:
        with suppress(OSError):  # the end of its pipe tells of a member that has died
            self._pipes[name].send_bytes(json.dumps(order and vars(order)).encode())

    def _progress(self, text: str) -> None:
        if not text.startswith("waiting for"):
            self._tell("progress", text)

    def _hear_caller(self, caller: IO[bytes]) -> None:
        for line in caller:
            self._soon(partial(self._addresses.put_nowait, json.loads(line)))
        self._soon(partial(self._lost.put_nowait, "The caller"))

    def _hear_member(self, name: str) -> None:
        with suppress(EOFError, OSError):
            for kind, body in map(json.loads, iter(self._pipes[name].recv_bytes, None)):
                if kind == "address":
                    self._soon(partial(self._addresses.put_nowait, body))
                elif kind == "notice":
                    self._tell("notice", f"{name}: {body['text']}")
                elif kind == "fault":
                    self._faults.setdefault(name, body)
                elif kind == "classes":
                    self.classes[f"{name}.csv"] = body.encode()
                elif kind == "memory":
                    self.memory[name] = body
        self._soon(partial(self._lost.put_nowait, name))

    def _soon(self, call: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed, so the run is already decided
            self._loop.call_soon_threadsafe(call)


def _simulate(order: dict[str, Any], caller: IO[bytes], reports: IO[bytes], tell: Tell) -> dict[str, Any]:
    release = parse_release(order["release"].encode())
    check_order(order["sites"], order["budget"])
    for own in at_site(release):
        own.output.preload()
    state = Path(order["state"])
    make_folder(state)

    def wait() -> bool:
        tell("progress", f"waiting for another call that is using {state}")
        if sys.platform == "win32":  # which cannot select on a pipe, so there it waits until the state is free
            time.sleep(LOCK_SECONDS)
            return True
        # The caller sends nothing until the members start, so anything to read means that it has gone.
        return not select.select([caller], [], [], LOCK_SECONDS)[0]

    with Home(state).exclusive(wait):
        roster = set_up(state, list(order["sites"]), order["budget"], order["key_bits"], order["four_seats"]).roster
        host = Host(order, state, tell)
        without_data = [name for name in roster.nodes if name not in roster.sites]
        try:
            try:
                host.start([COORDINATOR, *order["sites"], *without_data], [caller, reports])
                files, cost = asyncio.run(host.run(release, caller))
            finally:
                host.stop()
        except FedanonError as error:
            raise host.explain(error) from None
    write_folder(Path(order["out"]), files)
    if order["classes"] is not None:
        write_folder(Path(order["classes"]), host.classes, private=True)
        for name in order["sites"]:
            if f"{name}.csv" not in host.classes:
                why = "a stopped view was finished from stored rows, and its file has changed since"
                tell("notice", f"{name}: --classes has no {name}.csv, because {why}")
    return cost | {"peak_memory": dict(sorted(host.memory.items())) | {"(launcher)": peak_memory()}}


def main(scratch: str) -> NoReturn:
    caller, reports = open(0, "rb"), open(os.dup(1), "wb", buffering=0)  # noqa: SIM115
    os.dup2(2, 1)  # so that nothing that a library prints can garble the reports
    tell = teller(reports.write)
    try:
        if (line := caller.readline()).endswith(b"\n"):
            tell("done", _simulate(json.loads(line), caller, reports, tell))
    except FedanonError as error:
        tell("error", {"code": error.exit_code, "text": str(error)})
    except Exception as error:
        text = f"The members cannot be started here: {error}." if isinstance(error, OSError) else describe(error)
        tell("error", {"code": MemberError.exit_code, "text": text})
    shutil.rmtree(scratch, ignore_errors=True)
    # Tearing down the interpreter takes longer than a small release.
    os._exit(0)
