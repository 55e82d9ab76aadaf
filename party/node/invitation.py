"""The coordinator's invitation: its address, the dictionary, and the columns that it would like a site to offer.

It is not signed, and a site trusts nothing in it. All that it becomes is files for the site's own people to review.
"""

import base64
import re
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.members.roster import Name
from fedanon.core.net.settings import Address
from fedanon.core.spec import limits
from fedanon.core.spec.column import Name as ColumnName
from fedanon.core.spec.dictionary import Dictionary, load_dictionary
from fedanon.core.spec.inline import named_files
from fedanon.core.spec.model import Strict, quoted
from fedanon.core.spec.release import Release
from fedanon.core.spec.text_file import parse_toml, read_text
from fedanon.party.node.policy import Role, roles_needed

DICTIONARY = "columns.toml"
# A path that stays inside its folder on every system.
_INSIDE = re.compile(r"\w[\w .()+-]{0,100}(/\w[\w .()+-]{0,100}){0,4}")


class Invitation(Strict):
    format: Literal[1] = 1
    coordinator: Address
    launchers: list[Name] = Field(max_length=128)
    columns: dict[ColumnName, Annotated[list[Role], Field(max_length=8)]] = Field(max_length=1000)
    files: dict[str, str] = Field(max_length=2001, repr=False)  # the dictionary and those that it names, in base64

    def dictionary(self) -> Dictionary:
        """Raises InputError unless the files make a whole dictionary that names no other file."""
        with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
            folder = Path(scratch)
            self.unpack(folder)
            try:
                if lacking := [name for name in _named_files(folder / DICTIONARY) if name not in self.files]:
                    raise InputError(f"the dictionary names the file {quoted(lacking[0])}, which it does not hold.")
                return load_dictionary(folder / DICTIONARY)
            except InputError as error:
                cause = str(error).replace(str(folder / DICTIONARY), DICTIONARY)
                raise InputError(f"The invitation is faulty, so ask for a new one: {cause}") from None

    def unpack(self, folder: Path) -> None:
        """Write the dictionary and its files into a folder that holds none of them."""
        for name, content in self.files.items():
            if not _INSIDE.fullmatch(name):
                raise InputError(f"The invitation has a file {quoted(name)}, which is refused. Ask for a new one.")
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("xb") as file:
                    file.write(base64.b64decode(content, validate=True))
            except ValueError:
                raise InputError(f"The invitation's {name} is damaged. Ask for a new one.") from None
            except OSError as error:
                raise InputError(f"{folder / name} cannot be written: {error.strerror}. Check the disk.") from None


def packed(dictionary: Path) -> dict[str, str]:
    """A dictionary that loads, and the files that it names, as an invitation holds them."""
    paths = {DICTIONARY: dictionary}
    for name in _named_files(dictionary):
        if not _INSIDE.fullmatch(name) or name == DICTIONARY:
            raise InputError(
                f"{dictionary}: {quoted(name)} cannot go into an invitation. "
                "Put it in the dictionary's folder or beneath it, and name it by a plain path from there."
            )
        paths[name] = dictionary.parent / name
    return {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items()}


def roles_in(releases: list[Release]) -> dict[str, list[Role]]:
    """By column that these releases read, the roles that a policy must give it."""
    uses = [use for release in releases for use in roles_needed(release)]
    return {name: sorted({role for used, role in uses if used == name}) for name, _ in uses}


def _named_files(dictionary: Path) -> list[str]:
    names = named_files(parse_toml(read_text(dictionary, limits.MAX_RELEASE_BYTES)))
    return [name.replace("\\", "/").removeprefix("./") for name in names]
