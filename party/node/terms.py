"""What the coordinator would like a site to offer: a dictionary, and the releases that its policy is to allow.

A site trusts nothing in these terms. It works out for itself what they would change, and its own people decide.
"""

import base64
import json
import re
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.members.roster import Name
from fedanon.core.net.settings import Address
from fedanon.core.release.load import parse_release
from fedanon.core.spec import limits
from fedanon.core.spec.column import Name as ColumnName
from fedanon.core.spec.dictionary import Dictionary, load_dictionary
from fedanon.core.spec.inline import named_files
from fedanon.core.spec.model import Strict, quoted
from fedanon.core.spec.release import Release
from fedanon.core.spec.text_file import parse_toml, read_text
from fedanon.core.storage.files import validated
from fedanon.party.node.policy import Role

DICTIONARY = "columns.toml"
# A path that stays inside its folder on every system.
_INSIDE = re.compile(r"\w[\w .()+-]{0,100}(/\w[\w .()+-]{0,100}){0,4}")


MOST_RELEASES = 16


class Terms(Strict):
    format: Literal[1, 2] = 2
    note: Annotated[str, Field(max_length=500)] = ""  # the proposer's own words
    launchers: list[Name] = Field(default=[], max_length=128)
    releases: list[str] = Field(default=[], max_length=MOST_RELEASES, repr=False)  # as they travel
    # Format 1 has these in place of releases.
    columns: dict[ColumnName, Annotated[list[Role], Field(max_length=8)]] = Field(default={}, max_length=1000)
    # The dictionary and the files that it names, in base64. Without any, a site keeps the dictionary that it has.
    files: dict[str, str] = Field(default={}, max_length=2001, repr=False)

    def parsed_releases(self) -> list[Release]:
        """Raises InputError unless each is a whole release."""
        return [parse_release(text.encode(errors="replace")) for text in self.releases]

    def dictionary(self) -> Dictionary | None:
        """Raises InputError unless the files make a whole dictionary that names no other file."""
        if not self.files:
            return None
        with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
            folder = Path(scratch)
            self.unpack(folder)
            try:
                named = _named_files(folder / DICTIONARY)
                if lacking := [name for name in named if name not in self.files]:
                    raise InputError(f"the dictionary names the file {quoted(lacking[0])}, which it does not hold.")
                if unshown := sorted(self.files.keys() - {DICTIONARY, *named}):
                    raise InputError(f"it comes with the file {quoted(unshown[0])}, which it does not name.")
                return load_dictionary(folder / DICTIONARY)
            except InputError as error:
                cause = str(error).replace(str(folder / DICTIONARY), DICTIONARY)
                raise InputError(f"The proposed dictionary is faulty, so ask for a new one: {cause}") from None

    def unpack(self, folder: Path) -> None:
        """Write the dictionary and its files into a folder that holds none of them."""
        for name, content in self.files.items():
            if not _INSIDE.fullmatch(name):
                raise InputError(
                    f"The proposed dictionary has a file {quoted(name)}, which is refused. Ask for a new one."
                )
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("xb") as file:
                    file.write(base64.b64decode(content, validate=True))
            except ValueError:
                raise InputError(f"The proposed {name} is damaged. Ask for a new one.") from None
            except OSError as error:
                raise InputError(f"{folder / name} cannot be written: {error.strerror}. Check the disk.") from None


class Invitation(Terms):
    """The first proposal. It is not signed, since there is no roster yet."""

    coordinator: Address


def terms_from(data: bytes) -> Terms:
    try:
        return validated(Terms, json.loads(data), "The proposal")
    except (ValueError, RecursionError):
        raise InputError("The proposal is not valid JSON. Propose it again.") from None


def packed(dictionary: Path) -> dict[str, str]:
    """A dictionary that loads, and the files that it names, as terms hold them."""
    paths = {DICTIONARY: dictionary}
    for name in _named_files(dictionary):
        if not _INSIDE.fullmatch(name) or name == DICTIONARY:
            raise InputError(
                f"{dictionary}: {quoted(name)} cannot be sent to the sites. "
                "Put it in the dictionary's folder or beneath it, and name it by a plain path from there."
            )
        paths[name] = dictionary.parent / name
    return {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items()}


def _named_files(dictionary: Path) -> list[str]:
    names = named_files(parse_toml(read_text(dictionary, limits.MAX_RELEASE_BYTES)))
    return [name.replace("\\", "/").removeprefix("./") for name in names]
