"""A researcher asks for randomised values in the form, and downloads their corrections."""

import tomllib

from tests.console.test_pages import WHOM
from tests.deployment.test_randomized import with_flag
from tests.support.console import Visitor, app_of
from tests.support.consortium import Consortium
from tests.support.federation import Federation


def test_a_category_is_randomised_in_place_of_l_which_stays_for_the_other_columns(tmp_path):
    home = Federation(tmp_path).homes["hub"]
    (home.path / "columns.toml").write_text(
        "[person]\nid = 'id'\nscope = 'federation'\nconfirm = []\n[columns]\n"
        "age = { type = 'number', min = 0, max = 99 }\n"
        "hiv = { type = 'flag', from = 'dx', equals = ['B20'] }\n"
        "arm = { type = 'category', values = ['A', 'B'] }\n"
    )
    researcher = Visitor(app_of(home, ["researcher"]), "researcher")
    page = researcher.get("/compose").text
    assert 'name="randomize.hiv"' in page and 'name="randomize.arm"' in page and "randomize.age" not in page
    form = WHOM | {"name": "test", "view": "on", "view.k": "10", "view.l": "2", "role.age": "quasi"}
    form |= {"role.hiv": "sensitive", "randomize.hiv": "2"}

    def saved(**more):
        answer = researcher.post("/compose", form | more, action="save")
        assert answer.status_code == 200, answer.text
        return tomllib.loads(answer.text)

    assert saved()["columns"]["hiv"] == {"role": "sensitive", "randomize": 2} and "l" not in saved()["view"]
    assert saved(**{"role.arm": "sensitive"})["view"]["l"] == 2
    assert researcher.post("/compose", form | {"randomize.hiv": "0"}, action="review").status_code == 422


def test_a_finished_release_offers_its_corrections(tmp_path):
    consortium = Consortium(tmp_path)

    async def scenario():
        await consortium.launch(with_flag("first"))

    consortium.test(scenario)
    [folder] = consortium.homes["a"].releases.glob("first*")
    officer, page = Visitor(app_of(consortium.homes["a"], ["officer"]), "officer"), f"/releases/{folder.name}"
    assert "numeric.csv?beside=shares" in officer.get(page).text
    assert "odd=yes" in officer.get(f"{page}/numeric.csv").text
    assert officer.get(f"{page}/numeric.csv?beside=shares").text.startswith("column,value,published,share,low,high\n")
    assert officer.get(f"{page}/numeric.csv?beside=matrix").text.count("\nodd,") == 9
    assert officer.get(f"{page}/numeric.csv?beside=other").status_code == 404
