"""A member's folder together with its node file, whose keys depend on the member's role."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Role
from fedanon.core.net.launcher import Launcher
from fedanon.core.net.settings import CoordinatorSettings, Settings
from fedanon.core.storage.files import load_file

if TYPE_CHECKING:
    from fedanon.core.spec.dictionary import Dictionary
    from fedanon.party.node.config import SiteSettings


def home_with(role: Role, folder: Path, also: Sequence[Role] = ()) -> Home:
    home = Home(folder)
    if (card := home.card()).role not in (role, *also):
        needed = " or ".join(f"a {one}'s" for one in (role, *also))
        raise InputError(f"{folder} is the folder of {card.name}, a {card.role}. This command needs {needed}.")
    return home


def failed_checks_at(home: Home) -> list[str]:
    """In words, from this member's own record and whatever the coordinator says: those that no release has followed."""
    from fedanon.coordinator.journal import Journal
    from fedanon.party.books.runs import FailedChecks

    if (card := home.card()).role == "launcher":
        return []
    record = Journal(home.state) if card.role == "coordinator" else FailedChecks(home.state, card.name)
    return [check.text for check in record.failed_checks()]


def site_settings(home: Home) -> "SiteSettings":
    from fedanon.party.node.config import SiteSettings

    return load_file(SiteSettings, home.node_file)


def settings_of(home: Home) -> Settings:
    if (role := home.card().role) == "site":
        return site_settings(home)
    return load_file(CoordinatorSettings if role == "coordinator" else Settings, home.node_file)


def launcher_at(folder: Path) -> Launcher:
    """Any member can ask the coordinator. Each site's policy says whose releases it takes."""
    home = Home(folder)
    member, settings = home.member(), settings_of(home)
    return Launcher(member, settings.route, settings.timeout)


def dictionary_at(folder: Path, dataset: str, given: Path | None) -> "Dictionary":
    """The one that is given, or else a site's own, or else columns.toml in the member's folder."""
    from fedanon.core.spec.dictionary import load_dictionary

    home = Home(folder)
    own = site_settings(home).datasets.get(dataset) if home.card().role == "site" else None
    path = given or folder / ((own and own.dictionary) or "columns.toml").replace("\\", "/")
    if not given and not path.exists():
        raise InputError(f"A count needs the sites' dictionary. Copy it to {path}, or name it with --dictionary.")
    return load_dictionary(path)


def request_id(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InputError("That is not a request's id. Copy it from `fedanon run` or `fedanon status`.") from None
