"""`fedanon verify`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def verify(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The output folder of a release, or those of a series.")
    ],
    fingerprint: Annotated[
        str | None, typer.Option(metavar="HEX", help="The roster's fingerprint, as a member told it to you.")
    ] = None,
) -> None:
    """Check a release from its files alone, and say what they cannot show."""
    from fedanon.core.release.series import verify as verify_folders

    verified = verify_folders(folders, fingerprint)
    print(f"No fault found in {verified.name}.\nRoster fingerprint: {verified.fingerprint}\n{verified.guarantee}")
    for heading, lines in (("Checked", verified.checked), ("Not checked", verified.unchecked)):
        print(f"\n{heading}:", *lines, sep="\n  - ")
