"""A node file's format chooses its defaults, and nothing else."""

import pytest

from fedanon.core.errors import InputError
from fedanon.core.storage.files import load_file
from fedanon.party.node import config


def test_only_format_2_gets_its_defaults_and_a_written_key_wins(tmp_path, monkeypatch):
    monkeypatch.setitem(config.FORMAT_2_POLICY, "least_k", 25)

    def least_k(first, policy=""):
        file = tmp_path / "node.toml"
        file.write_text(f'{first}\ncoordinator = "hub:1"\n[datasets.p]\nsource = "p"\n[datasets.p.policy]\n{policy}')
        return load_file(config.SiteSettings, file).datasets["p"].policy.least_k

    assert [least_k(""), least_k("format = 1"), least_k("format = 2")] == [10, 10, 25]
    assert least_k("format = 2", "least_k = 5") == 5
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        least_k("format = 3")
