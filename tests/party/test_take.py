"""`take` and `from`: a value that stands on another of a person's rows."""

import pyarrow as pa
import pytest

from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.party.node.policy import Policy
from fedanon.party.tables import persons
from fedanon.party.tables.read import read_site
from tests.support.samples import as_csv, labels, read

PERSON = '[person]\nid = "id"\nscope = "site"\n'
ORDERED = PERSON + 'order_by = "day"\n'
VIEW = "[view]\nk = 2\n"
STATISTICS = '[statistics]\nepsilon = 1.0\nsites_per_person = 1\n[[statistics.query]]\nname = "q"\nkind = "count"\n'
TAKES = ("min", "max", "count", "first", "last")
VISITS = {
    "id": ["a", "a", "A", "a", "a", "b", "c", "c"],
    "day": [3, 1, 2, 4, 4, 1, None, 9],
    "puls": [70, None, 90, 80, 80, None, 50, 60],
}
TAKEN = [("70", "90", "4", "90", "80"), ("?", "?", "0", "?", "?"), ("50", "60", "2", "60", "60")]


def taking(take, role="quasi", top=200):
    keys = f'role = "{role}"\ntype = "number"\nfrom = "puls"\ntake = "{take}"\nmin = 0\nmax = {top}\n'
    return f"[columns.{take}]\n{keys}"


def release(*tables):
    return release_from_toml('name = "t"\n' + "".join(tables))


def exported(visits=VISITS):
    return as_csv([list(visits), *zip(*visits.values(), strict=True)])


@pytest.mark.parametrize("keep", ["first", "last"])
def test_each_take_is_over_the_known_values(tmp_path, keep):
    study = release(ORDERED, f'keep = "{keep}"\n', *map(taking, TAKES), VIEW)
    assert labels(study, read(tmp_path, study, exported()).view) == TAKEN
    assert parse_release(study.canonical).columns["max"].source == "puls"


def test_without_order_by_the_file_says_what_is_first(tmp_path):
    study = release(PERSON, taking("first"), taking("last"), VIEW)
    assert labels(study, read(tmp_path, study, exported()).view) == [("70", "80"), ("?", "?"), ("50", "60")]


@pytest.mark.xdist_group("engines")
@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres", "spark"])
def test_a_database_takes_what_its_export_does(store, engine):
    source, study = store(engine, pa.table(VISITS)), release(ORDERED, *map(taking, TAKES), VIEW)
    assert labels(study, read_site(study, source).view) == TAKEN
    unordered = release(PERSON, taking("max"), VIEW)
    assert labels(unordered, read_site(unordered, source).view) == [("90",), ("?",), ("60",)]
    with pytest.raises(DataError, match="order_by"):
        read_site(release(PERSON, taking("last"), VIEW), source)


def test_a_view_refuses_a_bad_cell_on_any_row_and_a_count_past_max(tmp_path):
    with pytest.raises(DataError, match='row 3, puls: "fast" is not a number'):
        read(tmp_path, release(PERSON, taking("max"), VIEW), "id,puls\na,70\na,fast\n")
    with pytest.raises(DataError, match='"4" is a person\'s count'):
        read(tmp_path, release(PERSON, taking("count", top=3), VIEW), exported())


@pytest.mark.parametrize("take", TAKES)
def test_under_differential_privacy_any_number_of_rows_is_one_person(tmp_path, take):
    study = release(ORDERED, taking(take, "statistic", top=95), STATISTICS, f'by = ["{take}"]\n')
    heavy = "".join(f"z,{day},{cell}\n" for day in range(100) for cell in ("9999", "fast", '"1,5"', "3")) + ",1,7\n"
    without, with_z = (read(tmp_path, study, exported() + more).statistics for more in ("", heavy))
    assert labels(study, with_z)[:-1] == labels(study, without)
    assert with_z.counts.tolist() == [1] * 4 and with_z.codes[take][-1] in (3, 95)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (taking("max"), r"max.take: needs \[person\]"),
        (PERSON + taking("mean"), "mean.take: only the values of a set of events"),
        (PERSON + taking("max").replace("puls", "ID"), "the person's id"),
        (PERSON + taking("max").replace("from", "read_from"), "unknown key"),
        (PERSON + taking("max") + 'birth_date = "dob"\nage_on = 2020-01-01\n', "read from its birth_date"),
        (PERSON + '[columns.x]\nrole = "quasi"\ntype = "category"\nvalues = ["a"]\ntake = "max"\n', "no smallest"),
        (PERSON + '[columns.x]\nrole = "quasi"\ntype = "category"\nvalues = ["a"]\ntake = "count"\n', "plain number"),
    ],
)
def test_a_take_that_means_nothing_is_refused(tables, cause):
    with pytest.raises(InputError, match=cause):
        release(tables, VIEW)


def test_the_plan_and_the_policy_see_what_is_read():
    study = release(PERSON, taking("max"), VIEW)
    assert "the largest value of puls over all of a person's rows" in " ".join(describe(study).split())

    def objections(**policy):
        return " ".join(Policy(**policy).objections(study, "north", 3))

    assert 'take = "max"' in objections(takes=["min"]) and "take" not in objections(takes=["max"])
    assert "puls may not" in objections(columns={"max": ["quasi"]})


def test_one_persons_dates_do_not_order_anothers_rows(tmp_path, monkeypatch):
    study = release(ORDERED, taking("last", "statistic"), STATISTICS, 'by = ["last"]\n')
    own = "id,day,puls\na,03/04/2015,1\na,04/03/2015,2\n"

    def moved():
        without, with_z = (read(tmp_path, study, own + more).statistics for more in ("", "z,13/04/2015,3\n"))
        return without.codes["last"][0] != with_z.codes["last"][0]

    assert not moved()
    honest = persons.read_order
    monkeypatch.setattr(persons, "read_order", lambda *given, alone: honest(*given, alone=False))
    assert moved()
