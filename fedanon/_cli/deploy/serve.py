"""`fedanon coordinator` and `fedanon node`."""

from pathlib import Path
from typing import Annotated

import typer

from fedanon._cli.deploy.members import Folder, accept
from fedanon.core.errors import InputError

app = typer.Typer()

JsonLogs = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")]


@app.command()
def coordinator(folder: Folder, json_logs: JsonLogs = False) -> None:
    """Run the coordinator, which relays sealed messages between the nodes."""
    from fedanon._cli.deploy.service import log, run_service
    from fedanon._deployed import home_with
    from fedanon.coordinator.relay import Relay
    from fedanon.coordinator.server import listening
    from fedanon.core.members.home import Member
    from fedanon.core.net.settings import CoordinatorSettings
    from fedanon.core.storage.files import load_file

    home = home_with("coordinator", folder)
    settings = load_file(CoordinatorSettings, home.node_file)

    async def serve(member: Member) -> None:
        import asyncio

        async with listening(Relay(member, settings.timeout), settings.listen, settings.health):
            log.info("%s is listening on %s", member.name, settings.listen)
            await asyncio.Event().wait()

    run_service(home, serve, json_logs)


@app.command()
def node(
    folder: Folder,
    json_logs: JsonLogs = False,
    roster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="First accept it, as `roster accept` does.")
    ] = None,
    fingerprint: Annotated[str | None, typer.Option(metavar="HEX", help="That roster's, as you compared it.")] = None,
) -> None:
    """Run the node of a site, or of a trustee without data. It only dials out, and reconnects by itself."""
    import asyncio

    from fedanon._cli.deploy.service import log, run_service
    from fedanon._deployed import home_with, settings_of
    from fedanon.core.members.home import Member
    from fedanon.party.node.reread import Served
    from fedanon.party.node.serve import Node

    home = home_with("site", folder, also=["trustee"])
    if roster:
        accept(folder, roster, fingerprint)
    elif fingerprint:
        raise InputError("--fingerprint is that of --roster. Give both, or neither.")
    if home.card().role == "trustee":
        settings = settings_of(home)
        run_service(home, lambda member: Node(member, settings.route, {}, settings.timeout).serve(), json_logs)
        return
    served = Served(home)

    async def serve(member: Member) -> None:
        for warning in served.settings.warnings():
            log.warning("%s", warning)
        own = Node(member, served.settings.route, served, served.settings.timeout)
        following = asyncio.create_task(served.follow(own.site.audit, own.note_rereading))
        try:
            await own.serve()
        finally:
            following.cancel()

    run_service(home, serve, json_logs)
