"""`fedanon export`: a release's view as numbers."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fedanon._cli.display import print_notice
from fedanon.core.errors import InputError

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a release.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file, whose name ends in .csv or .parquet.")],
) -> None:
    """Write a release's view as numbers, for statsmodels, lifelines or R."""
    from fedanon.core.page.wording import counted
    from fedanon.core.release.numeric import cautions_for, numeric_of
    from fedanon.core.release.verify import read_folder
    from fedanon.core.storage.files import save_file

    suffix = out.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .csv or .parquet, which chooses the format.")
    if os.path.lexists(out):
        raise InputError(f"{out} exists. Choose another --out: nothing is overwritten.")
    manifest, files = read_folder(folder)
    table = numeric_of(manifest.release, files)
    if suffix == ".csv":
        save_file(out, table.to_csv(index=False, lineterminator="\n").encode())
    else:
        save_file(out, table.to_parquet(index=False))
    for caution in cautions_for(manifest.release):
        print_notice(caution)
    print(f"Written to {out}: {counted(len(table), 'person')}, {len(table.columns)} columns.")
