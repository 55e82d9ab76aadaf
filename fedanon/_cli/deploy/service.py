"""What a coordinator and a node share as services: the log, clean shutdown, and taking up a new roster."""

import asyncio
import datetime
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from fedanon.core.members.home import Home, Member

log = logging.getLogger("fedanon")

ROSTER_SECONDS = 0.5

Service = Callable[[Member], Coroutine[Any, Any, None]]


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """All that an entry holds. A `private` one may quote a cell, and must not leave the site."""
    return {
        "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "level": record.levelname.lower(),
        "private": getattr(record, "private", False),
        "message": record.getMessage(),
    }


class _Json(JsonFormatter):
    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]) -> None:
        log_data.update(_fields(record))


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _fields(record)
        start = f"{entry['time']} {entry['level']}{' (private)' * entry['private']}"
        return "\n".join(f"{start}: {line}" for line in entry["message"].split("\n"))


def run_service(home: Home, serve: Service, json_logs: bool) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if json_logs else _Lines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    with home.exclusive(), suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_serve(home, serve))
    log.info("stopped")


async def _serve(home: Home, serve: Service) -> None:
    main = asyncio.current_task()
    assert main
    with suppress(NotImplementedError):  # Windows has only Ctrl-C
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
    while True:
        stamp, member = _stamp(home), home.member()
        log.info("roster number %d, fingerprint %s", member.roster.serial, member.roster.fingerprint)
        service = asyncio.create_task(serve(member))
        try:
            while not service.done() and not (stamp != (stamp := _stamp(home)) and _has_new_roster(member)):
                await asyncio.wait([service], timeout=ROSTER_SECONDS)
        finally:
            service.cancel()
            await asyncio.wait([service])
        if not service.cancelled():
            service.result()


def _has_new_roster(member: Member) -> bool:
    return member.home.member().roster.digest != member.roster.digest


def _stamp(home: Home) -> tuple[int, int] | None:
    try:
        status = home.roster_file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
