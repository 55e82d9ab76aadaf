"""One simulated member's process: the node or coordinator of a deployment, told what to do over a pipe."""

import asyncio
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, NoReturn

from fedanon.coordinator.relay import Relay
from fedanon.coordinator.server import listening
from fedanon.core.errors import FedanonError
from fedanon.core.net.dial import Route
from fedanon.core.net.request import Job
from fedanon.core.net.seat import for_others
from fedanon.core.release.make import SiteSides
from fedanon.core.spec.release import Release
from fedanon.core.storage.files import load_file
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.node.serve import Node
from fedanon.scenarios.federation.classes import SourceRows
from fedanon.scenarios.federation.state import COORDINATOR, DATASET, FILE_NAME, Simulation, home_of

# A death is noticed at once on one machine, so silence only ever means a large computation.
TIMEOUT = 6 * 3600.0

Tell = Callable[[str, Any], None]


@dataclass(frozen=True)
class Order:
    state: str
    name: str
    address: str = ""  # the coordinator's
    source: str | None = None
    lists_classes: bool = False


@dataclass(frozen=True)
class Simulated(Dataset):
    """The user is every site's officer, and approves by asking. Ledgers and budgets still apply."""

    tell_classes: Tell | None = None

    def objections(self, job: Job) -> list[str]:
        return []

    def approver(self, held: bool) -> str:
        return "simulate"

    def _read(self, release: Release, state: Path) -> SiteSides:
        sides = super()._read(release, state)
        if tell := self.tell_classes:
            source = SourceRows(release, self.source)
            rows = sides["view"].rows
            rows.on_finish = lambda classes: tell("classes", source.listing(classes, *rows.elsewhere()))
        return sides


class _Operator(logging.Handler):
    """What only a site's operator may read goes up the pipe, and never through the relay."""

    def __init__(self, tell: Tell) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "private", False):
            code = getattr(record, "code", None)
            self._tell("fault" if code else "notice", {"code": code, "text": record.getMessage()})


def teller(send: Callable[[bytes], object]) -> Tell:
    lock = threading.Lock()

    def tell(kind: str, body: Any) -> None:
        with lock, suppress(OSError):  # whoever listened is gone, and that stops this process too
            send(json.dumps([kind, body]).encode() + b"\n")

    return tell


def peak_memory() -> int:
    """In bytes, or 0 where the system does not say."""
    if sys.platform == "win32":
        return 0
    # Linux's own figure starts afresh in each process, and getrusage's starts from the caller's.
    with suppress(OSError, IndexError):
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(host: Connection, inherited: Sequence[IO[bytes] | Connection]) -> NoReturn:
    for file in inherited:  # or their other ends would not notice the host's death
        file.close()
    tell = teller(host.send_bytes)
    log = logging.getLogger("fedanon")
    log.addHandler(_Operator(tell))
    log.propagate = False
    try:
        order = json.loads(host.recv_bytes())
        threading.Thread(target=_die_with_host, args=(host, tell), daemon=True).start()
        if order:
            asyncio.run(_serve(Order(**order), tell))
    except FedanonError as error:
        tell("fault", {"code": error.exit_code, "text": str(error)})
    except Exception as error:
        for_others(error, "")
    finally:
        os._exit(1)


def _die_with_host(host: Connection, tell: Tell) -> NoReturn:
    host.poll(None)
    tell("memory", peak_memory())
    os._exit(0)


async def _serve(order: Order, tell: Tell) -> None:
    state = Path(order.state)
    simulation, home = load_file(Simulation, state / FILE_NAME), home_of(state, order.name)
    home.accept(simulation.roster)
    if order.name == COORDINATOR:
        async with listening(Relay(home.member(), TIMEOUT), "127.0.0.1:0") as port:
            tell("address", f"127.0.0.1:{port}")
            await asyncio.Event().wait()
    budget = {"budget_epsilon": simulation.budget_epsilon, "budget_delta": simulation.budget_delta}
    policy, datasets = Policy.model_validate(budget | {"allow_linked_layer": True}), {}
    if order.source is not None:
        datasets[DATASET] = Simulated(DATASET, order.source, policy, tell_classes=tell if order.lists_classes else None)
    await Node(home.member(), Route(order.address, proxy=""), datasets, TIMEOUT).serve()
