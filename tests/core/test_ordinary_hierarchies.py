import pytest

from fedanon.core.errors import InputError
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.spec.hierarchy import read_hierarchy
from fedanon.core.spec.spelling import Lookup


def release(**columns):
    tables = (f'columns.{name} = {{ role = "quasi", type = "category", {keys} }}' for name, keys in columns.items())
    return release_from_toml("\n".join(['name = "a"', "view.k = 2", *tables]))


@pytest.mark.parametrize(
    "text",
    [
        "oak;Tree;Any plant\nrye;Grass;Any plant\n",
        "Plants\nvalue,kind,all\noak,Tree,Any plant\nrye,Grass,Any plant\n",
        "oak,Tree,*\n?,Unknown,*\nrye,Grass,*\n",
    ],
)
def test_a_root_may_have_a_name_and_missing_a_line(tmp_path, text):
    (path := tmp_path / "h.csv").write_text(text)
    assert read_hierarchy(path) == [["oak", "Tree", "*"], ["rye", "Grass", "*"]]


def test_safe_harbor_2_merges_the_areas_that_1_warns_of():
    codes = ["20201", "20401", "75301", "77201", "09001", "03601", "02139"]
    for version, merged in ((1, ["03601"]), (2, codes[:-1])):
        made = release(zip=f'preset = "safe-harbor-v{version}"')
        domain = made.columns["zip"].domain
        assert [code for code in codes if domain.label(Lookup(domain, "zip").find(code)) == "000**"] == merged
        assert ("safe-harbor-v2" in describe(made)) == (version == 1)


def test_a_release_over_the_limit_names_its_columns_and_stops_expanding():
    zips = {f"zip{at}": 'hierarchy = "builtin:us-zip-v1"' for at in range(5)}
    with pytest.raises(InputError, match=r"past that: zip0 \(4\.\d MiB\), zip1"):
        release(**zips, last='hierarchy = "absent.csv"')
