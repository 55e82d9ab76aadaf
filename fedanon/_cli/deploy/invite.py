"""`fedanon invite` and `fedanon join`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedanon._cli.deploy.members import Folder, init
from fedanon._cli.deploy.node_file import node_file
from fedanon.core.errors import InputError

app = typer.Typer()

DICTIONARY_FOLDER = "dictionary"


@app.command()
def invite(
    folder: Folder,
    dictionary: Annotated[Path, typer.Option(metavar="FILE", help="The agreed definitions of the columns.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the invitation.")],
    release: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A release whose columns and roles to propose.")
    ] = None,
    launcher: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Who will ask for releases. By default, the coordinator.")
    ] = None,
) -> None:
    """Write the coordinator's invitation, from which `join` makes a site's folder."""
    from fedanon._deployed import home_with, settings_of
    from fedanon.core.release.load import load_release
    from fedanon.core.spec.dictionary import load_dictionary
    from fedanon.core.storage.files import LARGEST, save_file, validated
    from fedanon.party.node.invitation import Invitation, packed, roles_in

    if out.exists() or out.suffix == ".toml":
        raise InputError(f"--out must be a new file, such as invitation.json. {out} is not, or is named as TOML.")
    home, agreed = home_with("coordinator", folder), load_dictionary(dictionary)
    releases = {path: load_release(path) for path in release or ()}
    for path, loaded in releases.items():
        if reasons := list(agreed.objections(loaded)):
            raise InputError(f"{path}: every site would refuse it under this dictionary: {'; '.join(reasons)}.")
    fields = {
        "coordinator": settings_of(home).coordinator,
        "launchers": launcher or [home.card().name],
        "columns": roles_in(list(releases.values())),
        "files": packed(dictionary),
    }
    data = validated(Invitation, fields, "The invitation").model_dump_json(indent=2).encode()
    if len(data) > LARGEST:
        raise InputError(f"The invitation would exceed {LARGEST // 2**20} MiB. Use smaller or built-in hierarchies.")
    save_file(out, data, public=True)
    print(f"Send {out} to each site. It holds no secret.")
    print(f"Dictionary: {agreed.fingerprint}")


@app.command()
def join(
    invitation: Annotated[Path, typer.Argument(metavar="INVITATION", help="The file from `fedanon invite`.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the site.")],
    operator: Annotated[str, typer.Option(metavar="TEXT", help="The institution that runs this site.")],
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="The site's table: a file or a database.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The site's name. By default, the folder's.")] = None,
    trustee: Annotated[bool, typer.Option("--trustee", help="Join as a trustee without data, not as a site.")] = False,
) -> None:
    """Make a site's folder from an invitation: its keys, the dictionary, and a policy to review."""
    import tomlkit

    from fedanon.core.members.home import Home
    from fedanon.core.storage.files import load_file, save_file
    from fedanon.core.text import printable
    from fedanon.party.node.invitation import DICTIONARY, Invitation
    from fedanon.party.sources.mapping import locate

    if trustee == (source is not None):
        raise InputError("Give either --source SOURCE to join as a site, or --trustee to join without data.")
    invited = load_file(Invitation, invitation)
    if source is None:
        init(folder, operator, invited.coordinator, "trustee", name)
        return
    agreed = invited.dictionary()
    if (folder / DICTIONARY_FOLDER).exists():
        raise InputError(f"{folder / DICTIONARY_FOLDER} exists, and is never overwritten. Choose another folder.")
    if not source.strip() or not source.isprintable():
        raise InputError("--source must name the site's table, as a file or a database.")
    card = (home := Home(folder)).create(name or folder.resolve().name, "site", operator)
    invited.unpack(folder / DICTIONARY_FOLDER)
    settings: Any = tomlkit.parse(node_file(card.name, "site", invited.coordinator))
    dataset = settings["datasets"]["patients"]
    dataset.update(source=str(locate(source, Path.cwd())), dictionary=f"{DICTIONARY_FOLDER}/{DICTIONARY}")
    dataset["policy"].update({"launchers": invited.launchers} | ({"person": agreed.person.id} if agreed.person else {}))
    dataset["policy"]["columns"].update(invited.columns)
    save_file(home.node_file, settings.as_string().encode())
    print(f"Made the site {card.name}. Its keys are in {home.key_file}, which never leaves this machine.")
    print(f"The invitation proposes that {', '.join(invited.launchers) or 'nobody'} may ask for releases, which read:")
    for column, roles in invited.columns.items():
        print(printable(f"  {column} as {' or '.join(roles)}"))
    if not invited.columns:
        print("  no column, until you list some")
    print(f"Review {home.node_file} and {folder / DICTIONARY_FOLDER / DICTIONARY}. Each release waits for an officer.")
    print(f"Send {home.card_file} to the coordinator's operator, and compare this with the other sites:")
    print(f"Dictionary: {agreed.fingerprint}")
