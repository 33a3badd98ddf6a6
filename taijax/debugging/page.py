"""A trace as the data that `page.html` shows."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Collection
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.debugging.interpreting import Arrays
from taijax.debugging.recording import Recorder
from taijax.frontend.source import Source
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.mistakes import written
from taijax.refinterp.values import Position

_MOST_CELLS = 4096


def page(recorder: Recorder, before: Arrays) -> str:
    kernel, arrays = recorder.kernel, Interpreter(recorder.kernel, before).arrays
    roots = (s.place.root for s in accesses(kernel.body))
    touched: dict[ir.Buffer, set[Position]] = {root: set() for root in roots if isinstance(root, ir.Buffer)}
    for event in (event for step in recorder.steps for event in step.events):
        if event.cell:
            touched[event.cell[0]].add(event.cell[1])
    cells: dict[Any, int] = {}
    files = list(dict.fromkeys([x.file for x in recorder.sources] + [step.span.file for step in recorder.steps]))
    fields = [_field(kernel, buffer, arrays[buffer], touched[buffer], cells) for buffer in touched]
    steps = [
        {
            "line": f"{files.index(step.span.file)}:{step.span.line}",
            "iteration": step.iteration,
            "events": [[str(x), x.verb, cells.get(x.cell), x.whole, x.is_racy] for x in step.events],
            "mistakes": [_without_folders(str(mistake), files) for mistake in step.mistakes],
        }
        for step in recorder.steps
    ]
    sources = [_source(source, files.index(source.file)) for source in recorder.sources]
    data = {"kernel": kernel.name, "sources": sources, "fields": fields, "steps": steps}
    # With no `<` in it, nothing of the user's can end the script element. The page only ever shows it as text.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8").replace("TRACE_DATA", text)


def _without_folders(text: str, files: Collection[str]) -> str:
    """A page is for passing on, and a path says who its author is."""
    for file in files:
        text = text.replace(f"{file}:", f"{os.path.basename(file)}:")
    return text


def _source(source: Source, file_number: int) -> dict[str, Any]:
    numbers = range(source.tree.lineno, (source.tree.end_lineno or 0) + 1)
    lines = [[f"{file_number}:{n}", n, source.lines[n - 1].rstrip()[source.tree.col_offset :]] for n in numbers]
    return {"title": f"{source.name} in {os.path.basename(source.file)}", "lines": lines}


def _field(
    kernel: ir.Kernel, buffer: ir.Buffer, array: NDArray[Any], touched: Collection[Position], cells: dict[Any, int]
) -> dict[str, Any]:
    """Its cells are numbered in `cells`. Of a large field only those are shown that the launch touched."""
    shape = array.shape[: len(buffer.offset)]
    is_whole = math.prod(shape) <= _MOST_CELLS
    shown = []
    for position in np.ndindex(shape) if is_whole else sorted(touched):
        cells[buffer, position] = len(cells)
        index = ", ".join(str(at + start) for at, start in zip(position, buffer.offset))
        shown.append([index or "None", written(array[position].ravel().tolist(), buffer.type)])
    columns = shape[-1] if is_whole and len(shape) > 1 else 0
    note = f"{buffer.type}, shape {shape}" + ", only the cells that are used" * (not is_whole)
    return {"name": kernel.name_of(buffer), "note": note, "columns": columns, "cells": shown}
