"""The commands of a deployment."""

import typer

from fedanon._cli.deploy import launch, members, officer, serve

app = typer.Typer()
for commands in (members, serve, launch, officer):
    app.add_typer(commands.app)
