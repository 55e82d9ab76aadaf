"""`fedanon console` and `fedanon account`, and the consoles of `fedanon demo`."""

import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from fedanon._cli.deploy.members import Folder
from fedanon._cli.deploy.officer import login_name
from fedanon.core.errors import InputError
from fedanon.core.text import aligned

app = typer.Typer()

LISTEN = "127.0.0.1:8470"


@app.command()
def console(
    folder: Folder,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Beyond loopback, it needs TLS or a proxy.")
    ] = LISTEN,
    tls_certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's key.")] = None,
    behind_proxy: Annotated[bool, typer.Option("--behind-proxy", help="A proxy in front does the TLS.")] = False,
    url: Annotated[str | None, typer.Option(metavar="https://HOST", help="The address that people type.")] = None,
    dictionary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="To compose from. By default the site's, or DIR/columns.toml.")
    ] = None,
) -> None:
    """Serve a member's web console, for its officers, stewards and researchers."""
    _require_extra()
    from fedanon._console.accounts import Accounts
    from fedanon._console.front import Front
    from fedanon._console.provider import FILE_NAME
    from fedanon._console.server import serving
    from fedanon.core.members.home import Home
    from fedanon.core.spec.dictionary import load_dictionary

    home, front = Home(folder), Front.checked(listen, tls_certificate, tls_key, url, behind_proxy)
    if dictionary:
        load_dictionary(dictionary)
    with serving(home, front, dictionary) as address:
        print(f"The console of {home.card().name} is at {address}")
        if not Accounts(home).all() and not (home.path / FILE_NAME).exists():
            print("It has no account yet. Make one with `fedanon account DIR NAME --role ROLE`.")
        _wait_until_stopped()


@app.command()
def account(
    folder: Folder,
    name: Annotated[str | None, typer.Argument(help="The account to make or replace. Without it, list them.")] = None,
    role: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="officer, steward or researcher. Give one or more.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the account.")] = False,
) -> None:
    """List, make or remove the console's accounts. The password is asked for, or read from standard input."""
    _require_extra()
    from fedanon._console.accounts import Accounts
    from fedanon.core.members.home import Home

    if (role and remove) or (name is None and (role or remove)):
        raise InputError("Give an account's name with either --role or --remove.")
    site, accounts = Home(folder).card().name, Accounts(Home(folder))
    if name is not None and remove:
        accounts.remove(name, login_name())
    elif name is not None:
        accounts.check(name, role or [])
        accounts.set(name, role or [], _password(), login_name())
    listed = [(one.name, ", ".join(one.roles)) for one in accounts.all()]
    print(f"Accounts at {site}: {len(listed)}", *aligned(listed, indent="  "), sep="\n")


def demo_with_consoles(out: Path | None, four_seats: bool | None = None) -> None:
    """Leave a federation running with a request waiting. Its folders go into `out`, or else are removed at the end."""
    _require_extra()
    from fedanon._console.demo import DECIDING, HUB, Demo
    from fedanon._console.front import Front
    from fedanon._console.server import serving
    from fedanon.core.release.folder import require_free

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if out:
            require_free(out)
        print("Starting three generated hospitals and a coordinator.", file=sys.stderr)
        demo = Demo(
            out or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedanon-"))), four_seats=four_seats
        )
        stack.enter_context(demo.running())
        at = {name: stack.enter_context(serving(home, Front("127.0.0.1", 0))) for name, home in demo.homes.items()}
        demo.ask()
        rows = [(at.pop(DECIDING), DECIDING, "officer, steward", "a request waits here: start with officer")]
        rows.append((at.pop(HUB), HUB, "researcher", "watch it, get its files, or compose another"))
        rows += [(address, name, "officer, steward", "its policy approves this one") for name, address in at.items()]
        print("", *aligned([("Open", "Member", "Sign in as", ""), *rows]), sep="\n")
        print(f"\nPassword: {demo.password}\nPress Ctrl-C to stop.")
        _wait_until_stopped()


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


def _require_extra() -> None:
    if not all(map(find_spec, ("argon2", "authlib", "cheroot", "flask", "flask_wtf"))):
        raise InputError("The console needs an extra. Install it with: pip install 'fedanon[console]'")


def _wait_until_stopped() -> None:
    """By Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        sys.stdout.flush()
        while True:
            time.sleep(3600)
