"""The package's layout: imports point only down, and every folder ships."""

import ast
import graphlib
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A layer may import itself and those with a greater number.
DEPTHS = {"fedanon": 0, "scenarios": 1, "party": 2, "coordinator": 2, "core": 3, "crypto": 4, "protos": 5}
SOURCES = sorted(path for layer in DEPTHS for path in (ROOT / layer).rglob("*.py"))
# Inside these folders, each entry imports only those after it. Entries on one line do not import each other.
ORDERS = {
    "core": [
        "net",
        "release",
        "outputs",
        "members",
        "page",
        "protocol",
        "storage",
        "spec",
        "errors text arrays tuning",
    ],
    "core.outputs": ["synthetic", "private_view", "follow_up", "statistics", "view", "base ragged"],
    "core.outputs.view": [
        "output",
        "run",
        "report",
        "verify",
        "tree",
        "log",
        "files",
        "opening",
        "state",
        "requirements",
    ],
    "party": ["officer", "node", "prepare", "outputs", "books", "upgrades", "tables", "sources"],
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ("." * node.level + f"{node.module}.{alias.name}" for alias in node.names)


def faults(layer, source):
    for name in imported(source):
        top, second, *_ = *name.split("."), ""
        target = second if second in DEPTHS else "fedanon"
        if not top or top in DEPTHS.keys() - {"fedanon"}:
            yield f"{name}: import it as fedanon.<layer>, or a second copy is loaded"
        elif top in ("pickle", "marshal", "shelve"):
            yield f"{name}: nothing is ever unpickled"
        elif top == "fedanon" and target != layer and DEPTHS[target] <= DEPTHS[layer]:
            yield f"{name}: {layer} may not import {target}"


def test_imports_point_only_down():
    found = [(path, fault) for path in SOURCES for fault in faults(path.relative_to(ROOT).parts[0], path.read_text())]
    assert not found


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("party", "import fedanon.coordinator.relay"),
        ("coordinator", "def late():\n    from fedanon import party"),
        ("crypto", "from fedanon.core.errors import InputError"),
        ("core", "from fedanon import simulate"),
        ("core", "from crypto import prg"),
        ("core", "from ..party import table"),
        ("core", "import pickle"),
    ],
)
def test_a_wrong_import_is_found(layer, source):
    assert list(faults(layer, source))


def module_of(path):
    steps = path.relative_to(ROOT).with_suffix("").parts
    return steps[1:] if steps[0] == "fedanon" else steps


MODULES = {module_of(path): path.read_text() for path in SOURCES}


def sibling_imports(modules):
    """By folder, which of its entries import which others. Late imports and those for type checking count."""
    graphs = defaultdict(lambda: defaultdict(set))
    for module, source in modules.items():
        for name in imported(source):
            top, *steps = name.split(".")
            homes = [(*steps, "__init__"), (*steps,), (*steps[:-1],), (*steps[:-1], "__init__")]
            target = next((home for home in homes if home in modules), module)
            if top == "fedanon" and target != module:
                depth = next(
                    depth for depth, (own, other) in enumerate(zip(module, target, strict=False)) if own != other
                )
                graphs[".".join(module[:depth])][module[depth]].add(target[depth])
    return graphs


def loops(modules):
    for folder, graph in sibling_imports(modules).items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield folder, error.args[1]


def out_of_order(modules):
    graphs = sibling_imports(modules)
    for folder, order in ORDERS.items():
        rows = {name: row for row, names in enumerate(order) for name in names.split()}
        for entry, targets in graphs[folder].items():
            yield from ((folder, entry, to) for to in targets if entry in rows and rows.get(to, 99) <= rows[entry])


def test_siblings_never_import_each_other():
    assert not list(loops(MODULES))


def test_core_and_party_keep_their_order():
    assert not list(out_of_order(MODULES))
    for folder in ("core", "party"):
        entries = {module[1] for module in MODULES if module[0] == folder} - {"__init__"}
        assert entries == set(" ".join(ORDERS[folder]).split())


@pytest.mark.parametrize(
    ("module", "source", "finder"),
    [
        ("core.spec.view", "if TYPE_CHECKING:\n    from fedanon.core.spec.release import Release", loops),
        ("crypto.prg", "def late():\n    from fedanon.crypto import argmax", loops),
        ("core.storage.database", "import fedanon.core.page.markup", out_of_order),
        ("party.books.approvals", "from fedanon.party.prepare.guess import guess", out_of_order),
    ],
)
def test_a_loop_or_a_step_up_is_found(module, source, finder):
    assert list(finder(MODULES | {tuple(module.split(".")): source}))


@pytest.mark.parametrize(
    ("call", "home"),
    [
        (r"\.open_(bits|sums)\(", "core.protocol.opening"),
        (r"\.decrypt_part\(", "core.outputs.statistics.total"),
        (r"run\.openings\.", "core.protocol.context"),
    ],
)
def test_secrets_are_opened_and_logged_in_one_place(call, home):
    users = [
        ".".join(module) for module, source in MODULES.items() if module[0] != "crypto" and re.search(call, source)
    ]
    assert users == [home]


def test_every_folder_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}
    assert set(listed) == {name if name.startswith("fedanon") else f"fedanon.{name}" for name in folders}
