"""What the oracle has to say about a program."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, Literal

from taijax.errors import Span

_MOST_REASONS = 3


class CouldNotRun(Exception):
    """The check itself could not be made."""


@dataclass(frozen=True)
class Finding:
    kind: Literal["difference", "error", "crash", "undefined"]
    """The first three are the implementation's faults, and the last is the program's own."""
    kernel: str
    launch: int
    """Of this kernel, from 1."""
    cause: str
    span: Span | None
    place: str = ""
    """Of a difference, the field as the kernel names it."""
    index: tuple[int, ...] = ()
    """Into that field's `to_numpy()`."""
    found: Any = None
    allowed: tuple[Any, ...] = ()
    """The least and the greatest value that would have been right."""

    def __str__(self) -> str:
        title = "undefined behaviour in the program" if self.kind == "undefined" else self.kind
        detail = self.span.explain(self.cause) if self.span else self.cause
        return f"{title}, in launch {self.launch} of {self.kernel}\n{detail}"


@dataclass
class Tally:
    """How much of one kernel's work was checked."""

    launches: int = 0
    replayed: int = 0
    screened: int = 0
    """Launches that were too large or too many to replay whole, and that came close to the `jax` backend's."""
    written: int = 0
    """Scalars, in the launches that were replayed."""
    checked: int = 0
    reasons: dict[str, None] = field(default_factory=dict)

    def leave(self, reason: str, span: Span | None = None) -> None:
        self.reasons[f"{reason} ({os.path.basename(span.file)}:{span.line})" if span else reason] = None

    def __str__(self) -> str:
        text = f"{self.replayed} of {self.launches} launches replayed"
        if self.written:
            text += f", {self.checked:,} of the {self.written:,} scalars that they wrote checked"
        if self.screened:
            text += f"; {self.screened} came within 1% of the jax backend"
        reasons = [*self.reasons][:_MOST_REASONS] + ["for more reasons"] * (len(self.reasons) > _MOST_REASONS)
        return "\n    unchecked: ".join([text, *reasons])


@dataclass
class Report:
    against: str
    findings: list[Finding] = field(default_factory=list)
    """Each line of undefined behaviour once, and last the first fault of the implementation, if there is one."""
    kernels: dict[str, Tally] = field(default_factory=dict)
    early_end: str = ""
    """Why the script stopped before its end, if that came after undefined behaviour."""

    @property
    def fault(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.kind != "undefined"), None)

    def __str__(self) -> str:
        verdict = f"{self.against} agrees with the interpreter in all that was checked:"
        lines = [f"{part}\n" for part in [*self.findings, self.early_end and f"Then {self.early_end}"] if part]
        lines.append("What was checked:" if self.findings else verdict)
        return "\n".join(lines + [f"  {name}: {tally}" for name, tally in self.kernels.items()])
