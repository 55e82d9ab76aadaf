"""Real data and an independent judge of a view, from a folder beside the checkout. Tests skip without it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
ADULT, EICU = SHARED / "data/adult/adult.csv", SHARED / "data/eicu/stays.csv"
# The judge takes the wider label of a class with missing values for a fault, so it is given exact ones for eICU.
TIGHT = 'bounds = "tight"\n'
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def split(table, folder, sites, column=None):
    """Deal a table's rows to site files, and return their paths by site."""
    command = [
        sys.executable,
        SHARED / "tools/split_sites.py",
        table,
        folder,
        str(sites),
        *([column] if column else []),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return {path.stem: path for path in sorted(Path(folder).glob("?.csv"))}


def release_text(name):
    """A reference release file, made to work from any folder."""
    return (SHARED / f"releases/{name}.toml").read_text().replace("../data", str(SHARED / "data"))


def judge(release, out, sites, classes=None):
    command = [sys.executable, SHARED / "tools/check_view.py", release, out, *(f"{n}={p}" for n, p in sites.items())]
    command += [f"--classes={classes}"] if classes else []
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
