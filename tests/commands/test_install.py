"""Installed outside the checkout, from a wheel and from a git URL, the demo works."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ("fedanon", "scenarios", "party", "coordinator", "core", "crypto", "protos")

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is absent")


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the sources as they are now, so that building leaves nothing in the checkout."""
    source = tmp_path / "source"
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, source / layer, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    return source


def wheel_of(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    [wheel] = (source / "dist").iterdir()
    files = [path.relative_to(source) for layer in LAYERS for path in (source / layer).rglob("*") if path.is_file()]
    wanted = {f"fedanon/{file.as_posix().removeprefix('fedanon/')}" for file in files if file.suffix != ".sh"}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted
    return wheel


def git_url_of(source):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel_of, git_url_of])
def test_the_demo_works_when_installed(tmp_path, source, package):
    venv.create(tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    # Tools and dependencies are borrowed. A folder that a .pth file adds does not bring its editable installs along.
    libraries = run(scripts / "python", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=tmp_path)
    (Path(libraries.strip()) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--disable-pip-version-check")
    run(scripts / "python", "-m", "pip", "install", *offline, package(source), cwd=tmp_path)
    shutil.rmtree(source, ignore_errors=True)

    where = run(scripts / "python", "-c", "import fedanon.crypto as layer; print(layer.__file__)", cwd=tmp_path)
    assert where.startswith(libraries.strip())

    assert "persons in" in run(scripts / "fedanon", "demo", cwd=tmp_path)
    assert "No fault found" in run(scripts / "fedanon", "verify", "fedanon-demo", cwd=tmp_path)
