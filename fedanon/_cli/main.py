"""The `fedanon` command: its sub-commands, and the turning of errors into exit codes."""

import io
import os
import sys
from typing import Annotated

import typer

from fedanon._cli import deploy, evaluate, local, prepare, results, scenario
from fedanon.core.errors import FedanonError, describe
from fedanon.core.tuning import tune_process

app = typer.Typer(
    help="Publish one anonymous view and private statistics from several sites, without pooling their rows.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback that shows local variables could show rows.
    pretty_exceptions_enable=False,
)
for commands in (local, prepare, results, evaluate, scenario, deploy):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from fedanon.core.net.version import in_words, own_presence

        print(in_words(own_presence()))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    # gRPC's own log repeats, less clearly, what the errors here say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has ε
    try:
        app(prog_name="fedanon")
    except FedanonError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(error.exit_code) from None
    except Exception as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        raise SystemExit(FedanonError.exit_code) from None
