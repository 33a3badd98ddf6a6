"""The spec, the cases and `taijax conform`."""

import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from planted_faults import FAULTS, planted

import taijax as ti
from taijax.cli import main
from taijax.ir.ops import OPS
from taijax.oracle import case_runner, conforming
from taijax.oracle.target import Target
from taijax.oracle.workers import Crew, Worker

RULE = re.compile(r"^(\d+)\. `([\w.-]+)` \*\*(Defined|Unspecified|Undefined)\.\*\* (.*(?:\n .*)*)", re.MULTILINE)
CHAPTERS = [file.read_text() for file in sorted((conforming.SUITE / "spec").glob("[0-9]*.md"))]
RULES = {name: (kind, text) for chapter in CHAPTERS for _, name, kind, text in RULE.findall(chapter)}
CASES = sorted((conforming.SUITE / "cases").glob("*.py"))


def test_rules_are_numbered_in_order_and_named_once():
    for chapter in CHAPTERS:
        assert [int(number) for number, *_ in RULE.findall(chapter)] == [
            k + 1 for k, _ in enumerate(re.findall(r"^\d+\. ", chapter, re.MULTILINE))
        ]
    assert len(RULES) == sum(len(RULE.findall(chapter)) for chapter in CHAPTERS)


def test_each_rule_has_a_case_and_each_case_a_rule():
    command = [sys.executable, case_runner.__file__, "taijax", "cpu"]
    with Crew(1, lambda: Worker(command, Target.named("ref").environment(), 60)) as crew:
        cases = crew.workers[0].ask({"list": list(map(str, CASES))})
    assert {rule for case in cases for rule in case["rules"]} == set(RULES)


def test_the_source_cites_only_rules_and_every_undefined_one():
    source = "".join(file.read_text() for file in Path(ti.__file__).parent.rglob("*.py"))
    chapters = "|".join({name.partition(".")[0] for name in RULES})
    cited = set(re.findall(rf'(?:(?<=\s)\[|(?<!scipy\()")((?:{chapters})\.[a-z_-]+)[\]"]', source))
    assert {name for name, (kind, _) in RULES.items() if kind == "Undefined"} <= cited <= set(RULES)


def test_the_op_table_has_the_bounds_of_the_spec():
    for name in OPS.keys() - {"scale", "detach", "variation", "graft"}:
        bound = re.search(r"Within (\d+) ulp", RULES[f"op.{name}"][1])
        assert OPS[name].ulps == (int(bound[1]) if bound else 0), name


def test_cases_import_nothing_of_ours():
    imported = {
        name for file in CASES for name in re.findall(r"^\s*(?:import|from) (\w+)", file.read_text(), re.MULTILINE)
    }
    assert imported - sys.stdlib_module_names == {"numpy", "taichi"}


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
@pytest.mark.parametrize("backend", ["ref", "lowering:quick", "jax"])
def test_each_engine_passes_the_suite(backend, file, monkeypatch):
    """The second is `numpy`, and lowers each launch for a GPU and a TPU.

    All the ops take `jax` minutes to compile, so it has a few types of run-time operand, and `make conform` the rest.
    """
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    target, is_slow = Target.named(backend), (backend, file.stem) == ("jax", "operations")
    some = [f"operations.*-{dtype}-run-time]" for dtype in ("i32", "u64", "f16", "f32")]
    only = [*some, "operations.promotion"] if is_slow else [f"{file.stem}.*"]
    results = conforming.conform(target, sys.executable, only=only)
    assert {result.outcome for result in results} == {"passed"}, conforming.table(target, results)


UNRULY = '''
import os, time

def case_passes():
    """[mem.zero] From the rule."""
    print("noise")
    yield 1, {"one of": [0, {"near": 1.25, "within": 0.25}]}

def case_is_wrong():
    """[mem.order] From the rule."""
    yield [1, "<&\\x1b"], [1, 2]

def case_is_not_refused():
    """[mem.index] From the rule."""
    yield lambda: 0, {"refused": "TypeError"}

def case_crashes():
    """[mem.bounds] From the rule."""
    yield os.abort(), 0

def case_hangs():
    """[flow.while] From the rule."""
    yield time.sleep(100), 0

def case_follows(k=(1, 2)):
    """[flow.if] From the rule."""
    yield k, 1
'''


def test_the_runner_survives_crashes_and_hangs(tmp_path):
    (tmp_path / "unruly.py").write_text(UNRULY)
    (tmp_path / "known.txt").write_bytes("\ufeffunruly.follows[2]  # é\r\n\r\nmem.zero\r\nunruly.cr*\r\n".encode())
    target, known = Target.named("ref"), conforming.expected_failures(tmp_path / "known.txt")
    results = conforming.conform(target, sys.executable, expected=known, timeout=3, folder=tmp_path)
    assert [(result.outcome, result.is_surprise) for result in results] == [
        *[("passed", True), ("failed", True), ("failed", True)],
        *[("crashed", False), ("hung", True), ("passed", False), ("failed", False)],
    ]
    suite = ElementTree.fromstring(conforming.as_junit(target, results))
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["7", "3", "1", "2"]
    assert "unruly.passes passed, but is listed as failing" in conforming.table(target, results)


def test_the_command_writes_its_files(tmp_path, capsys):
    files = ["--json", str(tmp_path / "new" / "a.json"), "--junit", str(tmp_path / "a.xml")]
    assert main(["conform", "--backend", "ref", "-k", "mem.zero", *files]) == 0
    assert "passes 1 of 1 cases" in capsys.readouterr().out
    assert json.loads((tmp_path / "new" / "a.json").read_text())["cases"][0]["rules"] == ["mem.zero"]
    assert ElementTree.parse(tmp_path / "a.xml").find("testcase").get("name") == "zeros"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--module", "no_such_module"], "No module named 'no_such_module'"),
        (["--python", "no-such-python"], "no-such-python cannot be run"),
        (["--backend", "ref", "-k", "typo"], "no case or rule matches 'typo'"),
        (["--backend", "ref", "--arch", "cuda"], "finds no GPU"),
        (["--xfail", "missing.txt"], "missing.txt cannot be read"),
    ],
)
def test_what_cannot_run_is_named(options, cause, capsys):
    assert (main(["conform", *options]), cause in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize("fault", FAULTS, ids=range(len(FAULTS)))
def test_the_faults_of_make_planted_still_fit_the_vectoriser(fault):
    compile(planted(fault), fault.file, "exec")
