"""How long a node takes must not tell whether a cell fits. These tests count work, and the clock in them is made up."""

import asyncio
from contextlib import suppress

import pytest

from fedanon.core.errors import DataError
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec import spelling
from fedanon.core.storage.files import load_file
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.dataset import on_the_clock
from fedanon.party.tables import encode
from fedanon.party.tables.read import inspect_site, read_site

VALUES = [f"value {number}" for number in range(500)]
COLUMN = f'name = "t"\n[columns.x]\ntype = "category"\nvalues = {VALUES}\n'
COUNT = 'role = "statistic"\n[statistics]\nepsilon = 1\nsites_per_person = 1\n'
COUNT += 'query = [{ name = "n", kind = "count", by = ["x"] }]'
VIEW = 'role = "quasi"\n[view]\nk = 2'


def values_touched(monkeypatch, folder, text, cell, read):
    """How many times reading a file with this cell folds a text or compares one with a declared value."""
    release, touched, fold = release_from_toml(text), [], spelling.fold
    (folder / "site.csv").write_text(f"x\nvalue 1\n{cell}\n")
    with monkeypatch.context() as patch, suppress(DataError):
        patch.setattr(spelling, "fold", lambda text: touched.append(text) or fold(text))
        patch.setattr(encode, "nearest", lambda text, known: touched.extend(known))
        read(release, folder / "site.csv")
    return len(touched)


@pytest.mark.parametrize("part", [COUNT, VIEW], ids=["statistics", "view"])
@pytest.mark.parametrize("kind", ["text", "code"])
def test_an_undeclared_cell_costs_no_pass_over_the_declared_values(monkeypatch, tmp_path, part, kind):
    def extra_work(read):
        text = f'{COLUMN}spelling = "{kind}"\n{part}'
        fitting, undeclared = (values_touched(monkeypatch, tmp_path, text, cell, read) for cell in ("value 2", "hiv"))
        return undeclared - fitting

    assert extra_work(read_site) < 10
    # `check` does search, but never for a code, since a look-alike is another disease.
    assert (extra_work(inspect_site) >= len(VALUES)) == (kind == "text")
    monkeypatch.setattr(spelling.Lookup, "prepare", lambda self: None)
    assert extra_work(read_site) >= len(VALUES)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(("takes", "answers"), [(0, 5), (0.05, 5), (4.9, 5), (6, 10), (61, 65)])
def test_a_node_answers_on_the_clock_whether_or_not_it_is_ready(monkeypatch, takes, answers, fails):
    now = [100.0]

    async def sleep(seconds):
        now[0] += seconds

    async def read():
        await sleep(takes)
        if fails:
            raise DataError("a bad cell")
        return "rows"

    async def main():
        monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: now[0])
        monkeypatch.setattr(asyncio, "sleep", sleep)
        try:
            return await on_the_clock(5, read())
        except DataError:
            return "not ready"

    assert asyncio.run(main()) == ("not ready" if fails else "rows")
    assert now[0] - 100 == pytest.approx(answers)


@pytest.mark.parametrize(("line", "step"), [("", 5), ("ready_every = 60", 60), ("timeout = 5", 2.5)])
def test_a_node_files_data_sets_are_on_its_clock(tmp_path, line, step):
    (tmp_path / "node.toml").write_text(f'coordinator = "hub:1"\n{line}\n[datasets.p]\nsource = "p"\npolicy = {{}}')
    assert load_file(SiteSettings, tmp_path / "node.toml").served(tmp_path)["p"].ready_every == step
