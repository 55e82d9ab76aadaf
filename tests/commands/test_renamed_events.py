"""A set of events is known by its table and codes, so another name for it escapes no refusal."""

import pandas as pd
import pytest

from fedanon import InputError, RefusedError, simulate
from fedanon.core.release.load import load_release

pytest.importorskip("ibis", reason="the duckdb extra is not installed")

HIV = 'hiv = { role = "sensitive", type = "flag", events = "hiv", randomize = 1 }\n'
VIEW = "[view]\nk = 10\ntogether = []\n"
MODEL = '[[model]]\nname = "m"\nkind = "logistic"\nevent = "other"\ncovariates = ["age"]\n'


def written(folder, name, code, columns, outputs, table="conditions"):
    (path := folder / f"{name}.toml").write_text(
        f'name = "{name}"\nperson = {{ id = "id", scope = "federation", confirm = [] }}\n'
        'events.hiv = { table = "conditions", codes = { icd10 = ["B20*"] } }\n'
        + f'events.other = {{ table = "{table}", codes = {{ icd10 = ["{code}"] }} }}\n' * bool(code)
        + f'[columns]\nage = {{ role = "quasi", type = "number", min = 0, max = 99 }}\n{columns}'
        + 'other = { role = "sensitive", type = "flag", events = "other" }\n' * bool(code)
        + outputs
    )
    return path


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("renamed")
    for site in "abc":
        persons = pd.DataFrame({"id": [f"{site}{n}x" for n in range(60)], "age": range(20, 80)})
        persons.to_csv(folder / f"{site}.csv", index=False)
        persons[["id"]].assign(day="2020-01-01", code=["B20.1", "E11", "J45"] * 20).to_csv(folder / f"{site}-dx.csv")
        (folder / f"{site}.toml").write_text(
            f'source = "{site}.csv"\n'
            f'tables.conditions = {{ source = "{site}-dx.csv", date = "day", code = "code", system = "icd10" }}\n'
        )
    sites = {site: folder / f"{site}.toml" for site in "abc"}
    simulate(written(folder, "first", "", HIV, VIEW), sites, out=folder / "first", state=folder / "state")
    return folder, sites


@pytest.mark.parametrize("code", ["B20*", "b20.1", "B2*", "B201*"])
def test_events_with_one_of_a_randomised_columns_codes_are_read_by_no_view_follow_up_or_model(published, code):
    folder, sites = published
    with pytest.raises(InputError, match="other reads the same source"):
        load_release(written(folder, "beside", code, HIV, VIEW))
    with pytest.raises(InputError, match="reads again what was published as hiv"):
        load_release(written(folder, "later", code, HIV, VIEW + 'follows = "first"'))
    with pytest.raises(RefusedError, match="randomised in first"):
        simulate(written(folder, "fit", code, "", MODEL), sites, state=folder / "state")


def test_other_codes_or_another_table_can_be_added(published):
    folder, sites = published
    assert load_release(written(folder, "later", "B20*", HIV, VIEW + 'follows = "first"', table="procedures")).view
    later = simulate(written(folder, "later", "E11*", HIV, VIEW + 'follows = "first"'), sites, state=folder / "state")
    assert (later.view["other"] == "yes").sum() == 60
