"""`fedanon simulate` with its real processes: how it ends, and what lasts."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.release.verify import verify
from fedanon.scenarios.federation.caller import simulate
from tests.support.commands import COMMAND, fedanon
from tests.support.federation import eventually, free_address, write_patients
from tests.support.releases import COLUMNS, STATISTICS, STUDY


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    (tmp_path / "study.toml").write_text(STUDY)
    for name in "abcd":
        write_patients(tmp_path / f"{name}.csv")
    return tmp_path


def arguments(sites="abc", out="out"):
    return ["simulate", "study.toml", "--out", out, *(f"--site={name}={name}.csv" for name in sites)]


def sources(names):
    return {name: f"{name}.csv" for name in names}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("count", [2, 3, 20])
def test_any_number_of_sites_gives_a_release_that_verifies(here, count):
    sites = {f"s{number:02}": write_patients(here / f"s{number}.csv") for number in range(count)}
    summary = simulate("study.toml", sites, "out")
    assert verify("out").sites == tuple(sites)
    assert len((here / "out/view.csv").read_text().splitlines()) == 1 + 40 * count
    trustees = json.loads((here / "out/manifest.json").read_text())["roster"]["trustees"]
    assert trustees == [*list(sites)[:3], "coordinator"]
    assert summary.rounds > 10 and set(summary.bytes_sent) == {*sites, "coordinator"} <= set(summary.peak_memory)
    assert not list((here / "temporary").iterdir())


def test_the_command_ignores_a_proxy_and_the_users_own_modules(here):
    (here / "numpy.py").write_text("raise SystemExit('imported from the working folder')")
    done = fedanon(*arguments(), env={"https_proxy": f"http://{free_address()}", "no_proxy": ""})
    for part in ("120 persons", "classes, loss 0.", " s\n", " rounds", "out: manifest.json"):
        assert part in done.stdout


def test_bad_data_gives_exit_code_2_with_its_place(here):
    with (here / "b.csv").open("a") as file:
        file.write("x,forty,F,flu\n")
    error = fedanon(*arguments(), code=2).stderr
    assert "error: b: " in error and "b.csv row 42" in error and "forty" in error
    assert not (here / "out").exists()


def test_requirements_that_cannot_be_met_give_exit_code_3(here):
    (here / "study.toml").write_text(STUDY.replace("k = 10", "k = 500"))
    assert "500" in fedanon(*arguments(), code=3).stderr
    assert not (here / "out").exists()


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        (["--site", "a=b.csv"], "given twice"),
        (["--site", "d.csv"], "not NAME=SOURCE"),
        (["--out", "."], "not an empty"),
    ],
)
def test_a_bad_command_gives_exit_code_2(extra, complaint):
    assert complaint in fedanon(*arguments(), *extra, code=2).stderr


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"sites": sources("a")}, "needs 2 to 127 sites"),
        ({"sites": {"a": "a.csv", "../b": "b.csv"}}, "not a valid name"),
        ({"sites": {"a": "a.csv", "A": "b.csv"}}, "differ only in case"),
        ({"sites": {"a": "a.csv", "Coordinator": "b.csv"}}, "cannot be named"),
        ({"sites": {"a": "a.csv", "b": "absent.csv"}}, "b: .*absent.csv"),
        ({"release": "absent.toml"}, "absent.toml"),
        ({"out": "a.csv/out"}, "cannot be"),
        ({"state": "."}, "holds other files"),
        ({"state": "out/state"}, "inside"),
        ({"budget": float("nan")}, "finite number"),
    ],
)
def test_bad_arguments_are_refused(change, complaint):
    with pytest.raises(InputError, match=complaint):
        simulate(**{"release": "study.toml", "sites": sources("ab"), "out": "out"} | change)


def test_state_keeps_keys_seats_ledgers_and_the_budget(here):
    def run(text, sites, out, budget=None):
        (here / "study.toml").write_text(text)
        return simulate("study.toml", sources(sites), out, "state", budget, _key_bits=512)

    run(STUDY + STATISTICS, "ab", "first", budget=3.5)
    run(STUDY + STATISTICS, "ab", "again")
    assert (here / "first/view.csv").read_bytes() == (here / "again/view.csv").read_bytes()
    run(COLUMNS + STATISTICS, "abc", "more")
    assert json.loads((here / "more/manifest.json").read_text())["roster"]["trustees"] == ["a", "b", "coordinator"]
    for text, sites, budget, error, complaint in [
        (COLUMNS + STATISTICS, "ab", None, RefusedError, "budget"),
        (STUDY, "ab", 9.0, InputError, "budget of 3.5"),
        (STUDY, "ac", None, InputError, "b holds a trustee's seat"),
        (STUDY, "abc", None, RefusedError, "ledger"),
    ]:
        with pytest.raises(error, match=complaint):
            run(text, sites, "refused", budget)
    shown = fedanon("ledger", "state", "--override", "study.toml", "--reason", "never shared").stdout
    assert "epsilon 3 of 3.5" in shown and shown.count("Unused override") == 3
    run(STUDY, "abc", "overridden")
    assert "never shared" in (here / "overridden/manifest.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="it tells the members apart by the order of their forks")
@pytest.mark.parametrize(
    ("victim", "how", "code"),
    [
        ("node", signal.SIGKILL, 4),
        ("coordinator", signal.SIGKILL, 4),
        ("host", signal.SIGKILL, 4),
        ("command", signal.SIGKILL, -signal.SIGKILL),
        ("command", signal.SIGINT, 130),
    ],
)
def test_a_death_leaves_no_output_and_no_process(here, victim, how, code):
    # Making a key of 2048 bits keeps the run going for long enough.
    (here / "study.toml").write_text(STUDY + STATISTICS)
    command = psutil.Popen([*COMMAND, *arguments()], stderr=subprocess.PIPE, text=True)
    try:
        assert command.stderr.readline()
        [host] = command.children()
        members = sorted(host.children(), key=lambda process: (process.create_time(), process.pid))
        assert len(members) == 4
        os.kill({"node": members[2], "coordinator": members[0], "host": host, "command": command}[victim].pid, how)
        errors = command.stderr.read()
        assert command.wait(30) == code and "Traceback" not in errors
    finally:
        if command.poll() is None:
            command.kill()
    assert {"node": "b stopped", "coordinator": "coordinator stopped"}.get(victim, "") in errors
    eventually(lambda: not any(map(_alive, [host, *members])), 10)
    assert not (here / "out").exists() and not list((here / "temporary").iterdir())


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_members_also_start_without_fork(here, monkeypatch):
    (here / "site").mkdir()
    (here / "site/sitecustomize.py").write_text("import os\ndel os.fork\n")
    monkeypatch.setenv("PYTHONPATH", str(here / "site"))
    simulate("study.toml", sources("ab"), "out")
    assert verify("out").sites == ("a", "b")
