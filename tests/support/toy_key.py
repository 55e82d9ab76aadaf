"""Runs fedanon with one key added to the text of one source file, and looks for that key wherever it should be."""

import sys
import tomllib
from importlib.util import find_spec, module_from_spec
from pathlib import Path

import pytest

TABLE = "class ViewSettings(Rules):\n"
TOY = """\
    petals: Annotated[
        int,
        Key(
            at_least("petals", 3, lowest=1, note="of each group"),
            default=lambda release: 2 * len(release.quasi),
            says="Each group has {} petals.",
            ask=Ask("Petals of a group", start="5"),
        ),
    ] = Field(default=1, le=9)
"""


def add_the_key():
    spec = find_spec("fedanon.core.outputs.view.settings")
    assert spec.name not in sys.modules
    sys.modules[spec.name] = module = module_from_spec(spec)
    exec(Path(spec.origin).read_text(encoding="utf-8").replace(TABLE, TABLE + TOY), vars(module))


def look_for_it(folder):
    from fedanon._cli.deploy.node_file import node_file
    from fedanon._console import accounts
    from fedanon.core.errors import InputError
    from fedanon.core.release.load import release_from_toml
    from fedanon.core.release.plan import describe
    from fedanon.party.node.policy import Policy
    from tests.support.console import QUICK_HASHER, Visitor, app_of, value_of
    from tests.support.federation import POLICY, Federation
    from tests.support.releases import STUDY

    usual, few = release_from_toml(STUDY), release_from_toml(STUDY + "petals = 2")
    assert usual.view.petals == 4 and b'"petals":4' in usual.canonical
    with pytest.raises(InputError, match=r"view\.petals: must be less than or equal to 9"):
        release_from_toml(STUDY + "petals = 10")

    assert "Each group has 2 petals." in describe(few)

    assert list(Policy(**POLICY).objections(few, "hub", 3)) == ["petals is 2, and the least allowed is 3"]
    assert not list(Policy(**POLICY, least_petals=2).objections(few, "hub", 3))
    assert "least_petals = 3 # of each group" in " ".join(node_file("north", "site", "hub:1").split())

    accounts.HASHER, home = QUICK_HASHER, Federation(folder).homes["hub"]
    (home.path / "columns.toml").write_text("columns.age = { type = 'number', min = 0, max = 99 }")
    researcher = Visitor(app_of(home, ["researcher"]), "researcher")
    page = researcher.get("/compose").text
    assert "Petals of a group" in page and value_of("view.petals", page) == "5"
    form = {"name": "toy", "site": ["north", "south", "west"], "dataset": "patients", "persons": "100"}
    form |= {"view": "on", "view.k": "10", "role.age": "quasi", "view.petals": "7"}
    assert "Each group has 7 petals." in researcher.post("/compose", form, action="plan").text
    assert tomllib.loads(researcher.post("/compose", form, action="save").text)["view"]["petals"] == 7


if __name__ == "__main__":
    add_the_key()
    look_for_it(Path(sys.argv[1]))
    print("reached all")
