"""`fedanon plan`."""

from pathlib import Path
from typing import Annotated

import typer

from fedanon.core.errors import InputError

app = typer.Typer()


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
    checked: Annotated[bool, typer.Option("--checked", help="For a roster with four seats.")] = False,
) -> None:
    """Show what a release promises, costs and reveals. Needs no data."""
    from fedanon.core.release.load import load_release
    from fedanon.core.release.plan import ASSUMED_SITES, as_text, describe

    if persons is None and (round_trip, bandwidth) != (None, None):
        raise InputError("--round-trip and --bandwidth are for an estimate. Give --persons too.")
    loaded = load_release(release)
    text = describe(loaded, sites, checked)
    if persons is not None:
        from fedanon.core.outputs import outputs_of
        from fedanon.core.outputs.cost import Scale
        from fedanon.core.release.estimate import estimate

        seconds = Scale.round_trip if round_trip is None else round_trip / 1e3
        bits = Scale.bandwidth if bandwidth is None else bandwidth * 1e6
        scale = Scale(persons, sites or ASSUMED_SITES, seconds, bits, four_seats=checked)
        found = estimate(loaded, scale)
        if errors := [line for part in outputs_of(loaded) for line in part.expect(scale)]:
            text += "\n" + as_text({f"Expected error with {persons:,} persons": errors})
        lines = [f"{label}: {figure}." for label, figure in found.figures.items()]
        text += "\n" + as_text({"What the run takes": [*lines, *found.remarks, found.assumptions]})
    typer.echo(text, nl=False)
