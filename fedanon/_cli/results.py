"""`fedanon verify`, `export` and `synthesize`: what anyone can do with a release's output folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedanon._cli.display import print_notice
from fedanon.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a release.")]
NewFile = Annotated[Path, typer.Option(metavar="FILE", help="A new file, whose name ends in .csv or .parquet.")]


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


@app.command()
def export(folder: Folder, out: NewFile) -> None:
    """Write a release's view as numbers, for statsmodels, lifelines or R."""
    from fedanon.core.page.wording import counted
    from fedanon.core.release.analysis import cautions_for, corrections_for, numeric_of
    from fedanon.core.release.verify import read_folder

    _require_new(out)
    manifest, files = read_folder(folder)
    table = numeric_of(manifest.release, files)
    beside = {
        out.with_stem(f"{out.stem}-{name}"): one for name, one in corrections_for(manifest.release, files).items()
    }
    for path in beside:
        _require_new(path)
    for path, one in ({out: table} | beside).items():
        _save(one, path)
    for caution in cautions_for(manifest.release):
        print_notice(caution)
    print(f"Written to {out}: {counted(len(table), 'person')}, {len(table.columns)} columns.")
    if beside:
        print(f"Corrections for the randomised values: {' and '.join(map(str, beside))}.")


@app.command()
def synthesize(
    folder: Folder,
    out: NewFile,
    rows: Annotated[int | None, typer.Option(metavar="N", help="By default, as many as there are persons.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Make the same rows again.")] = None,
) -> None:
    """Make synthetic rows from a release's noisy counts. It costs no budget."""
    from fedanon.core.outputs.synthetic.rows import synthesize as rows_of
    from fedanon.core.page.wording import counted
    from fedanon.core.release.verify import read_folder

    _require_new(out)
    manifest, files = read_folder(folder)
    made = rows_of(manifest.release, files, rows, seed)
    _save(made.table, out)
    for caution in made.cautions:
        print_notice(caution)
    print(f"Written to {out}: {counted(len(made.table), 'synthetic row')}.")


def _require_new(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .csv or .parquet, which chooses the format.")
    if os.path.lexists(out):
        raise InputError(f"{out} exists. Choose another --out: nothing is overwritten.")


def _save(table: "pd.DataFrame", out: Path) -> None:
    from fedanon.core.storage.files import save_file

    if out.suffix.lower() == ".csv":
        save_file(out, table.to_csv(index=False, lineterminator="\n").encode())
    else:
        save_file(out, table.to_parquet(index=False))
