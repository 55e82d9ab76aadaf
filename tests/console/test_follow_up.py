"""Composing a follow-up, against real nodes."""

import re

import fedanon
from tests.support.console import Parsed, Visitor, app_of, serving_in_background, value_of
from tests.support.federation import Federation, eventually
from tests.support.releases import COLUMNS

WHOM = {"site": ["north", "south", "west"], "dataset": "patients", "persons": "120"}


def test_a_composed_follow_up_keeps_the_classes_of_a_release_that_was_launched_here(tmp_path):
    columns = {"age": ["quasi"], "sex": ["sensitive"], "diagnosis": ["sensitive"]}
    federation = Federation(tmp_path, columns=columns, allow_follow_ups=True)
    home = federation.homes["hub"]
    (home.path / "columns.toml").write_text(re.sub("(?m)^(name|role) = .*", "", COLUMNS))
    researcher = Visitor(app_of(home, ["researcher"]), "researcher")

    def published(form):
        answer = researcher.post("/compose", form, action="review")
        assert answer.status_code == 303, Parsed(answer.text).text[:600]
        page = researcher.post("/review", seal=value_of("seal", researcher.get("/review").text)).location
        ended = eventually(lambda: "data-live" not in (text := researcher.get(page).text) and text, 120)
        assert "files are verified." in ended and "notice bad" not in ended, Parsed(ended).text
        return re.search('href="/(releases/[^"]+)"', ended)[1]

    form = WHOM | {"name": "first", "view": "on", "k": "10", "l": "2", "means": "on"}
    form |= {"role.age": "quasi", "role.diagnosis": "sensitive"}
    with serving_in_background(federation):
        first = published(form)
        assert f'<option value="{first}"' in researcher.get("/compose").text
        second = published(form | {"name": "second", "follows": first, "role.sex": "sensitive"})
    before, after = (fedanon.load(home.path / folder).view for folder in (first, second))
    assert "sex_group" in after and after[["class", "age"]].equals(before[["class", "age"]])
    for path in (home.path / first, "releases/unknown"):
        assert researcher.post("/compose", form, follows=str(path), action="review").status_code == 422
