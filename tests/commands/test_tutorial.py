"""docs/researcher/tutorial.md, block by block, as a reader would follow it."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.support.commands import in_process

TEXT = (Path(__file__).parents[2] / "docs/researcher/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_leads_from_the_question_to_the_hazard_ratios(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "toml":
            Path("study.toml").write_text(block)
        elif language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                done = in_process(*shlex.split(line)[1:])
                assert done.returncode == 0, done.stderr
                printed += done.stdout

    visits, counted = names["visits"], json.loads(Path("result/models.json").read_text())
    in_cohort = visits[visits["diagnosis"].str.startswith("E1") & (visits["age"] >= 18)].drop_duplicates("id")
    assert [counted["complete"], counted["models"][0]["events"]] == pytest.approx(
        [len(in_cohort), in_cohort["died"].sum()], abs=20
    )
    drug = names["ratios"].loc["drug=yes"]
    assert 0.6 < drug["value"] < 0.72 and drug["high"] < 1

    errors = pd.read_csv("fedanon-evaluation/model.csv").set_index(["source", "term"])["error"].abs()
    assert errors["view at k = 10"]["drug=yes"] < 2 < errors["view at k = 300"].max()
    assert "Outside the raw rows' 95% interval, from the view at k = 300:" in printed
