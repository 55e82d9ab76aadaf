"""The commands of a deployment."""

import typer

from fedanon._cli.deploy import console, invite, launch, members, officer, serve, status

app = typer.Typer()
for commands in (members, invite, serve, launch, status, officer, console):
    app.add_typer(commands.app)
