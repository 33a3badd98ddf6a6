"""What a backend has decided about a kernel, set beside the source."""

from __future__ import annotations

from collections.abc import Iterable

from taijax.errors import Span


class Explanation(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return self


def explanation(name: str, notes: Iterable[tuple[Span, str]]) -> Explanation:
    """A line of a `ti.func` is listed once, however often it is inlined."""
    by_line: dict[tuple[str, int, str], dict[str, None]] = {}
    for span, note in notes:
        by_line.setdefault((span.file, span.line, span.text.strip()), {})[note] = None
    lines = [f"kernel {name}" + ("" if by_line else " has no loops")]
    for (file, line, text), some in sorted(by_line.items()):
        lines += [f"{file}:{line}: {text}", *(f"    {note}" for note in some)]
    return Explanation("\n".join(lines))
