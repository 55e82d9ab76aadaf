"""`fedanon invite` and `fedanon join`."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedanon._cli.deploy.members import Folder, init, require_local_disk, source_named
from fedanon._cli.deploy.node_file import node_file
from fedanon._cli.deploy.patients import OneRow, Shares, require_no_visit, whether_shared, who_is_one_patient
from fedanon._cli.deploy.proposals import DictionaryFile, Launchers, Releases, written
from fedanon.core.errors import InputError

if TYPE_CHECKING:
    from fedanon.party.node.policy import Policy
    from fedanon.party.node.terms import Invitation
    from fedanon.party.node.widening import Circumstances

app = typer.Typer()


@app.command()
def invite(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the invitation.")],
    dictionary: DictionaryFile = None,
    release: Releases = None,
    launcher: Launchers = None,
) -> None:
    """Write the coordinator's invitation, from which `join` makes a site's folder."""
    from fedanon._deployed import home_with, settings_of
    from fedanon.core.storage.files import save_file
    from fedanon.party.node.terms import Invitation

    if out.exists() or out.suffix == ".toml":
        raise InputError(f"--out must be a new file, such as invitation.json. {out} is not, or is named as TOML.")
    if not (dictionary or release):
        raise InputError("An invitation needs --release, --dictionary or both.")
    home = home_with("coordinator", folder)
    address, launchers = settings_of(home).coordinator, launcher or [home.card().name]
    save_file(
        out, data := written(Invitation, dictionary, release, coordinator=address, launchers=launchers), public=True
    )
    print(f"Send {out} to each site. It holds no secret.")
    if agreed := Invitation.model_validate_json(data).dictionary():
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
    one_row: OneRow = False,
    shares: Shares = None,
) -> None:
    """Make a site's folder from an invitation: its keys, the dictionary, and a policy that allows its releases."""
    from fedanon.core.members.home import Home
    from fedanon.core.release.plan import as_text
    from fedanon.core.storage.files import load_file, save_file
    from fedanon.party.node.change_words import dictionary_in_words, policy_in_words
    from fedanon.party.node.policy import Policy
    from fedanon.party.node.rewriting import DICTIONARY_FOLDER
    from fedanon.party.node.terms import DICTIONARY, Invitation
    from fedanon.party.node.widening import Circumstances
    from fedanon.party.officer.proposals import RULES

    if trustee == (source is not None):
        raise InputError("Give either --source SOURCE to join as a site, or --trustee to join without data.")
    invited = load_file(Invitation, invitation)
    if source is None:
        init(folder, operator, invited.coordinator, "trustee", name)
        return
    require_local_disk(folder)
    agreed, source = invited.dictionary(), source_named(source)
    if (folder / DICTIONARY_FOLDER).exists():
        raise InputError(f"{folder / DICTIONARY_FOLDER} exists, and is never overwritten. Choose another folder.")
    with tempfile.TemporaryDirectory(prefix="fedanon-") as nothing_spent:
        # Fewer sites or seats are a matter for a proposal, once there is a roster.
        at = Circumstances(Policy().fewest_sites, True, Path(nothing_spent), "patients", agreed)
        own, policy, refused = _first_policy(invited, at, source, one_row, shares)
    plan = {RULES: policy_in_words(own, policy), "The definitions": dictionary_in_words(None, agreed) if agreed else []}
    print(as_text({heading: items for heading, items in plan.items() if items}))
    if sys.stdin.isatty() and not typer.confirm("The invitation is not signed. Join with these rules?"):
        raise InputError("Nothing was made. Ask the coordinator's operator for another invitation.")

    card = (home := Home(folder)).create(name or folder.resolve().name, "site", operator)
    invited.unpack(folder / DICTIONARY_FOLDER)
    dictionary = f"{DICTIONARY_FOLDER}/{DICTIONARY}" if agreed else None
    save_file(home.node_file, node_file(card.name, "site", invited.coordinator, source, dictionary, policy).encode())
    for objection in refused:
        print(f"warning: the policy in {home.node_file} still refuses {objection}.", file=sys.stderr)
    print(f"Made the site {card.name}. Its keys are in {home.key_file}, which never leaves this machine.")
    print(f"The rules are in {home.node_file}. Each release waits for an officer.")
    print(f"Send {home.card_file} to the coordinator's operator.")
    if agreed:
        print(f"Compare this with the other sites:\nDictionary: {agreed.fingerprint}")


def _first_policy(
    invited: "Invitation", at: "Circumstances", source: str, one_row: bool, shares: bool | None
) -> "tuple[Policy, Policy, list[str]]":
    """What the site says of itself, that together with what the invitation needs, and what even this refuses."""
    from fedanon.core.text import printable
    from fedanon.party.node.policy import Policy
    from fedanon.party.node.widening import objections_to, widened

    releases = invited.parsed_releases()
    persons = [one.person for one in (*releases, at.dictionary) if one and one.person]
    facts: dict[str, Any] = {} if persons else who_is_one_patient(source, one_row, may_name_id=False)
    if persons:
        require_no_visit(source, persons[0].id)
    named: dict[str, Any] = {"person": persons[0].id} if persons else {}
    sharing, apart = (Policy(**facts, **named, shares_patients=one) for one in (True, False))
    if objections_to(sharing, releases, at) != objections_to(apart, releases, at):
        shares = whether_shared(shares)
    own, start = Policy(**facts, shares_patients=shares is not False), apart if shares is False else sharing
    policy = widened(start, invited, releases, at)
    if shares is None:  # nobody has agreed that a shared patient may count twice
        policy = policy.model_copy(update={"scopes": [scope for scope in policy.scopes if scope != "site"]})
    if persons and persons[0].scope not in (*policy.scopes, "site"):
        policy = policy.model_copy(update={"scopes": [*policy.scopes, persons[0].scope]})
    return own, policy, list(map(printable, objections_to(policy, releases, at)))
