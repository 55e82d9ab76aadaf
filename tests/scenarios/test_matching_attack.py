"""Intersection under imperfect matching: what is exposed follows from the links that were missed."""

import csv
from collections import defaultdict

import pytest

from fedanon.core.release.load import load_release
from fedanon.scenarios.attacks import matching
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.registers import write_registers
from tests.support.commands import fedanon, site_options


@pytest.fixture(scope="module")
def registers(tmp_path_factory):
    return write_registers(tmp_path_factory.mktemp("registers"), 500)


def records_by_patient(sites):
    records = defaultdict(list)
    for path in sites.values():
        for row in csv.DictReader(path.read_text().splitlines()):
            records[row["patient_id"]].append(row)
    return records


def test_each_further_field_leaves_fewer_persons_counted_again(registers):
    release, sites = registers
    rows = matching.attack(Stage.read(load_release(release), sites)).rows
    again, narrowed, found, few, dropped = zip(*([cell.count for cell in row] for row in rows.values()), strict=True)
    assert again[0] == sum(len(own) > 1 for own in records_by_patient(sites).values())
    assert again[0] > again[1] > again[2] > again[3] > again[4] == 0
    assert narrowed[0] > 20 and narrowed[0] > 2 * narrowed[1] and found[0] > 0
    assert all(missed >= exposed for missed, exposed in zip(again, narrowed, strict=True))
    assert few[4] == dropped[4] == dropped[0] == 0


def test_the_registers_disagree_on_every_field_but_the_diagnosis(registers):
    pairs = [own[:2] for own in records_by_patient(registers[1]).values() if len(own) > 1]
    for field in ("given", "family", "birth_date", "zip", "street", "house", "insurance"):
        values = [{row[field] for row in pair} for pair in pairs]
        assert any("" in own for own in values)
        assert 0 < sum(len(own - {""}) > 1 for own in values) < len(pairs) / 3
    assert all(one["diagnosis"] == other["diagnosis"] and one["local_id"] != other["local_id"] for one, other in pairs)


def test_the_command_refuses_the_users_files(registers):
    release, sites = registers
    assert "only on generated" in fedanon("scenario", "matching", release, *site_options(sites), code=2).stderr
