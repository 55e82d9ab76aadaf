"""The commands of a deployment."""

import typer

from fedanon._cli.deploy import backup, console, invite, launch, members, officer, proposals, serve, status

app = typer.Typer()
for commands in (members, invite, proposals, serve, launch, status, officer, backup, console):
    app.add_typer(commands.app)
