"""`fedanon doctor`."""

from typing import Annotated

import typer

from fedanon._cli.deploy.members import Folder
from fedanon.core.errors import InputError
from fedanon.core.page.terminal import aligned

app = typer.Typer()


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
