"""The process that starts a simulated federation's members, and then launches the release as `fedanon run` would."""

import asyncio
import gc
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

from fedanon.core.errors import FedanonError, InputError, MemberError
from fedanon.core.members.home import Home
from fedanon.core.net.dial import Route
from fedanon.core.net.launcher import Launcher
from fedanon.core.release.folder import write_folder
from fedanon.core.release.load import parse_release
from fedanon.core.spec.release import Release
from fedanon.core.unexpected import describe
from fedanon.party.outputs.sides import at_site
from fedanon.scenarios.federation import member
from fedanon.scenarios.federation.member import TIMEOUT, Tell, own_output, peak_memory, teller
from fedanon.scenarios.federation.state import COORDINATOR, DATASET, check_order, home_of, make_folder, set_up

# A fork shares the imports, which are most of a short run. On macOS it is not safe once numpy is loaded.
FORK = sys.platform == "linux" and hasattr(os, "fork")
START_SECONDS = 300
EXIT_SECONDS = 3
LOCK_SECONDS = 0.2


class Process:
    """A member waits for its order, and ends when that pipe closes. `close` lists the pipes that are not its own."""

    def __init__(self, close: Sequence[IO[bytes]]) -> None:
        orders, self.orders = _pipe()
        self.reports, reports = _pipe()
        self._spawned: subprocess.Popen[bytes] | None = None
        if not FORK:
            command = [sys.executable, "-P", "-m", member.__name__]
            self._spawned = subprocess.Popen(command, stdin=orders, stdout=reports)
            self._pid = self._spawned.pid
        elif pid := os.fork():
            self._pid = pid
        else:
            for pipe in (*close, self.orders, self.reports):
                pipe.close()
            member.main(orders, reports)
        orders.close()
        reports.close()

    def order(self, **order: Any) -> None:
        with suppress(OSError):  # the end of its reports tells of a member that has died
            self.orders.write(json.dumps(order).encode() + b"\n")
            self.orders.flush()

    def dismiss(self) -> None:
        with suppress(OSError):
            self.orders.close()

    def end(self, deadline: float) -> None:
        """Wait until the deadline for a dismissed member to go, and then kill it."""
        if self._spawned:
            with suppress(subprocess.TimeoutExpired):
                self._spawned.wait(max(deadline - time.monotonic(), 0))
            self._spawned.kill()
            self._spawned.wait()
            return
        while not os.waitpid(self._pid, os.WNOHANG)[0]:
            if time.monotonic() > deadline:
                os.kill(self._pid, signal.SIGKILL)
            time.sleep(0.002)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return open(reading, "rb"), open(writing, "wb")


class Host:
    def __init__(self, order: dict[str, Any], state: Path, tell: Tell, without_data: Sequence[str] = ()) -> None:
        self._order, self._state, self._tell, self._without_data = order, state, tell, without_data
        self._members: dict[str, Process] = {}
        self._listeners: list[threading.Thread] = []
        self._faults: dict[str, dict[str, Any]] = {}
        self.memory: dict[str, int] = {}
        self.classes: dict[str, bytes] = {}  # by file name

    def start(self, close: list[IO[bytes]]) -> None:
        """Nothing of gRPC's, and no thread, may exist yet."""
        gc.freeze()  # or each member's collector would touch, and so copy, every shared page
        for name in (COORDINATOR, *self._order["sites"], *self._without_data):
            process = self._members[name] = Process(close)
            close += [process.orders, process.reports]

    def stop(self) -> None:
        for process in self._members.values():
            process.dismiss()
        deadline = time.monotonic() + EXIT_SECONDS
        for process in self._members.values():
            process.end(deadline)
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
        for name in self._members:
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
        self._members[COORDINATOR].order(state=str(self._state), name=COORDINATOR)
        address = await self._addresses.get()
        self._tell("address", address)
        dialled = await self._addresses.get()
        common = {"state": str(self._state), "address": dialled, "classes": self._order["classes"] is not None}
        for name, source in self._order["sites"].items():
            self._members[name].order(name=name, source=source, **common)
        for name in self._without_data:
            self._members[name].order(name=name, source=None, **common)
        launcher = Launcher(home_of(self._state, COORDINATOR).member(), Route(address, proxy=""), TIMEOUT)
        run = await launcher.submit(release, list(self._order["sites"]), DATASET)
        state = await launcher.follow(run, self._progress, START_SECONDS)
        cost = {"rounds": state.outcome.rounds, "bytes_sent": dict(sorted(state.bytes_sent.items()))}
        return await launcher.fetch(run), cost

    def _progress(self, text: str) -> None:
        if not text.startswith("waiting for"):
            self._tell("progress", text)

    def _hear_caller(self, caller: IO[bytes]) -> None:
        for line in caller:
            self._soon(partial(self._addresses.put_nowait, json.loads(line)))
        self._soon(partial(self._lost.put_nowait, "The caller"))

    def _hear_member(self, name: str) -> None:
        for kind, body in (json.loads(line) for line in self._members[name].reports if line.endswith(b"\n")):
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
        host = Host(order, state, tell, [name for name in roster.nodes if name not in roster.sites])
        try:
            try:
                host.start([caller, reports])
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
    caller, reports = open(0, "rb"), own_output()  # noqa: SIM115
    tell = teller(reports)
    try:
        if (line := caller.readline()).endswith(b"\n"):
            tell("done", _simulate(json.loads(line), caller, reports, tell))
    except FedanonError as error:
        tell("error", {"code": error.exit_code, "text": str(error)})
    except OSError as error:
        tell("error", {"code": MemberError.exit_code, "text": f"The members cannot be started here: {error}."})
    except Exception as error:
        tell("error", {"code": MemberError.exit_code, "text": describe(error)})
    shutil.rmtree(scratch, ignore_errors=True)
    # Tearing down the interpreter takes longer than a small release.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
