import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.spec.builtin import icd_lines
from tests.support.releases import column, one_column, release_of
from tests.support.samples import read_cells

CLEAN = "flu;Lung;*\ngout;Gelenk ä;*\ncold;Lung;*\n"


def from_file(folder, content):
    (folder / "h.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return release_of(column('type = "category"; hierarchy = "h.csv"'), folder=folder).columns["x"].domain


def builtin(keys):
    return release_of(column(f'type = "category"; {keys}'))


def path_of(release, value):
    domain = release.columns["x"].domain
    nodes = domain.ancestors[:, domain.values.index(value)]
    return [names[node] for names, node in zip(domain.names, nodes, strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(";", ","),
        CLEAN.replace(";", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r").encode("utf-8-sig"),
        CLEAN.replace(";", " ; ").replace("\n", ";;\n\n"),
        CLEAN.replace("Lung", '"Lung"').replace("*", "*****"),
        CLEAN.replace("ä", "a\u0308"),
        "Diagnoses, 2024\n\nvalue;group;all\n" + CLEAN + "flu;Lung;*",
    ],
)
def test_a_hierarchy_however_it_was_saved(tmp_path, content):
    domain = from_file(tmp_path, content)
    assert domain.names == (("flu", "gout", "cold"), ("Lung", "Gelenk ä"), ("*",))
    assert domain.ancestors.tolist() == [[0, 1, 2], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nflu;Other;*", '"flu" has two parents, "Lung" in line 1 and "Other" in line 5'),
        ("a;G;X;*\nb;G;Y;*", '"G" has two parents, "X" in line 1 and "Y" in line 2'),
        (CLEAN + "pox;*", "line 4: has 2 levels, but line 1 has 3"),
        ("pox;Lung\n" + CLEAN, "line 1: must end with the root"),
        (CLEAN + "Lung;Other;*", '"Lung" names two different things'),
        (CLEAN + "pox;;*", 'line 4: "" cannot be a name'),
        ("", "no line ends with the root"),
        (b"\x89PNG\0\0\0\1", "not a text file"),
    ],
)
def test_a_faulty_hierarchy(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        from_file(tmp_path, content)


def test_only_the_root_is_labelled_any(tmp_path):
    assert from_file(tmp_path, "a;G;*\nb;*;*\n").names[1] == ("G", "b")


def test_finest_publishes_a_level_and_reads_those_beneath(tmp_path):
    keys = 'type = "category"; finest = 1; hierarchy = [["a", "G", "*"], ["b", "H", "*"], ["c", "G", "*"]]'
    assert read_cells(tmp_path, keys, ["c", "B", "G"]) == ["G", "H", "G"]


@pytest.mark.parametrize(
    ("name", "size", "path"),
    [
        ("icd10-2019", 12_246, ["E11.9", "E11", "E10-E14", "Chapter IV", "*"]),
        ("icd10cm-2026", 98_186, ["S72.001A", "S72", "S70-S79", "Chapter 19", "*"]),
        ("us-zip-v1", 100_000, ["02139", "0213*", "021**", "02***", "0****", "*"]),
    ],
)
def test_builtins_travel_whole(name, size, path):
    release = parse_release(one_column(f'type = "category"; hierarchy = "builtin:{name}"').canonical)
    assert b"builtin" not in release.canonical
    assert (release.columns["x"].domain.size, path_of(release, path[0])) == (size, path)


@pytest.mark.parametrize(
    ("keys", "digest"),
    [
        ('hierarchy = "builtin:icd10-2019"', "51900ec2b926c135"),
        ('hierarchy = "builtin:us-zip-v1"; finest = 2', "bea5965ca234c5cc"),
        ('preset = "safe-harbor-v1"', "417305b79d08cb16"),
    ],
)
def test_a_versioned_name_never_changes(keys, digest):
    """Ledgers and manifests hold what it expands to. A change needs a new name."""
    assert hashlib.sha256(json.dumps(builtin(keys).document["columns"]).encode()).hexdigest()[:16] == digest


def test_another_edition_of_the_package_is_refused(monkeypatch):
    import simple_icd_10

    codes = simple_icd_10.get_all_codes(True)
    monkeypatch.setattr(simple_icd_10, "get_all_codes", lambda with_dots: codes[:-1])
    with pytest.raises(InputError, match="pip install simple-icd-10=="):
        icd_lines("icd10-2019")


def test_a_plain_read_loads_no_heavy_package(tmp_path):
    (tmp_path / "s.csv").write_text('id,x,when\np,1,2015-01-01 10:00\n\nÖ,"2.0",\n')
    script = f"""
import sys
from fedanon.party.tables.read import read_site
from tests.support.releases import PERSON, column, release_of
release = release_of(PERSON + 'order_by = "when"\\n' + column('type = "number"; min = 0; max = 9'))
assert len(read_site(release, {str(tmp_path / "s.csv")!r}).view) == 2
print(*{{"pandas", "ibis", "simple_icd_10", "simple_icd_10_cm"}} & sys.modules.keys())"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize("keys", ['hierarchy = "builtin:icd10-2019"', 'values = ["E11.9", "I10"]'])
def test_spellings_of_one_diagnosis(tmp_path, keys):
    assert read_cells(tmp_path, f'type = "category"; {keys}', ["E11.9", "E119", "e11.9", " E11 9"]) == ["E11.9"] * 4


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ('values = ["02139", "21390"]', "02139"),
        ('hierarchy = "builtin:us-zip-v1"', "02139"),
        ('hierarchy = "builtin:us-zip-v1"; finest = 2', "021**"),
        ('preset = "safe-harbor-v1"', "021**"),
    ],
)
def test_spellings_of_one_zip(tmp_path, keys, label):
    cells = ["02139", "2139", "02139-4307", "021394307", "2139.0"]
    assert read_cells(tmp_path, f'type = "category"; {keys}', cells) == [label] * 5


def test_three_digits_are_not_guessed_to_be_an_area(tmp_path):
    with pytest.raises(DataError, match='"601" is not a declared value'):
        read_cells(tmp_path, 'type = "category"; preset = "safe-harbor-v1"', ["601"])


@pytest.mark.parametrize(
    ("keys", "cell"),
    [
        ('hierarchy = "builtin:us-zip-v1"', "100"),
        ('values = ["00021", "02139"]', "021"),
        ('spelling = "code"; values = ["038.9", "389"]', "38.9"),
        ('spelling = "code"; values = ["470", "4700"]', "470.0"),
        ('values = ["1", "1000"]', "1,000"),
    ],
)
def test_digits_that_could_be_two_values(tmp_path, keys, cell):
    with pytest.raises(DataError, match=r"could stand for more than one\. Export"):
        read_cells(tmp_path, f'type = "category"; {keys}', [cell])


def test_digits_that_can_be_only_one_value(tmp_path):
    keys = 'type = "category"; spelling = "code"; values = ["470", "0123", "401.9", "25000"]'
    assert read_cells(tmp_path, keys, ["470.0", "123", "4019", "250.00"]) == ["470", "0123", "401.9", "25000"]
    assert read_cells(tmp_path, 'type = "category"; values = ["2", "1000"]', ["2.000", "1,000"]) == ["2", "1000"]
    assert read_cells(tmp_path, 'type = "category"; values = ["00601"]', ["601"]) == ["00601"]


def test_prefixes(tmp_path):
    (tmp_path / "codes.txt").write_text("A10BA02\nA10.BB.01\n\nC09AA05\n")
    keys = 'type = "category"; hierarchy = "builtin:prefix-v1"; prefixes = [1, 4]; values = '
    release = release_of(column(keys + '"codes.txt"'), folder=tmp_path)
    assert path_of(release, "A10.BB.01") == ["A10.BB.01", "A10B*", "A*", "*"]
    assert read_cells(tmp_path, keys + '["A10BA02"]', ["a10-ba-02"]) == ["A10BA02"]


def test_safe_harbor(tmp_path):
    preset = 'preset = "safe-harbor-v1"; type = '
    assert read_cells(tmp_path, preset + '"category"', ["03601", "89301", "94110"]) == ["000**", "000**", "941**"]
    assert "036**" not in builtin('preset = "safe-harbor-v1"').columns["x"].domain.values
    assert read_cells(tmp_path, preset + '"number"', ["89", "90", "104"]) == ["89", "[90, inf)", "[90, inf)"]
    assert read_cells(tmp_path, preset + '"date"; min = 2015-01-01; max = 2016-01-01', ["2015-03-04"]) == ["2015"]


@pytest.mark.parametrize(
    "keys",
    [
        '"number"; max = 100',
        '"number"; top_coded = false',
        '"number"; step = 0.5',
        '"date"; min = 2015-01-01; max = 2016-01-01; unit = "month"',
        '"category"; finest = 0',
    ],
)
def test_safe_harbor_cannot_be_loosened(keys):
    with pytest.raises(InputError, match="safe-harbor-v1"):
        release_of(column(f'preset = "safe-harbor-v1"; type = {keys}'))


def test_a_builtin_needs_its_version():
    with pytest.raises(InputError, match='Did you mean "builtin:us-zip-v1"'):
        builtin('hierarchy = "builtin:us-zip"')


def test_safe_harbor_can_merge_a_further_area(tmp_path):
    keys = 'type = "category"; preset = "safe-harbor-v1"; aliases = { "202**" = "000**" }'
    assert read_cells(tmp_path, keys, ["20201", "20201-1234", "20101"]) == ["000**", "000**", "201**"]


def test_the_documented_release_loads():
    page = (Path(__file__).parents[2] / "docs/researcher/release-file.md").read_text(encoding="utf-8")
    release = release_from_toml(page.split("```toml")[1].split("```")[0])
    assert [one.domain.size for one in release.quasi] == [91, 1000, 20]
