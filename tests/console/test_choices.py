"""Every choice that the demo's form offers: the sites' rules allow it, and their data fits it."""

import pytest
from werkzeug.datastructures import MultiDict

from fedanon._console.composer import Composer
from fedanon._console.demo import DECIDING, HUB, Demo
from fedanon.core.errors import InputError
from fedanon.core.outputs import seated
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.dictionary import dictionary_from_toml
from fedanon.party.officer import Officer
from fedanon.party.tables.read import read_site
from fedanon.scenarios.hospitals import NAMES

TABLE = {"role.sex": "quasi", "role.diagnosis": "sensitive"}
EVENT = {"time": "days_to_readmission", "event": "readmitted", "covariates": "sex", "column": "age", "outcome": "days"}
EVENT |= {"columns": "age", "q": "0.5"}
COUNT = {"view": "", "statistics": "on", "statistics.0.kind": "count"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    pytest.importorskip("duckdb")
    return Demo(tmp_path_factory.mktemp("demo"), 600, key_bits=512)


@pytest.fixture(scope="module")
def dataset(demo):
    return Officer(demo.homes[DECIDING], "a test").books.dataset("patients")


def composed(demo, dictionary, fields):
    typed = Composer(dictionary, NAMES, [], MultiDict()).first_draft("patients", four_seats=True)
    for name, value in ({"name": "A study"} | fields).items():
        typed.setlist(name, value if isinstance(value, list) else [value])
    text = Composer(dictionary, NAMES, [], typed).release_text("columns.toml")
    return release_from_toml(text, demo.homes[HUB].path)


def choices(dictionary):
    """Each as the fields of a whole form."""
    form = Composer(dictionary, NAMES, [], MultiDict()).sheet.form

    def offered(name):
        return [one.value for one in form[name].choices if one.value]

    for column in dictionary.columns:
        for role in offered(f"role.{column}"):
            partner = {"role.age" if column == "sex" else "role.sex": "quasi"}
            yield from (partner | {f"role.{column}": role, "view.kind": kind} for kind in offered("view.kind"))
        if column in ("zip", "diagnosis"):  # the form refuses to randomise what also links or chooses persons
            yield {"role.age": "quasi", f"role.{column}": "sensitive", f"randomize.{column}": "5"}
        yield COUNT | {"statistics.0.by": column}
        yield {"view": "", "synthetic": "on", "synthetic.columns": [column, "age" if column == "sex" else "sex"]}
        yield (
            TABLE | {f"in.{column}": offered(f"in.{column}")[0]}
            if f"in.{column}" in form and column != "zip"
            else TABLE
        )
        yield TABLE | {f"min.{column}": "1"}
        for detail in offered(f"detail.{column}") if f"detail.{column}" in form else ():
            yield COUNT | {"statistics.0.by": column, f"detail.{column}": detail}
    for part in ("statistics", "model"):
        keys = {f"{part}.0.{key}": value for key, value in EVENT.items()} | {"detail.days_to_readmission": "step 60"}
        yield from (keys | {"view": "", part: "on", f"{part}.0.kind": kind} for kind in offered(f"{part}.0.kind"))
    for field in form:
        if field.name.startswith(("view.", "strata.")) and field.type == "BooleanField":
            yield TABLE | {field.name: "on"}
        elif field.name.startswith("view.") and field.type == "SelectField":
            yield from (TABLE | {field.name: value} for value in offered(field.name))
    yield TABLE | {"role.days": "sensitive", "together.days": "on", "together.diagnosis": "on"}
    yield TABLE | {"index.events": offered("index.events"), "index.observed_before": "0"}
    yield TABLE | {"index.date": "2023-06-01", "role.readmitted": "sensitive"}


def test_the_demos_sites_allow_and_can_read_whatever_its_form_offers(demo, dataset):
    every, faults = [dict(one) for one in {repr(one): one for one in choices(dataset.dictionary)}.values()], []
    assert len(every) > 80
    for fields in every:
        try:
            release = seated(composed(demo, dataset.dictionary, fields), 3, True)
            faults += [(fields, one) for one in dataset.objections_to(release, HUB, 3, True)]
            read_site(release, dataset.source, dataset.mapping)
        except InputError as error:
            faults.append((fields, str(error)))
    assert not faults, "\n".join(map(str, faults))


def test_day_zero_is_the_first_of_several_events_or_a_date(tmp_path):
    dictionary = dictionary_from_toml(
        """
        events = { one = { table = "visits" }, other = { table = "deaths" } }
        columns.entry = { type = "date", from = "enrolled", min = 2020-01-01, max = 2024-12-31 }
        """,
        tmp_path,
    )

    def index_of(**fields):
        typed = MultiDict({f"index.{key}": value for key, value in fields.items()})
        composer = Composer(dictionary, NAMES, [], typed)
        return composer.persons.document(composer.sheet).get("index")

    assert index_of() is None
    assert index_of(events=["one", "other"], observed_before="9") == {"events": ["one", "other"], "observed_before": 9}
    assert index_of(column="enrolled") == {"date": "enrolled"} and index_of(date="2021-03-01") == {"date": "2021-03-01"}
    for fields, advice in (
        ({"events": "one", "date": "2021-03-01"}, "one way"),
        ({"observed_before": "9"}, "zero too"),
    ):
        with pytest.raises(InputError, match=advice):
            index_of(**fields)
