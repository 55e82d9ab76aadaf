"""`fedanon plan`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def plan(
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    sites: Annotated[int | None, typer.Option(min=2, max=1000, help="How many sites take part. Assumes 3.")] = None,
) -> None:
    """Show what a release promises, costs and reveals. Needs no data."""
    from fedanon.core.release.load import load_release
    from fedanon.core.release.plan import describe

    typer.echo(describe(load_release(release), sites), nl=False)
