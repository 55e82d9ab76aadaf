"""Other tools, each in an environment of its own because they pin old libraries. Each script prints one JSON value."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PACKAGES = {
    "anjana": ["anjana==1.2.3"],
    "anonypy": ["anonypy==0.2.1", "pandas"],
    "diffprivlib": ["diffprivlib==0.6.6", "scikit-learn<1.6"],
    "mst": ["dpmm==0.1.9"],
    "mpyc": ["mpyc==0.11", "gmpy2", "numpy"],
    "spu": ["spu==0.9.5"],
}


@dataclass(frozen=True)
class Peers:
    folder: Path

    def run(self, name: str, *arguments: object) -> tuple[float, Any]:
        """The seconds that the peer's whole process took, and what it printed last."""
        python, ready = self.folder / name / "bin/python", self.folder / name / "installed"
        if not ready.exists():
            subprocess.run([sys.executable, "-m", "venv", self.folder / name], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[name]], check=True)
            ready.touch()
        command = [python, Path(__file__).with_name(f"run_{name}.py"), *map(str, arguments)]
        started = time.perf_counter()
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        return time.perf_counter() - started, json.loads(done.stdout.splitlines()[-1])
