"""`fedanon backup` and `fedanon restore`."""

import sys
import unicodedata
from pathlib import Path
from typing import Annotated

import typer

from fedanon._cli.deploy.members import Folder, require_local_disk
from fedanon.core.errors import InputError

app = typer.Typer()


@app.command()
def backup(
    folder: Folder, out: Annotated[Path, typer.Option(metavar="FILE", help="A new file, such as north.zip.age.")]
) -> None:
    """Copy a member's folder, also while it runs, into one file that is encrypted under a passphrase."""
    from fedanon.core.members.home import Home
    from fedanon.party.node.backup import make_backup

    name = (home := Home(folder)).card().name
    if out.exists() or out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"--out must be a new file outside {folder}. Choose another.")
    make_backup(home, out, _passphrase(twice=True))
    print(f"{out} holds the folder of {name}, with its keys and any patient data. Keep the passphrase apart from it.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file from `fedanon backup`.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the member.")],
) -> None:
    """Make a member's folder from a backup."""
    from fedanon.core.text import printable
    from fedanon.party.node.backup import restore

    require_local_disk(folder)
    made = restore(file, folder, _passphrase(twice=False))
    print(f"{folder} is as it was on {printable(made)}, without its approvals and overrides.")
    print("Make any later change of the roster, policy, accounts or withdrawals again, and run `fedanon doctor`.")
    print("Never run the earlier folder again.")


def _passphrase(twice: bool) -> str:
    """Without a terminal, the first line of standard input. An accent is the same however a keyboard writes it."""
    if sys.stdin.isatty():
        typed: str = typer.prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True)
    else:
        typed = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    if not typed or not typed.isprintable():
        raise InputError("A passphrase is needed, as one line of text. Type it, or give it on standard input.")
    return unicodedata.normalize("NFC", typed)
