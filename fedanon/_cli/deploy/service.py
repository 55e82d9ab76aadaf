"""What a coordinator and a node share as services: the log, clean shutdown, and taking up a new roster."""

import asyncio
import datetime
import json
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from fedanon.core.members.home import Home, Member
from fedanon.core.storage.files import stamp_of
from fedanon.core.storage.system import network_share

log = logging.getLogger("fedanon")

ROSTER_SECONDS = 0.5

Service = Callable[[Member], Coroutine[Any, Any, None]]


class _Formatter(logging.Formatter):
    """An entry that is `private` may quote a cell, and must not leave the site."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        level, private, message = record.levelname.lower(), getattr(record, "private", False), record.getMessage()
        if self.as_json:
            return json.dumps({"time": time, "level": level, "private": private, "message": message})
        return "\n".join(f"{time} {level}{' (private)' * private}: {line}" for line in message.split("\n"))


def run_service(home: Home, serve: Service, json_logs: bool) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(json_logs))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    if fault := network_share(home.state):
        log.warning("%s", fault)
    with home.exclusive(), suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_serve(home, serve))
    log.info("stopped")


async def _serve(home: Home, serve: Service) -> None:
    main = asyncio.current_task()
    assert main
    with suppress(NotImplementedError):  # Windows has only Ctrl-C
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
    while True:
        stamp, member = stamp_of(home.roster_file), home.member()
        log.info("roster number %d, fingerprint %s", member.roster.serial, member.roster.fingerprint)
        service = asyncio.create_task(serve(member))
        try:
            while not (await asyncio.wait([service], timeout=ROSTER_SECONDS))[0]:
                was, stamp = stamp, stamp_of(home.roster_file)
                if stamp != was and home.member().roster.digest != member.roster.digest:
                    break
        finally:
            service.cancel()
            await asyncio.wait([service])
        if not service.cancelled():
            service.result()
