"""Draws the figures that `python -m benchmarks --json FILE` saved: python -m benchmarks.plot FILE OUT.svg"""

import json
import sys

from matplotlib import pyplot, rcParams

OURS, THEIRS = "#0b5394", "#999999"
# ARX 3.9.2 with local recoding, which is not rerun here: see docs/developer/performance.md.
ARX = {5: 0.0297, 10: 0.0443, 50: 0.0944}


def main(source: str, out: str) -> None:
    with open(source) as file:
        figures = json.load(file)
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif", "font.size": 9})
    figure, (loss, speed, compare) = pyplot.subplots(1, 3, figsize=(11, 3), layout="constrained")

    ks = [row["k"] for row in figures["loss"]]
    loss.plot(ks, [row["anjana"] for row in figures["loss"]], "s:", color=THEIRS, label="anjana, pooled rows")
    loss.plot(ks, [ARX[k] for k in ks], "^--", color="#b45f06", label="ARX, pooled rows")
    loss.plot(ks, [row["fedanon"] for row in figures["loss"]], "o-", color=OURS, label="fedanon")
    loss.set(title="Loss on Adult (lower is better)", xlabel="k", xscale="log", ylim=(0, None))
    loss.set_xticks(ks, map(str, ks))
    loss.minorticks_off()
    loss.legend(frameon=False)

    rows = figures["speed"][::-1]
    colours = [THEIRS if "anjana" in row["run"] else OURS for row in rows]
    bars = speed.barh([row["run"] for row in rows], [row["seconds"] for row in rows], color=colours)
    speed.bar_label(bars, fmt="%.1f", padding=2)
    speed.set(title="Adult at k = 10, whole command", xlabel="seconds")

    rows = figures["compare"][::-1]
    colours = [OURS if row["tool"] == "fedanon" else THEIRS for row in rows]
    bars = compare.barh([row["tool"] for row in rows], [row["a second"] for row in rows], color=colours, log=True)
    compare.bar_label(bars, fmt=lambda rate: f"{float(f'{rate:.2g}'):,.0f}", padding=2)
    compare.set(title="Secure comparisons a second", xlim=(1e2, 1e9))

    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(out, metadata={"Date": None} if out.endswith(".svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
