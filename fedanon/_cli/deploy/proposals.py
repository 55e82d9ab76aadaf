"""`fedanon propose`, and deciding on a proposal with `fedanon approve`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedanon._cli.deploy.members import Folder
from fedanon.core.errors import InputError

if TYPE_CHECKING:
    from fedanon.party.officer import Officer

app = typer.Typer()

DictionaryFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The agreed definitions. By default, those that the releases name."),
]
Releases = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A release that the policies are to allow.")]
Launchers = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Who will ask for releases. By default, the coordinator.")
]
REREAD_SECONDS = 30


@app.command()
def propose(
    folder: Folder,
    dictionary: DictionaryFile = None,
    release: Releases = None,
    launcher: Launchers = None,
    site: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A site to ask. By default, all.")] = None,
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The data set, as node files name it.")] = "patients",
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the officers.")] = "",
) -> None:
    """Send the sites a change of dictionary or policy, which each officer accepts or declines."""
    from fedanon._blocking import block_on
    from fedanon._deployed import home_with, launcher_at
    from fedanon.core.net.proposal import sign_proposal
    from fedanon.party.node.terms import Terms

    if not (dictionary or release or launcher):
        raise InputError("Nothing is proposed. Give --release, --dictionary or --launcher.")
    asker = launcher_at(home_with("coordinator", folder).path)
    hub = asker.member
    if strangers := [name for name in launcher or () if name not in hub.roster.cards]:
        raise InputError(f"--launcher {strangers[0]!r:.80} is not on the roster. Add it with `fedanon roster amend`.")
    terms = written(Terms, dictionary, release, note=note, launchers=launcher or [hub.name] * bool(release))
    block_on(asker.propose(sign_proposal(hub, terms, site or hub.roster.sites, dataset)))
    print(f"Proposed to {', '.join(site or hub.roster.sites)}. It replaces any earlier proposal that waits there.")
    print("`fedanon status` shows each answer. A release that it is for can be asked for at once, and waits.")


def written(model: Any, dictionary: Path | None, paths: list[Path] | None, **fields: Any) -> bytes:
    """Terms of this model, with the dictionary and releases inside, once they are shown to fit together."""
    from fedanon.core.release.load import load_release
    from fedanon.core.spec import limits
    from fedanon.core.spec.dictionary import load_dictionary
    from fedanon.core.spec.text_file import parse_toml, read_text
    from fedanon.core.storage.files import LARGEST, validated
    from fedanon.party.node.terms import packed

    releases = {path: load_release(path) for path in paths or ()}
    for path in () if dictionary else releases:
        if named := parse_toml(read_text(path, limits.MAX_RELEASE_BYTES)).get("dictionary"):
            dictionary = path.parent / named.replace("\\", "/")
    if dictionary:
        agreed = load_dictionary(dictionary)
        for path, loaded in releases.items():
            if reasons := list(agreed.objections(loaded)):
                raise InputError(f"{path}: every site would refuse it under {dictionary}: {'; '.join(reasons)}.")
        fields["files"] = packed(dictionary)
    fields["releases"] = [loaded.canonical.decode() for loaded in releases.values()]
    data: bytes = validated(model, fields, "What is proposed").model_dump_json(indent=2).encode()
    if len(data) > LARGEST:
        raise InputError(f"It would exceed {LARGEST // 2**20} MiB. Give fewer releases, or smaller hierarchies.")
    return data


def decide_on_proposal(officer: "Officer", code: str, yes: bool) -> None:
    from fedanon.core.release.plan import as_text

    [proposal] = officer.proposals.pending(code)
    print(as_text(proposal.plan))
    if not yes and not sys.stdin.isatty():
        raise InputError("Nothing was changed, as there is no terminal to ask on. Add --yes to accept.")
    if not yes and not typer.confirm("Accept this proposal?"):
        print("Nothing was decided. To refuse the proposal, give its code and --decline REASON.")
    elif officer.proposals.accept(code, proposal.seal):
        print(f"Accepted, and written into {officer.books.home.node_file}.")
        _wait_until_in_force(officer)
    else:
        print("Nothing changes until a second officer has accepted it too.")


def _wait_until_in_force(officer: "Officer") -> None:
    """So that the next request is shown under the new policy."""
    from fedanon._deployed import site_settings

    deadline = time.monotonic() + REREAD_SECONDS
    while officer.books.in_force().settings != site_settings(officer.books.home) and time.monotonic() < deadline:
        time.sleep(0.1)
