"""`fedanon init` and `fedanon roster`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedanon._cli.deploy.node_file import node_file
from fedanon._cli.deploy.patients import OneRow, Shares, require_no_visit, whether_shared, who_is_one_patient
from fedanon._cli.display import Checked
from fedanon.core.errors import InputError
from fedanon.core.text import aligned

if TYPE_CHECKING:
    from fedanon.core.members.changes import Change
    from fedanon.core.members.home import Home
    from fedanon.core.members.roster import Roster
    from fedanon.party.node.policy import Policy

app = typer.Typer()
roster_app = typer.Typer(no_args_is_help=True, help="Assemble, change, show and accept the list of members.")

Role = Literal["site", "coordinator", "launcher", "trustee"]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The member's folder.")]
RosterFile = Annotated[Path, typer.Argument(metavar="ROSTER", help="A roster file.")]
NewFile = Annotated[Path, typer.Option(metavar="FILE", help="A new file for the roster.")]
Trustees = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Give it three or four times to choose the seats.")
]

THREE_SEATS = (
    "This roster has three seats. One trustee that runs altered software could read every site's rows while a view is "
    "made, so a site refuses every release unless its policy has require_four_seats = false. "
    "`fedanon roster amend --checked` adds a fourth seat, which needs a fourth operator."
)


@app.command()
def init(
    folder: Folder,
    operator: Annotated[str, typer.Option(metavar="TEXT", help="The institution that runs this member.")],
    coordinator: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where members reach the coordinator.")],
    role: Annotated[
        Role, typer.Option(help="A launcher only asks for releases. A trustee holds one of four seats, and no data.")
    ] = "site",
    name: Annotated[str | None, typer.Option(help="The member's name. By default, the folder's.")] = None,
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="A site's table, in which the id is looked for.")
    ] = None,
    person: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of the patient's id.")] = None,
    one_row: OneRow = False,
    shares: Shares = None,
) -> None:
    """Make a member's keys, its public card and a commented node file."""
    from fedanon.core.members.home import Home
    from fedanon.core.net.settings import check_address
    from fedanon.core.storage.files import save_file

    try:
        check_address(coordinator)
    except ValueError as error:
        raise InputError(f"--coordinator {error}.") from None
    require_local_disk(folder)
    policy, source = None, None if source is None else source_named(source)
    if role == "site":
        policy = _new_policy(source, person, one_row, shares)
    elif source or person or one_row or shares is not None:
        raise InputError(f"A {role} has no patients. Leave out the options about them.")
    card = (home := Home(folder)).create(name or folder.resolve().name, role, operator)
    save_file(home.node_file, node_file(card.name, card.role, coordinator, source, None, policy).encode())
    print(f"Made the {card.role} {card.name}. Its keys are in {home.key_file}, which never leaves this machine.")
    print(f"Send {home.card_file} to whoever assembles the roster, and look over {home.node_file}.")


def require_local_disk(folder: Path) -> None:
    from fedanon.core.storage.system import network_share

    if fault := network_share(folder):
        raise InputError(fault)


def source_named(source: str) -> str:
    """A --source as a node file must name it, which is read from another folder."""
    from fedanon.party.sources.mapping import locate

    if not source.strip() or not source.isprintable():
        raise InputError("--source must name the site's table, as a file or a database.")
    return str(locate(source, Path.cwd()))


def _new_policy(source: str | None, person: str | None, one_row: bool, shares: bool | None) -> "Policy":
    from fedanon.party.node.policy import NO_PERSON, Policy

    if person and one_row:
        raise InputError("Give either --person or --one-row-per-person.")
    if person and source:
        require_no_visit(source, person)
    facts = {"person": person} if person else who_is_one_patient(source, one_row, may_name_id=True)
    policy = Policy.model_validate(facts | {"shares_patients": whether_shared(shares) is not False})
    if policy.person:
        print(f"Rows with the same {policy.person} count as one patient.")
    elif not policy.one_row_per_person:
        print(f"notice: until a proposal names the id, the policy refuses all, as {NO_PERSON}.", file=sys.stderr)
    return policy


app.add_typer(roster_app, name="roster")


@roster_app.command()
def create(
    cards: Annotated[list[Path], typer.Argument(metavar="CARD...", help="Every member's card.json.")],
    out: NewFile,
    trustee: Trustees = None,
    key_bits: Annotated[int, typer.Option(help="The length of the Paillier key: 2048, 3072 or 4096.")] = 3072,
    checked: Checked = None,
) -> None:
    """Assemble a new federation's roster."""
    from fedanon.core.members.roster import KEY_BITS, Card, Roster
    from fedanon.core.storage.files import load_file

    if key_bits not in KEY_BITS:
        raise InputError("--key-bits must be 2048, 3072 or 4096.")
    _write(Roster.assemble([load_file(Card, card) for card in cards], trustee or (), key_bits, checked), out)


