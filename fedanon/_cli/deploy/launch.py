"""`fedanon run`, `count`, `fetch` and `cancel`: what a member asks of the coordinator."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedanon._cli.deploy.members import Folder
from fedanon._cli.display import print_notice, print_summary, progress_display
from fedanon.core.errors import InputError

if TYPE_CHECKING:
    from fedanon.core.net.launcher import Launcher

app = typer.Typer()

RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request's id, from `run` or `status`.")]
Wait = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Give up with exit code 4 if it has not started by then.")
]


@app.command()
def run(
    folder: Folder,
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the release.")] = None,
    site: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A site to include. By default, all.")] = None,
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The data set, as node files name it.")] = "patients",
    wait: Wait = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the request's id, and do not wait.")] = False,
) -> None:
    """Ask the sites for a release, and fetch it when they have approved and made it."""
    from fedanon._blocking import block_on
    from fedanon._deployed import launcher_at
    from fedanon.core.release.load import load_release

    if detach == (out is not None) or (detach and wait is not None):
        raise InputError("Give either --out DIR to wait for the release, or --detach alone to fetch it later.")
    launcher, loaded = launcher_at(folder), load_release(release)
    if out:
        _check(out, wait)
    request = block_on(launcher.submit(loaded, site or launcher.member.roster.sites, dataset))
    if out is None:
        print(request.hex())
        return
    print(f"Request {request.hex()}. It goes on if you leave, and `fedanon fetch` picks it up.", file=sys.stderr)
    _collect(launcher, request, out, wait)


@app.command()
def count(
    folder: Folder,
    more: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="CONDITION...", help='Such as "age>=80" or "sex=F". All must hold.')
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Count each of its values.")] = None,
    epsilon: Annotated[float | None, typer.Option(help="What the count spends. Assumes 0.1.")] = None,
    dictionary: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, the member's own.")] = None,
    site: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A site to include. By default, all.")] = None,
    sites_per_person: Annotated[int | None, typer.Option(help="Where persons are not linked. Assumes all.")] = None,
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The data set, as node files name it.")] = "patients",
    wait: Wait = None,
) -> None:
    """Ask how many persons meet some conditions, under differential privacy."""
    from fedanon._blocking import block_on
    from fedanon._deployed import dictionary_at, launcher_at
    from fedanon.core.text import printable

    _check_wait(wait)
    launcher, agreed = launcher_at(folder), dictionary_at(folder, dataset, dictionary)
    with progress_display() as progress:
        asked = launcher.count(
            agreed,
            [*(where or ()), *(more or ())],
            by,
            epsilon=epsilon,
            sites=site,
            sites_per_person=sites_per_person,
            dataset=dataset,
            wait=wait,
            progress=progress,
        )
        answer = block_on(asked)
    for label, value, low, high in answer.cells:
        print(f"{printable(label)}: " * bool(by) + f"{value:,} {answer.unit} (95% interval {low:,} to {high:,})")
    for warning in answer.warnings:
        print(f"Warning: {printable(warning)}")
    print(f"It spent epsilon {answer.epsilon:g}. Its request is {answer.request.hex()}.", file=sys.stderr)


@app.command()
def fetch(
    folder: Folder,
    request: RequestId,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the release.")],
    wait: Wait = None,
    fingerprint: Annotated[
        str | None, typer.Option(metavar="HEX", help="Of an earlier roster, if this member has no copy of it.")
    ] = None,
) -> None:
    """Wait for a release that was launched earlier, and fetch its files."""
    from fedanon._deployed import launcher_at, request_id

    _check(out, wait)
    _collect(launcher_at(folder), request_id(request), out, wait, fingerprint)


@app.command()
def cancel(folder: Folder, request: RequestId) -> None:
    """Withdraw a release that waits, or stop one that runs."""
    from fedanon._blocking import block_on
    from fedanon._deployed import launcher_at, request_id

    block_on(launcher_at(folder).cancel(request_id(request)))
    print("Cancelled.")


def _check(out: Path, wait: float | None) -> None:
    from fedanon.core.release.folder import require_free

    _check_wait(wait)
    require_free(out)


def _check_wait(wait: float | None) -> None:
    if wait is not None and not (math.isfinite(wait) and wait > 0):
        raise InputError("--wait must be a number of seconds above 0.")


def _collect(
    launcher: "Launcher", request: bytes, out: Path, wait: float | None, fingerprint: str | None = None
) -> None:
    from fedanon._blocking import block_on
    from fedanon.core.release import manifest
    from fedanon.core.release.folder import write_folder

    with progress_display() as progress:
        state = block_on(launcher.follow(request, progress, wait))
        files = block_on(launcher.fetch(request, fingerprint))
        write_folder(out, files)
    if (roster := manifest.read_manifest(files[manifest.NAME]).roster).digest != launcher.member.roster.digest:
        print_notice(f"it was signed under roster number {roster.serial}. Verify it with {roster.fingerprint}.")
    print_summary(out, state.outcome.rounds, state.bytes_sent)
