"""Calling the coordinator from the threads that answer pages."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from fedanon._deployed import settings_of
from fedanon.core.errors import MemberError
from fedanon.core.members.home import Home
from fedanon.core.net.launcher import Launcher
from fedanon.core.net.status import Status, status_of

T = TypeVar("T")

# Seconds for which a page waits for an answer, and for which a launch or a fetch bears silence.
PAGE_SECONDS, SILENCE = 10, 30

# gRPC's one poller wakes every loop that has used it, so all threads share a loop.
_LOOP = asyncio.new_event_loop()
threading.Thread(target=_LOOP.run_forever, name="coordinator", daemon=True).start()


def ask(home: Home, question: Callable[[Launcher], Coroutine[Any, Any, T]], patient: bool = False) -> T:
    """Unless `patient`, it gives up after PAGE_SECONDS."""
    launcher = Launcher(home.member(), settings_of(home).route, SILENCE)
    answer = asyncio.run_coroutine_threadsafe(question(launcher), _LOOP)
    try:
        return answer.result(None if patient else PAGE_SECONDS)
    except TimeoutError:
        answer.cancel()
        raise MemberError(f"The coordinator did not answer within {PAGE_SECONDS} s. Tell its operator.") from None


def status(home: Home) -> Status:
    """Who is connected, and what waits."""
    return status_of(home.member().roster, ask(home, Launcher.overview))
