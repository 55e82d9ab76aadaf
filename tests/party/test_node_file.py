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


def test_a_node_file_as_people_save_it(tmp_path):
    def source_in(text, encoding="utf-8"):
        (file := tmp_path / "node.toml").write_bytes(text.encode(encoding))
        return load_file(config.SiteSettings, file).datasets["p"].source

    text = 'coordinator = "hub:1"\n[datasets.p]\nsource = "Fälle.csv"\n[datasets.p.policy]\n'
    assert source_in(text.replace("\n", "\r")) == source_in(text.replace("\n", "\r\n"), "utf-8-sig") == "Fälle.csv"
    for cause, written, encoding in (
        ("Save it as UTF-8", text, "cp1252"),
        ("Save it as UTF-8", text, "utf-16"),
        ("no-break spaces", text.replace("source ", "source\u00a0"), "utf-8"),
        ("single quotes", text.replace("Fälle", "C:\\data\\stays"), "utf-8"),
    ):
        with pytest.raises(InputError, match=rf"node\.toml.*{cause}"):
            source_in(written, encoding)
