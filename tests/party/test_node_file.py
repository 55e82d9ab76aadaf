"""A node file has the same defaults in every format, and opens as people save it."""

import pytest

from fedanon.core.errors import InputError
from fedanon.core.storage.files import load_file
from fedanon.party.node import config
from fedanon.party.node.policy import Policy


def policy_in(folder, first, keys=""):
    file = folder / "node.toml"
    file.write_text(f'{first}\ncoordinator = "hub:1"\n[datasets.p]\nsource = "p"\n[datasets.p.policy]\n{keys}')
    return load_file(config.SiteSettings, file).datasets["p"].policy


@pytest.mark.parametrize("first", ["", "format = 1", "format = 2"])
def test_every_format_has_the_same_defaults_and_a_written_key_wins(tmp_path, first):
    policy = policy_in(tmp_path, first)
    assert policy == Policy() and (policy.labels, policy.together) == (["hierarchy"], [])
    assert policy_in(tmp_path, first, "least_k = 5\nalgorithms = [1]").least_k == 5


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        policy_in(tmp_path, "format = 3")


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
