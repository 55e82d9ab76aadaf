"""`fedanon draft`, `check` and `plan`: preparing a release, alone and without sending anything."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedanon._cli.display import Checked
from fedanon.core.errors import DataError, InputError, RefusedError

if TYPE_CHECKING:
    from fedanon.core.members.home import Home
    from fedanon.party.node.dataset import Dataset

app = typer.Typer()

_SOURCE = "A file, a table as in postgres://host/db#table, or a site's mapping file (.toml)."


@app.command()
def check(
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=f"{_SOURCE} Or a site's folder.")],
    preview: Annotated[bool, typer.Option(help="Also compute the view that this site would get alone.")] = True,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Which data set of a site's folder.")] = None,
) -> None:
    """Try a site's data against a release, and account for every row. Sends nothing."""
    from fedanon.core.members.home import Home
    from fedanon.core.outputs import seated
    from fedanon.core.release.load import load_release
    from fedanon.party.node.dry_run import outlook, try_data
    from fedanon.party.prepare import check, wording

    study, refusals = load_release(release), list[str]()
    if os.path.isfile(Home(Path(source)).node_file):  # which is false for what is no possible path, too
        home, served = _served(Path(source), dataset)
        roster = home.member().roster
        study = seated(study, len(roster.sites), roster.has_four_seats)
        refusals, notes = outlook(study, served, home)
        print(wording.at_this_site(served.name, served.dictionary is not None, refusals, notes), flush=True)
        run = try_data(study, served, home)
    elif dataset is not None:
        raise InputError("--dataset chooses among those of a site's folder, and SOURCE is none. Leave it out.")
    else:
        run = check.dry_run(study, source)
    print(*wording.findings(study, run), sep="\n", flush=True)
    if refusals:  # as in a run, where they come before the data is read
        raise RefusedError("\n\n".join([*refusals, wording.stopped(run)] if run.errors else refusals))
    if run.data is None:
        raise DataError(wording.stopped(run))
    if preview and check.has_preview(study):
        from fedanon.party.prepare.preview import previewed

        print(previewed(study, run.data.tables["view"]))
    print(wording.verdict(run))


def _served(folder: Path, name: str | None) -> "tuple[Home, Dataset]":
    from fedanon._deployed import home_with, site_settings

    home = home_with("site", folder)
    settings = site_settings(home)
    if name is None and len(settings.datasets) == 1:
        [name] = settings.datasets
    if name is None or name not in settings.datasets:
        raise InputError(f"{home.node_file}: choose a data set with --dataset. It has {', '.join(settings.datasets)}.")
    return home, settings.dataset(name, folder)


@app.command()
def draft(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=f"{_SOURCE} The draft fits them all.")],
    out: Annotated[Path | None, typer.Option(help="Write to this new file, not to standard output.")] = None,
    dictionary: Annotated[Path | None, typer.Option(help="Put the definitions in this new dictionary.")] = None,
    quasi: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A column that others could know.")] = None,
    sensitive: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A column to protect.")] = None,
) -> None:
    """Write a commented release file to start from."""
    from fedanon.party.prepare.draft import draft

    if both := sorted(set(quasi or ()) & set(sensitive or ())):
        raise InputError(f"{both[0]} is given as --quasi and as --sensitive. Choose one.")
    drafted = draft(sources, dict.fromkeys(quasi or (), "quasi") | dict.fromkeys(sensitive or (), "sensitive"))
    # The release file names its dictionary from its own folder.
    named = Path(os.path.relpath(dictionary, out.parent if out else ".")).as_posix() if dictionary else None
    text = drafted.release(named)
    files = {dictionary: drafted.dictionary()} if dictionary else {}
    _write_new([*files.items(), (out, text)] if out else list(files.items()))
    if out is None:
        sys.stdout.buffer.write(text.encode())
    for warning in drafted.warnings():
        print(f"warning: {warning}", file=sys.stderr)


def _write_new(files: list[tuple[Path, str]]) -> None:
    """All of them or none."""
    made: list[Path] = []
    for path, text in files:
        try:
            with path.open("xb") as file:
                made.append(path)
                file.write(text.encode())
        except OSError as error:
            for own in made:
                own.unlink()
            raise InputError(f"{path}: cannot be written ({error.strerror}). Choose a new file.") from None


@app.command()
def plan(
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    sites: Annotated[int | None, typer.Option(min=2, max=1000, help="How many sites take part. Assumes 3.")] = None,
    persons: Annotated[
        int | None, typer.Option(metavar="N", help="Estimate cost and error for so many persons, at all sites.")
    ] = None,
    round_trip: Annotated[
        float | None, typer.Option(metavar="MS", help="Between a node and the coordinator. Assumes 40.")
    ] = None,
    bandwidth: Annotated[
        float | None, typer.Option(metavar="MBIT", help="The coordinator's Mbit/s each way. Assumes 100.")
    ] = None,
    checked: Checked = None,
    width: Annotated[float | None, typer.Option(help="Say which epsilon gives 95% intervals so wide.")] = None,
) -> None:
    """Show what a release promises, costs and reveals. Needs no data."""
    from fedanon.core.release.load import load_release
    from fedanon.core.release.plan import ASSUMED_SITES, as_text, describe

    if persons is None and (round_trip, bandwidth, width) != (None, None, None):
        raise InputError("--round-trip, --bandwidth and --width are for an estimate. Give --persons too.")
    if width is not None and not 0 < width < float("inf"):
        raise InputError("--width must be a number above 0.")
    loaded = load_release(release)
    if checked is None:
        checked = (sites or ASSUMED_SITES) >= 3  # the coordinator is the fourth operator
    text = describe(loaded, sites, checked)
    if persons is not None:
        from fedanon.core.outputs import outputs_of, seated
        from fedanon.core.outputs.base import Scale
        from fedanon.core.release.estimate import estimate

        seconds = Scale.round_trip if round_trip is None else round_trip / 1e3
        bits = Scale.bandwidth if bandwidth is None else bandwidth * 1e6
        scale = Scale(persons, sites or ASSUMED_SITES, seconds, bits, four_seats=checked, width=width)
        loaded = seated(loaded, scale.sites, checked)
        found = estimate(loaded, scale)
        if errors := [line for output in outputs_of(loaded) for line in output.expect(scale)]:
            text += "\n" + as_text({f"Expected error with {persons:,} persons": errors})
        lines = [f"{label}: {figure}." for label, figure in found.figures.items()]
        text += "\n" + as_text({"What the run takes": [*lines, *found.remarks, found.assumptions]})
    typer.echo(text, nl=False)