@roster_app.command()
def amend(
    roster: RosterFile,
    out: NewFile,
    add: Annotated[
        list[Path] | None, typer.Option(metavar="CARD", help="A new member's card, or a member's new card.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A member that leaves.")] = None,
    trustee: Trustees = None,
    checked: Annotated[bool, typer.Option("--checked", help="Add a fourth seat to three.")] = False,
) -> None:
    """Write the next roster: add or remove members, replace keys, move seats, or add a fourth."""
    from fedanon.core.members.changes import Change
    from fedanon.core.members.roster import Card, Roster
    from fedanon.core.storage.files import load_file

    old = load_file(Roster, roster)
    if not (add or remove or trustee or (checked and not old.has_four_seats)):
        raise InputError("Nothing would change. Give --add, --remove or --trustee, or --checked for a fourth seat.")
    cards = [load_file(Card, card) for card in add or ()]
    new = old.amended(cards, remove or (), trustee or (), checked)
    _say_effects(Change.between(old, new))
    _write(new, out)


@roster_app.command()
def show(
    roster: Annotated[Path, typer.Argument(metavar="ROSTER", help="A roster file, or a member's folder.")],
) -> None:
    """Show a roster's members, seats and fingerprint."""
    from fedanon.core.members.home import Home
    from fedanon.core.members.roster import Roster
    from fedanon.core.storage.files import load_file

    _show(load_file(Roster, Home(roster).roster_file if roster.is_dir() else roster))


@roster_app.command()
def accept(
    folder: Folder,
    roster: RosterFile,
    fingerprint: Annotated[
        str | None, typer.Option(metavar="HEX", help="As you compared it with every other operator. Else it asks.")
    ] = None,
) -> None:
    """Make a roster this member's own. A running node or coordinator takes it up by itself."""
    from fedanon.core.members.changes import Change
    from fedanon.core.members.home import Home
    from fedanon.core.members.roster import KEY_BITS, Roster, same_fingerprint
    from fedanon.core.storage.files import load_file

    home, new = Home(folder), load_file(Roster, roster)
    _warn_of_three_seats(new)
    if home.roster_file.exists() and (old := load_file(Roster, home.roster_file)).serial < new.serial:
        _say_effects(Change.between(old, new), home)
    if fingerprint is None:
        _show(new)
        fingerprint = _ask_fingerprint()
    if not same_fingerprint(fingerprint, new.fingerprint):
        raise InputError(f"{roster} has another fingerprint. Do not accept it: ask the other operators for theirs.")
    if new.key_bits not in KEY_BITS:
        raise InputError(f"{roster} asks for a Paillier key of {new.key_bits} bits. Ask for one with 2048 or more.")
    home.accept(new)
    card = home.card()
    if card.name in new.nodes:
        from fedanon.party.books.records import AuditLog

        AuditLog(home.state, card.name).note(
            "roster", serial=new.serial, fingerprint=new.fingerprint, seats=new.trustees
        )
    print(f"{card.name} has accepted roster number {new.serial}.")


@roster_app.command()
def rotate(folder: Folder) -> None:
    """Make new keys for a member. They come into use with the roster that lists them, and ledgers stay."""
    from fedanon.core.members.changes import Change
    from fedanon.core.members.home import Home
    from fedanon.core.members.roster import Roster
    from fedanon.core.storage.files import load_file

    home = Home(folder)
    if home.roster_file.exists():
        _say_effects(Change.of_new_keys(load_file(Roster, home.roster_file), home.card().name), home)
    card = home.rotate()
    print(f"{card.name} has new keys waiting. Send {home.card_file} to whoever assembles the roster, who runs:")
    print(f"  fedanon roster amend ROSTER --add {shlex.quote(str(home.card_file))} --out FILE")


def _say_effects(change: "Change", home: "Home | None" = None) -> None:
    """A fault in a site's files must not keep it from replacing its keys."""
    from fedanon.core.text import printable
    from fedanon.party.officer.books import Books
    from fedanon.party.officer.changes import affected

    effects = change.effects()
    try:
        if home and home.node_file.exists() and home.card().role == "site":
            effects += affected(Books(home, ""), change)
    except InputError as error:
        effects.append(f"What it affects at this site is not known, since {error}")
    print("Once the new roster is accepted:", *map(printable, effects), sep="\n  ")


def _warn_of_three_seats(roster: "Roster") -> None:
    if not roster.has_four_seats:
        print(f"warning: {THREE_SEATS}", file=sys.stderr)


def _ask_fingerprint() -> str:
    try:
        return input("Compare it with every other operator, by telephone or in person. Type the one that they have: ")
    except EOFError:
        raise InputError("No fingerprint was typed, so the roster is not accepted. Give --fingerprint.") from None


def _write(roster: "Roster", out: Path) -> None:
    from fedanon.core.storage.files import save_file

    if out.exists():
        raise InputError(f"{out} exists, and is never overwritten. Choose another --out.")
    save_file(out, roster, public=True)
    _show(roster)
    _warn_of_three_seats(roster)


def _show(roster: "Roster") -> None:
    from fedanon.core.release.guarantee import in_a_line

    print(f"Roster number {roster.serial}, with a Paillier key of {roster.key_bits} bits")
    rows = [
        (card.name, card.role, "trustee" if card.name in roster.trustees else "", card.fingerprint[:16], card.operator)
        for card in roster.members
    ]
    print(*aligned(rows, indent="  "), sep="\n")
    print(in_a_line(roster.has_four_seats))
    print(f"Fingerprint: {roster.fingerprint}")
