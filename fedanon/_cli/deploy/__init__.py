"""The commands of a deployment."""

import typer

from fedanon._cli.deploy import launch, members, officer, serve, status

app = typer.Typer()
for commands in (members, serve, launch, status, officer):
    app.add_typer(commands.app)
