"""Sorts the fuzzer's failures into groups that are probably one fault, and writes a script for each."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from taijax.oracle.pruning import functions
from taijax.oracle.report import Finding

_ENOUGH_ALIKE = 2  # Once so many have shrunk to one group, a program with all of its features counts as another.
_SYNTAX = ast.operator | ast.Invert | ast.If | ast.IfExp | ast.While | ast.Break | ast.Continue
_COMMONPLACE = re.compile(r"Add|Sub|range|ndrange|grouped|cast|sum|[iuf]\d+")
_TELLING = re.compile(r"Tape|real_func|\bu1\b|\bf16\b")


class Failure(NamedTuple):
    number: int
    source: str
    finding: Finding

    @property
    def symptom(self) -> str:
        """What must stay the same while it shrinks."""
        return "" if self.finding.kind == "difference" else re.sub(r"\d+", "", self.finding.cause)

    @property
    def features(self) -> set[str]:
        nodes = [x for function in functions(ast.parse(self.source)) for s in function.body for x in ast.walk(s)]
        names = {type(x).__name__ for x in nodes if isinstance(x, _SYNTAX)}
        names |= {ast.unparse(x.func).rpartition(".")[2] for x in nodes if isinstance(x, ast.Call)}
        return {name for name in names if not _COMMONPLACE.fullmatch(name)} | set(_TELLING.findall(self.source))

    def script(self) -> str:
        """It fails by itself, on the implementation that is at fault."""
        source, finding = self.source, self.finding
        if finding.kind != "difference" or not math.isfinite(sum(finding.allowed)):
            return f"{source}# {finding.cause}\n"
        if not finding.place:
            source, found = source.replace("\nkernel(", "\nresult = kernel("), "result"
        else:
            array = finding.place if f"\n{finding.place} = np." in source else f"{finding.place}.to_numpy()"
            found = f"{array}[{', '.join(map(str, finding.index)) or '()'}]"
        low, high = finding.allowed
        test = f"{found} == {low}" if low == high else f"{low} <= {found} <= {high}"
        return f"{source}assert {test}  # It is {finding.found}.\n"


@dataclass
class Group:
    shortest: Failure
    size: int = 1

    def takes(self, failure: Failure, is_shrunk: bool) -> bool:
        """And adds it, if so."""
        own, other = self.shortest.features, failure.features
        is_alike = own == other if is_shrunk else bool(own) and own <= other and self.size >= _ENOUGH_ALIKE
        has_message = ": " in failure.symptom
        if failure.symptom != self.shortest.symptom or not (is_alike or has_message):
            return False
        self.shortest, self.size = min(self.shortest, failure, key=lambda x: len(x.source)), self.size + 1
        return True
