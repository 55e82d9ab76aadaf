"""A whole federation on this machine: a real coordinator and one real node process per site, on loopback.

This side starts the host process first, so that the host's imports overlap with reading the release here.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, MemberError, RefusedError

if TYPE_CHECKING:
    from fedanon.core.spec.release import Release

KEY_BITS = 2048

# Members are forked, so no library may start a thread when it is imported.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}


@dataclass(frozen=True)
class Summary:
    """What a simulated release cost. Bytes are those of protocol messages, and memory is the peak resident size."""

    out: Path
    seconds: float
    rounds: int
    bytes_sent: dict[str, int]
    peak_memory: dict[str, int]


def simulate(
    release: Release | str | Path,
    sites: Mapping[str, str | Path],
    out: str | Path,
    state: str | Path | None = None,
    budget: float | None = None,
    *,
    classes: str | Path | None = None,
    four_seats: bool | None = None,
    progress: Callable[[str], None] = lambda text: None,
    notice: Callable[[str], None] = lambda text: None,
    _key_bits: int = KEY_BITS,
    _dial: Callable[[str], str] = lambda address: address,
) -> Summary:
    """Make a release of these sources in `out`, and list each site's rows by class in `classes`.

    `_key_bits` lets tests use short Paillier keys. `_dial` maps the coordinator's address to the one that nodes dial.
    """
    started, out = time.perf_counter(), Path(out)
    if state is not None and Path(state).resolve().is_relative_to(out.resolve()):
        raise InputError(f"The state holds private keys, so it cannot be inside {out}. Choose another --state.")
    with tempfile.TemporaryDirectory(prefix="fedanon-", ignore_cleanup_errors=True) as scratch, _host(scratch) as host:
        from fedanon.core.release.folder import require_free
        from fedanon.core.release.load import load_release
        from fedanon.core.spec.release import Release

        release = release if isinstance(release, Release) else load_release(release)
        require_free(out)
        if classes is not None:
            _check_classes(release, Path(classes), out, state)
        order = {
            "release": release.canonical.decode(),
            "sites": {name: str(source) for name, source in sites.items()},
            "out": str(out),
            "classes": None if classes is None else str(classes),
            "state": str(scratch if state is None else state),
            "budget": budget,
            "four_seats": four_seats,
            "key_bits": _key_bits,
        }
        _tell(host, order)
        for kind, body in (json.loads(line) for line in host.stdout or () if line.endswith(b"\n")):
            if kind == "address":
                _tell(host, _dial(body))
            elif kind == "progress":
                progress(body)
            elif kind == "notice":
                notice(body)
            elif kind == "error":
                raise {2: InputError, 3: RefusedError}.get(body["code"], MemberError)(body["text"])
            elif kind == "done":
                return Summary(out, time.perf_counter() - started, **body)
    raise MemberError("The process that hosts the simulated members was stopped. Run it again.")


def _check_classes(release: Release, classes: Path, out: Path, state: str | Path | None) -> None:
    from fedanon.core.outputs import enters_ledger
    from fedanon.core.release.folder import require_free

    if not enters_ledger(release):
        raise InputError("--classes needs a view that is made by cuts, and this release has none. Leave it out.")
    if classes.resolve().is_relative_to(out.resolve()):
        raise InputError(
            f"The classes are as secret as the data, so they cannot be in {out}. Choose another --classes."
        )
    for other in filter(None, (out, state)):
        if Path(other).resolve().is_relative_to(classes.resolve()):
            raise InputError(f"{other} cannot be inside {classes}. Choose another --classes.")
    require_free(classes, "--classes")


@contextmanager
def _host(scratch: str) -> Iterator[subprocess.Popen[bytes]]:
    """The host ends, and ends the members, when its standard input closes: also if this process is killed.

    Both remove `scratch`, so it goes whichever of them is killed.
    """
    host = subprocess.Popen(
        # -P: a file in the user's folder must not be imported in place of a library.
        [sys.executable, "-P", "-m", "fedanon.scenarios.federation", scratch],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"GRPC_VERBOSITY": "NONE", **os.environ, **_ENVIRONMENT},
        start_new_session=True,
    )
    try:
        yield host
    finally:
        assert host.stdin and host.stdout
        with suppress(OSError):
            host.stdin.close()
        host.stdout.close()
        try:
            host.wait(20)
        except subprocess.TimeoutExpired:
            host.kill()
            host.wait()


def _tell(host: subprocess.Popen[bytes], message: Any) -> None:
    assert host.stdin
    with suppress(OSError):  # the end of its output reports a host that has died
        host.stdin.write(json.dumps(message).encode() + b"\n")
        host.stdin.flush()
