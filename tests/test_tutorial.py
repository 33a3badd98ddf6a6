import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import load

DOCS = Path(__file__).parents[1] / "docs"


def test_the_tutorial_prints_and_draws_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "tutorial.md").read_text()
    code, printed = ("".join(re.findall(rf"```{kind}\n(.*?)```", page, re.S)) for kind in ("python", "text"))
    load(code)
    assert capsys.readouterr().out == printed
    for name in re.findall(r"\(images/(.*?)\)", page):
        drawn, shown = (np.asarray(Image.open(folder / name), float) for folder in (tmp_path, DOCS / "images"))
        assert shown.std() > 5 and np.abs(drawn - shown).mean() < 0.5


def test_the_sparse_example():
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "sparse.md").read_text(), re.S)
    assert load("ti.init(backend='numpy')\n" + code)["hot"][0].x == 60_000


@pytest.mark.parametrize("page", ["threads", "external"])
def test_an_example_that_asserts_its_own_result(page):
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.S)
    assert "\nassert " in code
    load("ti.init(backend='numpy')\n" + code)
