"""How compare.py prints its rows."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from measure import SIZES

LABEL_WIDTH = 28


class Column(NamedTuple):
    title: str
    cell: Callable[[dict], str]
    total: Callable[[list[dict]], str] = lambda rows: ""


def mean(rows: list[dict], peer: str | None = None) -> float:
    """The geometric mean of the speed-ups over a peer, where it ran, or over the fastest."""
    times = [(row["peers"].get(peer or row["fastest"]), row["ours"]) for row in rows]
    speedups = [theirs["steady"] / ours["steady"] for theirs, ours in times if theirs]
    return statistics.geometric_mean(speedups) if speedups else 0


def columns(peers: list[str], warm: bool) -> list[Column]:
    def theirs(row):
        return row["peers"][row["fastest"]]

    def both(title, key, digits):
        return Column(title, lambda row: f"{row['ours'][key]:.{digits}f} / {theirs(row)[key]:.{digits}f}")

    def speedup(title, peer=None):
        def total(rows):
            return f"{value:.2f}" if (value := mean(rows, peer)) else "-"

        return Column(title, lambda row: total([row]), total)

    several = len(peers) > 1
    return [
        Column("ours ms", lambda row: f"{1e3 * row['ours']['steady']:.3f}"),
        Column("peer ms", lambda row: f"{1e3 * theirs(row)['steady']:.3f}"),
        speedup("speed-up"),
        *(speedup(f"over {peer}", peer) for peer in peers if several),
        *[Column("our warm first call, s", lambda row: f"{row['ours']['warm']:.2f}")] * warm,
        both("first call, ours / peer s", "first", 2),
        both("MB, ours / peer", "megabytes", 0),
        *[Column("fastest peer", lambda row: row["fastest"])] * several,
    ]


def _aligned(columns: list[Column], label: str, cells: list[str]) -> str:
    padded = (cell.rjust(max(len(column.title), 8) + 2) for column, cell in zip(columns, cells))
    return (label.ljust(LABEL_WIDTH) + "".join(padded)).rstrip()


def heading(columns: list[Column]) -> str:
    return _aligned(columns, "workload", [column.title for column in columns])


def line(columns: list[Column], row: dict) -> str:
    cells = [f"  FAILED: {row['failure']}"] if "failure" in row else [column.cell(row) for column in columns]
    return _aligned(columns, f"{row['workload']} {row['size']}", cells)


def means(columns: list[Column], rows: list[dict]) -> list[str]:
    groups = {size: [row for row in rows if row["size"] == size] for size in SIZES} | {"all": rows}
    return [
        _aligned(columns, f"geometric mean, {name}", [column.total(group) for column in columns])
        for name, group in groups.items()
        if group
    ]
