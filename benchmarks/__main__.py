"""Runs the product and its peers in turns, and prints the tables of docs/developer/performance.md."""

import argparse
import json
import os
import platform
import tempfile
from pathlib import Path

from benchmarks.peers import Peers
from benchmarks.views import SECTIONS, Bench, Row


def spelled(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def table(rows: list[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings), *([spelled(row.get(key, "")) for key in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult/ and eicu/")
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="where to install the peers")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--json", type=Path, help="add the figures to this file, for `python -m benchmarks.plot`")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is named {unknown.pop()}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        bench = Bench(options.data, Path(scratch), Peers(options.peers.absolute()), options.repeat)
        for name in options.sections:
            rows = list(SECTIONS[name](bench))
            print(f"\n{SECTIONS[name].__doc__}\n\n{table(rows)}", flush=True)
            if options.json:
                earlier = json.loads(options.json.read_text()) if options.json.exists() else {}
                options.json.write_text(json.dumps(earlier | {name: rows}, indent=1))


if __name__ == "__main__":
    main()
