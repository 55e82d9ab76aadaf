"""Outside an output's own folders, only its registration knows its kind. All other code asks the output."""

import ast
from pathlib import Path

import pytest

from fedanon.core.outputs import KINDS
from tests.test_layers import MODULES, imported

FOLDERS = {kind.output.split(".")[3] for kind in KINDS}
TABLES = {kind.table for kind in KINDS}
# These tell apart the kinds that share the table [view]. Only the registration and the outputs may read them.
MARKS = {"private", "follows"}
# The registration, and what releases meant that were signed before some defaults changed, which no new kind touches.
KNOW_ALL = {"core.outputs.__init__", "core.release.older"}
# Code that is by its nature about certain outputs. It may import them and read their tables.
ABOUT = {
    "core.release.count": "statistics",  # `fedanon count`
    "core.release.series": "view follow_up",  # `verify` of several folders
    "fedanon._api": "statistics synthetic models",  # Result.statistics, Result.models and Result.synthesize
    "fedanon._cli.results": "synthetic",  # `fedanon synthesize`
    "fedanon._console.composer": "models statistics view",  # the kinds of query and model, and a table's roles
    "fedanon._console.pages.releases": "synthetic",  # the download of its rows
    "party.books.ledger": "view",  # the ledger of views
    "party.officer.catching_up": "view",
    "party.officer.overrides": "view",
    "party.officer.withdrawals": "view",
    "party.outputs.deniable": "view follow_up",  # what the ledger of views refuses to every output
    "party.prepare.check": "view",  # `check --preview`
    "party.prepare.preview": "view",
    "scenarios.attacks": "view follow_up models",
    "scenarios.fitting": "models",
    "scenarios.evaluation": "view follow_up private_view statistics synthetic models",
}


def name_of(module):
    name = ".".join(module)
    return f"fedanon.{name}" if name.startswith("_") else name


def is_outside(module):
    return name_of(module) not in KNOW_ALL and not (module[1:2] == ("outputs",) and module[2] in FOLDERS)


def breaches(name, source):
    about = {own for place, owns in ABOUT.items() if f"{name}.".startswith(f"{place}.") for own in owns.split()}
    for target in imported(source):
        match target.split("."):
            case ["fedanon", "core" | "party", "outputs", folder, *_] if folder in FOLDERS - about:
                yield f"{name} imports {target}"
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=owner, attr=table) if table in TABLES - about and is_named(owner, "release"):
                yield f"{name}:{node.lineno} reads release.{table}"
            case ast.Attribute(value=owner, attr=mark) if mark in MARKS and is_named(owner, "view"):
                yield f"{name}:{node.lineno} tests view.{mark}"
            case (
                ast.Compare(left=ast.Attribute(value=owner, attr="kind" | "table"))
                | ast.Match(subject=ast.Attribute(value=owner, attr="kind" | "table"))
            ) if is_named(owner, "demands", "demand", "output"):
                yield f"{name}:{node.lineno} switches on an output's kind"


def is_named(node, *names):
    return ast.unparse(node).rpartition(".")[2].lstrip("_") in names


def test_only_the_registration_knows_the_kinds():
    outside = {name_of(module): source for module, source in MODULES.items() if is_outside(module)}
    assert len(outside) > 100
    assert [breach for name, source in outside.items() for breach in breaches(name, source)] == []


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("party.node.session", "if job.release.statistics: pass"),
        ("party.outputs.sides", "from fedanon.party.outputs import private_view"),
        ("core.release.outline", "def late():\n    from fedanon.core.outputs.view.plan import describe_view"),
        ("core.release.guarantee", "views = [one for demand in demands if demand.kind == 'view']"),
        ("party.outputs.sides", "match output.demands.kind:\n    case 'view': pass"),
        ("scenarios.attacks.stage", "if release.view.private: pass"),
        ("party.books.ledger", "import fedanon.core.outputs.synthetic.rows"),
    ],
)
def test_a_breach_is_found(name, source):
    assert list(breaches(name, source))


@pytest.mark.parametrize("folder", sorted(FOLDERS - {"follow_up"}))  # which uses the view's
def test_every_output_has_the_same_few_files(folder):
    home = Path(__file__).parents[1] / "core/outputs" / folder
    assert {"output", "settings", "plan", "run", "files", "report"} <= {path.stem for path in home.iterdir()}
