"""Sending a request, and learning what has become of it. Whichever page asks first fetches its files."""

import threading
from contextlib import suppress

from fedanon._console import asking, shelf
from fedanon._console.workbench import Launch, Proposal, Workbench
from fedanon.core.errors import FedanonError
from fedanon.core.members.home import Home
from fedanon.core.net.outcome import DONE
from fedanon.core.net.status import RequestStatus, Status, request_status
from fedanon.core.release.folder import keep_copy

_fetching = threading.Lock()


def send(home: Home, account: str, new: Proposal) -> str:
    """The new request's id."""
    run = asking.ask(home, lambda launcher: launcher.submit(new.release, new.sites, new.dataset), patient=True)
    Workbench(home).record(account, run, new)
    return run.hex()


def catch_up(home: Home, launch: Launch) -> RequestStatus | None:
    """Its status, while it is pending."""
    workbench, run, exit_code = Workbench(home), bytes.fromhex(launch.id), launch.exit_code
    if exit_code is None:
        status = request_status(asking.ask(home, lambda launcher: launcher.state(run)))
        if (exit_code := status.exit_code) is None:
            return status
        workbench.settle(status)
    if exit_code == DONE and launch.folder is None:
        with _fetching:
            files = asking.ask(home, lambda launcher: launcher.fetch(run), patient=True)
            folder = keep_copy(home.releases, launch.name, files).name
        shelf.verified(home, folder)
        workbench.deliver(launch, folder)
    return None


def catch_up_with_all(home: Home) -> Status:
    """Raises if the coordinator cannot be asked. One launch's own fault is left for its page to tell."""
    status = asking.status(home)
    for launch in Workbench(home).unsettled():
        if launch.id not in (one.id for one in status.pending):
            with suppress(FedanonError):
                catch_up(home, launch)
    return status
