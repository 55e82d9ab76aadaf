"""A site's files change between two runs: its list of withdrawals loses ids, or its export's ids are others."""

import html

import pytest

from fedanon.core.errors import DataError
from fedanon.party.sources.mapping import resolve
from tests.party.test_withdrawn import Sites
from tests.support.commands import in_process, site_options
from tests.support.console import Visitor, app_of, value_of
from tests.support.ledger_world import COLUMNS, NEW

OF_NEW = f'name = "n"\nperson = {{ id = "id", scope = "federation", confirm = [] }}\n{COLUMNS}[view]\nk = 5\n'
OF_NEW += 'persons = "new"'


def export(path, ids):
    path.write_text("id,age,diagnosis\n" + "".join(f"{one},{at % 90},flu\n" for at, one in enumerate(ids)))
    return path


def checked(sites, tmp_path):
    """The policy of these sites refuses everything, and `check` goes on to the data all the same."""
    (spec := tmp_path / "r.toml").write_text(OF_NEW)
    done = in_process("check", spec, sites.first.path, "--no-preview")
    return " ".join((done.stdout + done.stderr).split())


def on_ledger(sites):
    officer = Visitor(app_of(sites.first, ["officer"]), "officer")
    return officer, officer.get("/ledger").text


@pytest.mark.parametrize("loss", ["emptied", "cut short", "no longer named"])
def test_a_withdrawal_lasts_until_the_officer_takes_it_back(tmp_path, loss):
    sites = Sites(tmp_path)
    sites.withdraw("p0x1", "P0X2", "p0x3")
    assert "Persons 17" in checked(sites, tmp_path)
    assert in_process("ledger", sites.first.path, "--reinstate", "--yes").returncode == 2
    left = ["p0x1"] * (loss == "cut short")
    sites.withdraw(*left)
    if loss == "no longer named":
        sites.first.node_file.write_text(sites.first.node_file.read_text().replace('withdrawn = "gone.txt", ', ""))
    said = checked(sites, tmp_path)
    assert "Persons 17" in said and f"has lost {3 - len(left)} of its ids" in said and "p0x2" not in said.lower()
    assert sites.publish(NEW) == 20 * len(sites.homes) - 3
    assert in_process("ledger", sites.first.path, "--reinstate").returncode == 2  # nobody was asked
    assert in_process("ledger", sites.first.path, "--reinstate", "--yes").returncode == 0
    assert f"Persons {20 - len(left)}" in checked(sites, tmp_path)
    assert sites.officer.audit.entries()[-1]["persons"] == 3 - len(left)


def test_lost_ids_are_not_looked_for_in_another_column_and_a_mended_id_stops_nothing(tmp_path):
    sites = Sites(tmp_path)
    sites.withdraw("p0x1, Smith")
    assert "differs only in" in checked(sites, tmp_path)
    sites.withdraw("p0x1")
    assert "Persons 19" in checked(sites, tmp_path)
    sites.withdraw()
    sites.first.node_file.write_text(sites.first.node_file.read_text().replace('_by = "id"', '_by = "age"'))
    assert "were in the column id" in checked(sites, tmp_path)


def test_a_mapping_file_has_the_nodes_memory_too(tmp_path):
    sites = Sites(tmp_path)
    (sites.first.path / "m.toml").write_text('source = "rows.csv"')
    sites.first.node_file.write_text('coordinator = "hub:1"\n[datasets.p]\nsource = "m.toml"\npolicy = {}')
    dataset = sites.officer.books.dataset("p")
    assert resolve(dataset.source, dataset.mapping)[1].remember


def test_the_officer_takes_a_withdrawal_back_in_the_console(tmp_path):
    sites = Sites(tmp_path)
    sites.withdraw("p0x1", "p0x2")
    checked(sites, tmp_path)
    sites.withdraw("p0x1")
    officer, page = on_ledger(sites)
    sites.withdraw()
    officer.post("/ledger/reinstate", dataset="p", persons=value_of("persons", page))
    assert "Persons 18" in checked(sites, tmp_path)  # she had been shown one, and now they are two
    officer.post("/ledger/reinstate", dataset="p", persons=value_of("persons", officer.get("/ledger").text))
    assert "Persons 20" in checked(sites, tmp_path)


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        ([f"new{one}" for one in range(20)], "20 of the 20 patients"),
        ([*(f"{one:04}" for one in range(13)), *(f"N{one}" for one in range(13, 20))], "7 of the 20 patients"),
        ([*(f"{one:04}" for one in range(19)), "19", *range(5000, 5009)], "1 of those are earlier ids without"),
    ],
)
def test_a_site_whose_ids_may_have_changed_waits_for_its_officer(tmp_path, ids, cause):
    sites = Sites(tmp_path)
    export(rows := sites.first.path / "rows.csv", [f"{one:04}" for one in range(20)])
    sites.publish(NEW)
    export(rows, [*(f"{one:04}" for one in range(15)), *range(5000, 5040)])
    assert "published twice" not in checked(sites, tmp_path)
    export(rows, ids)
    assert cause in checked(sites, tmp_path)
    with pytest.raises(DataError, match="published twice"):
        sites.publish(NEW)
    officer, page = on_ledger(sites)
    officer.post("/ledger/accept-turnover", dataset="p", turnover=html.unescape(value_of("turnover", page)))
    assert sites.publish(NEW) == len(set(map(str, ids)) - {f"{one:04}" for one in range(20)})
    export(rows, range(7000, 7020))
    assert "published twice" in checked(sites, tmp_path)  # her word was for one view
    sites.first.node_file.write_text(
        sites.first.node_file.read_text().replace('"id" }', '"id", only_new_patients = true }')
    )
    assert "published twice" not in checked(sites, tmp_path)


def test_a_simulation_refuses_a_follow_up_after_the_ids_lost_their_zeros(tmp_path):
    first = f'name = "n"\nperson = {{ id = "id", scope = "site" }}\n{COLUMNS}[view]\nk = 5\n'
    (tmp_path / "first.toml").write_text(first)
    (tmp_path / "second.toml").write_text(first.replace('"n"', '"m"') + 'follows = "first"')
    sites = {name: export(tmp_path / f"{name}.csv", [f"{one:04}" for one in range(20)]) for name in "ab"}

    def simulate(name):
        options = [*site_options(sites), "--state", tmp_path / "state", "--out", tmp_path / name]
        return in_process("simulate", tmp_path / f"{name}.toml", *options)

    assert simulate("first").returncode == 0
    export(sites["a"], range(20))
    refused = simulate("second")
    assert refused.returncode == 2 and "leading zeros" in refused.stderr and not (tmp_path / "second").exists()
    assert "20 of the 20" in in_process("ledger", tmp_path / "state", "--accept-turnover", "--yes").stdout
    assert "60 persons" in simulate("second").stdout
