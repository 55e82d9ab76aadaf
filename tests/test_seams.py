"""A new kind of output is one folder and one registration, and a new view algorithm leaves the old one standing."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from fedanon.core import outputs
from fedanon.core.errors import InputError, RefusedError, VerificationError
from fedanon.core.outputs.view.algorithms import ALGORITHMS
from fedanon.core.outputs.view.v1.run import Version1
from fedanon.core.release.folder import write_folder
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.release.verify import verify
from fedanon.core.spec import defaults
from fedanon.party.books.budget import Budget
from fedanon.party.node.dataset import Dataset
from tests.support.federation import Federation
from tests.support.releases import STUDY

CENSUS = STUDY + '[census]\ncolumn = "sex"\nepsilon = 2.0\n'


@pytest.fixture
def census():
    outputs.KINDS.append(outputs.Kind("census", "tests.support.census.output:Census"))
    yield
    outputs.KINDS.pop()


def test_an_unregistered_output_is_an_unknown_key():
    with pytest.raises(InputError, match="census: unknown key"):
        release_from_toml(CENSUS)


def test_a_new_output_reaches_the_plan_and_the_policy(census, tmp_path):
    assert "A count of sex at 4 sites." in describe(release_from_toml(CENSUS), 4)
    federation = Federation(tmp_path)
    with pytest.raises(RefusedError, match=r'no output of the kind "census".*sex may not have .*ε is 2,'):
        federation.test(lambda: federation.release(CENSUS))


def test_a_new_output_reaches_the_run_the_budget_the_report_and_verify(census, tmp_path, monkeypatch):
    monkeypatch.setattr(Dataset, "objections", lambda dataset, job: [])
    federation = Federation(tmp_path)
    files = federation.test(lambda: federation.release(CENSUS))
    women = sum(source.read_text().count(",F,") for source in federation.sources.values())
    assert 0 < women <= json.loads(files["census.json"])[0] <= women + 3
    assert Budget(federation.homes["west"].state, "patients", 10, 0).spent() == (2, 0)
    assert b"counted in the census" in files["report.html"] and b"A count of sex" in files["report.html"]
    report = files["report.html"].decode()
    assert "<h2>The census of sex</h2>" in report
    # The toy tells nothing of its members or its charge, so the report may claim nothing of either.
    assert "held and learned in making the census" in report and "Budget was charged for the census" in report
    assert "No differential-privacy budget" not in report and "ledger of earlier views" in report
    write_folder(tmp_path / "out", files)
    assert "the census has a count for each value" in verify(tmp_path / "out").checked


class Cautious(Version1):
    """A toy algorithm, which cuts as if k were twice as large."""

    async def grow(self, ctx, layout, tally, rows):
        return await super().grow(ctx, replace(layout, settings=self.doubled(layout.settings)), tally, rows)

    def replay(self, release, sites, files):
        return super().replay(replace(release, view=self.doubled(release.view)), sites, files)

    def doubled(self, view):
        return view.model_copy(update={"k": 2 * view.k})


def test_a_second_algorithm_leaves_earlier_releases_verifiable(tmp_path, monkeypatch):
    def published(name):
        federation = Federation(tmp_path / name, algorithms=[1, 2, 99], allow_layer=True)
        write_folder(
            out := tmp_path / f"{name}-out", federation.test(lambda: federation.release(f"format = 2\n{STUDY}"))
        )
        return out, json.loads((out / "manifest.json").read_text())

    before, _ = published("before")
    with monkeypatch.context() as newer:
        newer.setitem(ALGORITHMS, 99, "tests.test_seams:Cautious")
        newer.setattr(defaults, "FORMAT_2", [defaults.Default("view", "algorithm", lambda release: 99)])
        after, manifest = published("after")
        assert manifest["algorithm"] == manifest["release"]["view"]["algorithm"] == 99
        with tarfile.open(Path(__file__).parent / "stored/format-1.tar.gz") as tar:
            tar.extractall(tmp_path / "stored", filter="data")
        for folder in (after, before, tmp_path / "stored/linked", tmp_path / "stored/private"):
            assert verify(folder).checked
        newer.setitem(ALGORITHMS, 99, ALGORITHMS[1])
        with pytest.raises(VerificationError):
            verify(after)
    with pytest.raises(InputError, match=r"algorithm 99 is newer.*Upgrade"):
        verify(after)


def test_format_2_writes_its_defaults_into_the_release_and_format_1_stays_as_it_is(monkeypatch):
    monkeypatch.setattr(defaults, "FORMAT_2", [defaults.Default("view", "randomness", lambda release: 0.5)])
    old, new = release_from_toml(STUDY), release_from_toml(f"format = 2\n{STUDY}")
    assert (old.view.randomness, new.view.randomness) == (0.125, 0.5) and b"randomness" not in old.canonical
    assert release_from_toml(f"format = 2\n{STUDY}randomness = 0\n").view.randomness == 0
    monkeypatch.setattr(defaults, "FORMAT_2", [defaults.Default("view", "labels", lambda release: "sets")])
    travelled = parse_release(new.canonical)
    assert (travelled.view.randomness, travelled.view.labels, travelled.digest) == (0.5, "hierarchy", new.digest)
