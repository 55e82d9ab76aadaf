"""The commands that a site runs on its own data, alone."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedanon.core.errors import InputError

app = typer.Typer()

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A CSV, Excel or Parquet file, a table as in postgres://host/db#table, or a site's mapping file (.toml).",
    ),
]


@app.command()
def check(
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    source: Source,
    preview: Annotated[bool, typer.Option(help="Also compute the view that this site would get alone.")] = True,
) -> None:
    """Try a site's data against a release, and list every problem. Sends nothing."""
    from fedanon.core.release.load import load_release
    from fedanon.party.prepare.check import check_site

    for line in check_site(load_release(release), source, preview):
        print(line, flush=True)


@app.command()
def draft(
    source: Source,
    out: Annotated[Path | None, typer.Option(help="Write to this new file, not to standard output.")] = None,
) -> None:
    """Write a commented release file to start from."""
    from fedanon.party.prepare.draft import WARNING, draft

    text = draft(source).encode()
    if out is None:
        sys.stdout.buffer.write(text)
    else:
        try:
            with out.open("xb") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"{out}: cannot be written ({error.strerror}). Choose a new file.") from None
    print(f"warning: {WARNING}", file=sys.stderr)
