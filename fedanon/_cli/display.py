"""Progress and notices on standard error, and the closing summary."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fedanon.core.text import aligned

LINE_SECONDS = 2.0

_SEATS = "Four seats, which hold against one altered member, or three. By default, four if there are four operators."
Checked = Annotated[bool | None, typer.Option("--checked/--no-checked", help=_SEATS, show_default=False)]


@contextmanager
def progress_display() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal. Elsewhere a line now and then, and whenever the release waits for somebody."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("starting", refresh_per_second=4) as status:
            yield lambda text: status.update(Text(text))
        return
    last_text, last_time = "", -LINE_SECONDS

    def show(text: str) -> None:
        nonlocal last_text, last_time
        if text != last_text and (text.startswith("waiting for") or time.monotonic() > last_time + LINE_SECONDS):
            last_text, last_time = text, time.monotonic()
            print(text, file=sys.stderr, flush=True)

    yield show


def print_notice(text: str) -> None:
    print(f"notice: {text}", file=sys.stderr)


def print_summary(out: Path, rounds: int, bytes_sent: Mapping[str, int], seconds: float | None = None) -> None:
    from fedanon.core.outputs import outputs_of
    from fedanon.core.release.analysis import warnings_in
    from fedanon.core.release.guarantee import in_a_line
    from fedanon.core.release.verify import read_folder

    manifest, files = read_folder(out)
    release = manifest.release
    lines = {"Release": f"{release.name}, signed by {', '.join(manifest.sites)}"}
    for output in outputs_of(release):
        lines |= output.summary(files)
    lines["Guarantee"] = in_a_line(manifest.seats == 4)
    if seconds is not None:
        lines["Time"] = f"{seconds:.1f} s"
    size = f"{sum(bytes_sent.values()) / 1e6:,.1f} MB in " if bytes_sent else ""
    lines["Traffic"] = f"{size}{rounds:,} rounds"
    lines["Files"] = f"{out}: {', '.join(sorted([*files, 'manifest.json']))}"
    warnings = [("Warning", warning) for warning in warnings_in(files)] or [("Warnings", "None")]
    print(*aligned([*lines.items(), *warnings]), sep="\n")
