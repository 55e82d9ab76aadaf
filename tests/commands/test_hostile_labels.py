"""A name or value that looks like markup or a formula stays text in every file, and on a terminal."""

import csv
import io
import re

import pytest

from tests.support.commands import on_terminal, site_options
from tests.support.report_world import HOSTILE, Page, publish, write_hostile

NAME = HOSTILE[0] + "[/]"
ACTIVE = {"script", "img", "iframe", "link", "a", "form", "object", "embed", "base"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_hostile(tmp_path_factory.mktemp("hostile"))


@pytest.fixture(scope="module")
def evaluated(study):
    path, sites = study
    out = path.parent / "evaluation"
    return on_terminal("evaluate", path, *site_options(sites), "--k=3", "--l=1", "--epsilon=1", "--out", out), out


@pytest.fixture(scope="module")
def files(study, evaluated):
    return publish(*study) | {path.name: path.read_bytes() for path in evaluated[1].iterdir()}


def formulas(data):
    cells = (cell for row in csv.reader(io.StringIO(data.decode())) for cell in row)
    return [cell for cell in cells if re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"-[\d.]+", cell)]


def test_no_table_holds_a_formula(files, study):
    tables = {name: data for name, data in files.items() if name.endswith(".csv")}
    assert len(tables) == 3
    for name, data in tables.items():
        assert not formulas(data), name
        assert f"'={HOSTILE[0]}".encode() in data, name
    assert b",'=1+1,'=1+1\n" in tables["view.csv"]
    assert "=1+1" in formulas(study[1]["a"].read_bytes())


@pytest.mark.parametrize("name", ["report.html", "evaluation.html"])
def test_no_page_holds_an_active_element(files, name):
    page = Page(files[name])
    assert not page.tags & ACTIVE
    assert not {key for key in page.attributes if key.startswith("on") or key in ("src", "href", "style")}
    assert NAME in page.text


def test_evaluate_prints_names_as_they_are(evaluated):
    assert NAME in evaluated[0] and f"={HOSTILE[0]}[bold]" in evaluated[0]


def test_the_other_commands_print_names_as_they_are(study):
    path, sites = study
    view_only = path.with_name("view.toml")
    view_only.write_text(path.read_text().split("[statistics]")[0])
    out = path.parent / "out"
    assert NAME in on_terminal("simulate", view_only, *site_options(sites), "--out", out)
    assert NAME in on_terminal("verify", out)
    assert NAME in on_terminal("plan", path)
    assert "[bold]" in on_terminal("check", path, sites["a"])
    assert "[/]" in on_terminal("evaluate", path, *site_options(sites), "--sensitive", "[/]", code=2)
