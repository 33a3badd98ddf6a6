"""Draw the speed-ups that `compare.py --json` saved: a line for each workload, and a marker for each size."""

import argparse
import json
from pathlib import Path

import matplotlib
import table
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from measure import SIZES

STYLES = dict(zip(SIZES, [("o", "#e69f00"), ("D", "#009e73"), ("s", "#0072b2"), ("^", "#cc79a7")]))


def draw(rows: list[dict]) -> Figure:
    failed = {row["workload"] for row in rows if "failure" in row}
    passed = [row for row in rows if "failure" not in row]
    groups = {row["workload"]: [other for other in passed if other["workload"] == row["workload"]] for row in rows}
    names = sorted(groups, key=lambda name: table.mean(groups[name]))

    figure = Figure(figsize=(7, 1.3 + 0.2 * len(names)), layout="constrained")
    axes = figure.subplots()
    for size, (marker, colour) in STYLES.items():
        if group := [row for row in passed if row["size"] == size]:
            x, y = [row["speedup"] for row in group], [names.index(row["workload"]) for row in group]
            axes.scatter(x, y, 22, colour, marker=marker, zorder=3, label=f"{size}: {table.mean(group):.2f}x")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(axes.get_xlim()[0], 0.5), max(axes.get_xlim()[1], 2))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}x" if value >= 1 else f"1/{1 / value:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    peers = " and ".join(dict.fromkeys(peer for row in passed for peer in row["peers"]))
    axes.set_xlabel(f"Speed-up of {rows[0]['subject']} over {'the fastest of ' * (' and ' in peers)}{peers}")
    axes.set_yticks(range(len(names)), [name + " (failed)" * (name in failed) for name in names], fontsize=8)
    axes.set_ylim(-0.7, len(names) - 0.3)
    axes.grid(color="0.9")
    figure.legend(title="Geometric means", loc="outside upper center", ncols=len(SIZES), frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="of two rows for one workload and size, the later counts")
    parser.add_argument("--out", type=Path, required=True, help="an .svg or .png file")
    args = parser.parse_args()
    rows = {(row["workload"], row["size"]): row for file in args.files for row in json.loads(file.read_text())}
    # Text stays text, and the same rows give the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "taijax"}):
        draw(list(rows.values())).savefig(args.out, dpi=120, metadata={"Date": None})


if __name__ == "__main__":
    main()
