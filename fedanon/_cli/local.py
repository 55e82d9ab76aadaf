"""`fedanon demo` and `fedanon simulate`: a whole federation on this machine."""

import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from fedanon._cli.display import Checked, print_notice, print_summary, progress_display
from fedanon.core.errors import InputError

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. By default, fedanon-demo.")
    ] = None,
    console: Annotated[
        bool, typer.Option("--console", help="Leave the hospitals running with their consoles, and a request waiting.")
    ] = False,
    checked: Checked = None,
    events: Annotated[
        bool, typer.Option("--events", help="A study on event tables, in OMOP, FHIR and CSV. They are kept beside DIR.")
    ] = False,
) -> None:
    """Generate three hospitals, and make a release of them."""
    if console and events:
        raise InputError("--console and --events are different demonstrations. Choose one.")
    if console:
        from fedanon._cli.deploy.console import demo_with_consoles

        demo_with_consoles(out, checked)
        return
    from fedanon.core.release.folder import unused_path
    from fedanon.scenarios.attacks.intersection import demo_summary
    from fedanon.scenarios.hospitals import write_demo

    out = out or unused_path("fedanon-demo")
    if events:
        _demo_on_events(out, checked)
    else:
        with tempfile.TemporaryDirectory(prefix="fedanon-") as folder:
            release, sites = write_demo(Path(folder))
            _simulate(release, sites, out, checked=checked)
            print(f"\n{demo_summary(release, sites)}")
    print(f"\nCheck the release with: fedanon verify {shlex.quote(str(out))}")


def _demo_on_events(out: Path, checked: bool | None) -> None:
    from fedanon.core.release.folder import require_free, unused_path
    from fedanon.party.sources.engines import require_extra
    from fedanon.scenarios.histories import HAZARD_RATIO, write_event_study

    require_extra("duckdb", "Reading events")
    require_free(out)
    release, sites = write_event_study(unused_path(f"{out.absolute()}-sites"))
    _simulate(release, sites, out, checked=checked)
    print(f"\nThe patients were generated with a hazard ratio of {HAZARD_RATIO} for metformin.")
    print(f"See one site's attrition with: fedanon check {shlex.join(map(str, [release, *sites.values()][:2]))}")


@app.command()
def simulate(
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    site: Annotated[list[str], typer.Option(metavar="NAME=SOURCE", help="A site and its data. Give two or more.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the release.")],
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep keys and ledgers here between calls.")] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="EPSILON", help="Each site's budget when the state is made. By default, 10.")
    ] = None,
    classes: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also list each site's rows by class. As secret as the data.")
    ] = None,
    checked: Checked = None,
) -> None:
    """Make a release with a real coordinator and one node process per site, all on this machine."""
    _simulate(release, parse_sites(site), out, state, budget, classes, checked)


def _simulate(
    release: Path,
    sites: Mapping[str, str | Path],
    out: Path,
    state: Path | None = None,
    budget: float | None = None,
    classes: Path | None = None,
    checked: bool | None = None,
) -> None:
    from fedanon.scenarios.federation import caller

    with progress_display() as progress:
        summary = caller.simulate(
            release,
            sites,
            out,
            state,
            budget,
            classes=classes,
            four_seats=checked,
            progress=progress,
            notice=print_notice,
        )
    print_summary(out, summary.rounds, summary.bytes_sent, summary.seconds)


def parse_sites(options: list[str]) -> dict[str, str]:
    """An error never quotes a source, since a database's address may hold a password."""
    sites: dict[str, str] = {}
    for number, given in enumerate(options, 1):
        name, _, source = given.partition("=")
        if not name or not source or "://" in name:
            raise InputError(f"--site number {number} is not NAME=SOURCE. Write, for example, --site north=north.csv.")
        if name in sites:
            raise InputError(f"--site {name} is given twice. Give each site a name of its own.")
        sites[name] = source
    return sites
