"""Three sites get from nothing to the tutorial's release and its second year, with four commands each and no editor."""

import re
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import fedanon as api
from fedanon.core.members.home import Home
from fedanon.party.officer import Officer
from tests.support.commands import COMMAND, in_process
from tests.support.docs import ROOT
from tests.support.federation import eventually, free_address

TUTORIAL = (ROOT / "docs/researcher/tutorial.md").read_text(encoding="utf-8")
HOSPITALS, _, MAKE_VIEW = re.findall("```python\n(.*?)```", TUTORIAL, re.DOTALL)
STUDY = re.search("```toml\n(.*?)```", TUTORIAL, re.DOTALL)[1]
SMOKER = 'smoker = { role = "sensitive", type = "category", values = ["no", "yes"] }'
SITES = ("north", "south", "west")


def test_the_tutorials_release_and_a_second_year_with_a_new_column(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.chdir(tmp_path)
    exec(HOSPITALS.replace("5000", "900"), {})
    Path("study.toml").write_text(STUDY)
    exec(MAKE_VIEW, {})
    second = Path("view.toml").read_text().replace("\n[view]", f'{SMOKER}\n\n[view]\nfollows = "view"')
    Path("second.toml").write_text(second.replace("drug-and-survival", "second"))
    typed = Counter()

    def at(place, *words):
        typed[place] += 1
        with mock.patch("typer.confirm", lambda question, **_: "another site" not in question):
            done = in_process(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def serve(place, *words):
        typed[place] += 1
        services.callback((process := subprocess.Popen([*COMMAND, *words])).wait)
        services.callback(process.kill)

    def release(*names):
        requests = {name: at("hub", "run", "hub", f"{name}.toml", "--detach").strip() for name in names}
        shown = {}
        for site in SITES:
            approvals = Officer(Home(Path(site)), "anyone").approvals
            eventually(lambda approvals=approvals: len(approvals.pending()) == len(names))
            shown[site] = " ".join(at(site, "approve", site, "--each").split())
        for name, request in requests.items():
            at("hub", "fetch", "hub", request, "--out", name, "--wait", 200)
        return shown

    at("hub", "init", "hub", "--role", "coordinator", "--operator", "Hub", "--coordinator", free_address())
    at("hub", "invite", "hub", "--release", "study.toml", "--release", "view.toml", "--out", "invitation.json")
    for site in SITES:
        at(site, "join", "invitation.json", site, "--operator", site, "--source", f"{site}.csv")
    cards = [f"{name}/card.json" for name in ("hub", *SITES)]
    fingerprint = at("hub", "roster", "create", *cards, "--out", "roster.json", "--key-bits", 2048).split()[-1]
    at("hub", "roster", "accept", "hub", "roster.json", "--fingerprint", fingerprint)
    with ExitStack() as services:
        serve("hub", "coordinator", "hub")
        for site in SITES:
            serve(site, "node", site, "--roster", "roster.json", "--fingerprint", fingerprint)
        eventually(lambda: "not connected" not in (in_process("status", "hub").stdout or "not connected"))
        release("study", "view")

        for site in SITES:  # next year's export
            rows = pd.read_csv(f"{site}.csv")
            rows.assign(smoker=np.where(rows["id"] % 3, "no", "yes")).to_csv(f"{site}.csv", index=False)
        at("hub", "propose", "hub", "--release", "second.toml")
        shown = release("second")
        assert at("hub", "status", "hub").count("accepted") == 3

    assert "drug=yes" in Path("study/model-death.csv").read_text()
    first, second = api.load("view"), api.load("second")
    assert first.seats == 4 and len(second.view) == len(first.view) > 300
    assert "yes" in set(second.view["smoker"]) and api.verify(["view", "second"]).name == "second"
    for site in SITES:
        assert typed[site] == 4 and '"smoker" may be published exactly' in shown[site]
        assert "shares_patients = false" in Path(site, "node.toml").read_text()
