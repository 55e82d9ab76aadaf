"""`fedanon status` and `doctor`: how the federation stands, and what keeps this member from it."""

from typing import Annotated

import typer

from fedanon._cli.deploy.members import Folder
from fedanon.core.errors import InputError
from fedanon.core.text import aligned

app = typer.Typer()


@app.command()
def status(folder: Folder) -> None:
    """Show who is connected, which releases wait or run, and how the last ones ended."""
    from fedanon._blocking import block_on
    from fedanon._deployed import failed_checks_at, launcher_at
    from fedanon.core.net.status import status_of
    from fedanon.core.release.guarantee import in_a_line

    launcher = launcher_at(folder)
    for text in failed_checks_at(launcher.member.home):
        print(f"warning: {text}", flush=True)
    found = status_of(launcher.member.roster, overview := block_on(launcher.overview()))
    rows = [(one.name, "connected" if one.connected else "not connected", one.software) for one in found.members]
    print(*aligned(rows), *found.dictionaries, in_a_line(launcher.member.roster.has_four_seats), sep="\n")
    for warning in found.warnings:
        print(f"warning: {warning}")
    if overview.proposal:
        print("\nThe latest proposal:", *aligned(sorted(overview.proposal.items()), indent="  "), sep="\n")
    print(f"\nPending releases: {len(found.pending)}")
    for request in found.pending:
        print(f"  {request.id}  {request.name}, from {request.launcher}: {request.text}")
    if found.recent:
        print("\nRecent outcomes, newest first:")
    for request in found.recent:
        when = f"{request.ended:%Y-%m-%d %H:%M} UTC" if request.ended else "earlier"
        print(f"  {request.id}  {when}  {request.name}, from {request.launcher}: {request.text}")


@app.command()
def doctor(
    folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print the checks as JSON.")] = False
) -> None:
    """Test a member's address, proxy, certificate, clock, versions and data source, and say what to fix."""
    import json
    from dataclasses import asdict

    from fedanon._health import check_health

    checks = check_health(folder)
    if as_json:
        print(json.dumps([asdict(check) for check in checks], indent=2))
    else:
        print(*aligned((check.result, check.name, check.text) for check in checks), sep="\n")
    if faulty := [check.name for check in checks if check.result == "fault"]:
        raise InputError(f"Fix this, and run it again: {', '.join(faulty)}.")
