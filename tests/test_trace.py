import html
import json
import re

import numpy as np
import pytest

import taijax as ti
from taijax.debugging import recording


def test_text(engine):
    x = ti.field(int, 2)
    pair = ti.types.struct(a=int, b=float)

    @ti.func
    def twice(n):
        return 2 * n

    @ti.kernel
    def run(given: ti.types.ndarray()) -> int:
        total = 0
        for i in range(1, 2):
            p = pair(twice(given[i]), 0.1)
            if p.a > 9:
                x[i] = p.a
            total += ti.random(int) * 0 + 3
        return total

    trace = ti.trace(run, given=np.array([4, 5], np.int32))
    assert [line.strip() for line in str(trace).splitlines() if not re.match(r"  \d", line)] == [
        *("launch of run", "sets total = 0", "iteration i = 1", "reads given[1] = 5", "sets n = 5", "sets p.a = 10"),
        *(
            "sets p.b = 0.1",
            "tests True",
            "writes x[1] = 10",
            "updates total = 3 (from 0)",
            "after the loop",
            "returns 3",
        ),
    ]
    assert (trace.result, x[1], trace.mistakes) == (3, 10, [])


@ti.data_oriented
class Line:
    def __init__(self, size):
        self.x = ti.field(int, size)

    @ti.kernel
    def shift(self, count: int):
        for i in range(count):
            self.x[i + 1] = self.x[i] + 1  # </script><img src=x> & <!--


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_both_sides_of_every_race_are_marked(engine):
    trace = ti.trace(Line(4).shift, 4)
    racy = [f"{event.verb} {event.name}" for step in trace.steps for event in step.events if event.is_racy]
    assert racy == [f"{verb} self.x[{i}]" for i in (1, 2, 3) for verb in ("writes", "reads")]
    assert [mistake.kind for mistake in trace.mistakes] == ["race", "out-of-bounds"]


def test_page_holds_source_as_text_and_no_path(tmp_path):
    ti.init(backend="ref")
    trace = ti.trace(Line(10_000).shift, 2)
    trace.save(tmp_path / "trace.html")
    page = (tmp_path / "trace.html").read_text(encoding="utf-8")
    assert "<img" not in page and "<!--" not in page and __file__ not in page
    data = data_of(page)
    assert data["sources"][0]["lines"][-1][2].endswith("# </script><img src=x> & <!--")
    assert data["fields"][0]["cells"] == [["0", "0"], ["1", "0"], ["2", "0"]]
    assert html.unescape(re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', trace._repr_html_())[1]) == page


def test_a_launch_too_long_to_record_changes_nothing(engine, monkeypatch):
    monkeypatch.setattr(recording, "MOST_TRACED", 50)
    line = Line(100)
    with pytest.raises(ti.TaichiRuntimeError, match="at most 50"):
        ti.trace(line.shift, 99)
    assert not line.x.to_numpy().any()


def test_only_a_kernel_is_traced():
    ti.init(backend="ref")
    with pytest.raises(TypeError, match="takes a kernel and then its arguments, not None"):
        ti.trace(Line(2).shift(0))
