"""The IR as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.analysis import cooperates


def show(kernel: ir.Kernel) -> str:
    """Kernels that show the same differ only in their spans and in which buffers they use."""
    return _shown(kernel, _Printer())


def listing(kernel: ir.Kernel) -> str:
    """For people: fields have the source's names, and its lines stand above what they became."""
    return _shown(kernel, _Lister(kernel))


def _shown(kernel: ir.Kernel, printer: _Printer) -> str:
    inputs = [f"{printer.name(argument)}: {argument.type}" for argument in kernel.arguments]
    inputs += [f"{printer.name(buffer)}: {buffer.type} from {buffer.offset}" for buffer in kernel.buffers]
    lines = [f"kernel {kernel.name}({', '.join(inputs)}):"]
    printer.write(kernel.body, lines, "  ")
    if kernel.results:
        lines.append(f"  return {printer.names(kernel.results)}")
    return "\n".join(lines)


class _Printer:
    def __init__(self) -> None:
        self.numbers: dict[object, int] = {}

    def name(self, node: ir.Value | ir.Root) -> str:
        if isinstance(node, ir.Const):
            return f"{node.type}({node.value})"
        return f"{self.stem(node)}%{self.numbers.setdefault(node, len(self.numbers))}"

    def stem(self, node: ir.Value | ir.Root) -> str:
        return getattr(node, "name", "")

    def names(self, values: Iterable[ir.Value]) -> str:
        return ", ".join(map(self.name, values))

    def place(self, place: ir.Place) -> str:
        index = f"[{self.names(place.index)}]" if isinstance(place.root, ir.Buffer) else ""
        component = f"[{self.names(place.component)}]" if place.component else ""
        return self.name(place.root) + index + component

    def write(self, block: ir.Block, lines: list[str], indent: str) -> None:
        for part in (part for statement in block for part in self.statement(statement)):
            if isinstance(part, str):
                lines.append(indent + part)
            else:
                self.write(part, lines, indent + "  ")

    def statement(self, s: ir.Statement) -> Iterator[str | ir.Block]:
        match s:
            case ir.Instruction():
                yield f"{self.name(s)}: {s.type} = {self.instruction(s)}"
            case ir.Declare():
                yield f"var {self.name(s.var)}: {s.var.type} = {self.name(s.value)}"
            case ir.Store():
                yield f"store {self.place(s.place)} = {self.name(s.value)}"
            case ir.If():
                yield f"if {self.name(s.condition)}:"
                yield s.then
                if s.otherwise:
                    yield "else:"
                    yield s.otherwise
            case ir.While():
                yield "test:"
                yield s.test
                yield f"{'outermost ' * s.outermost}while {self.name(s.condition)}:"
                yield s.body
            case ir.For():
                box = " x ".join(f"[{self.names(pair)})" for pair in s.bounds)
                blocks = f", in blocks of {s.block_dim}" * (s.parallel and cooperates(s))
                yield f"{'parallel ' * s.parallel}for {self.names(s.indices)} in {box}{blocks}:"
                yield s.body
            case ir.Routine():
                yield f"routine {s.name}:"
                yield s.body
            case ir.Recurse():
                yield f"recurse into {s.name}, at most {s.limit} deep"
            case simt.Share(array=array):
                yield f"shared {self.name(array)}: {array.type} of shape {array.shape}"
            case simt.Meet() | simt.Fence():
                yield f"{type(s).__name__.lower()} {s.scope} {self.names(s.operands)}".rstrip()
            case ir.Fault():
                yield f"{'read ' * s.is_read}fault {s.cause!r}"
            case ir.Print() | ir.Fail():
                yield f"{type(s).__name__.lower()} {list(s.message.parts)} ({self.names(s.message.values)})"
            case _:
                yield type(s).__name__.lower()

    def instruction(self, s: ir.Instruction) -> str:
        match s:
            case ir.Apply():
                return f"{s.op} {self.names(s.operands)}"
            case ir.Compose():
                return f"[{self.names(s.components)}]"
            case ir.Extract():
                return f"{self.name(s.tensor)}[{self.names(s.component)}]"
            case ir.MatMul():
                return f"{self.name(s.left)} @ {self.name(s.right)}"
            case ir.Extent():
                return f"{self.name(s.buffer)}.shape[{s.axis}]"
            case ir.Load():
                return f"load {self.place(s.place)}"
            case ir.Atomic():
                condition = f" if {self.name(s.expected)}" if s.expected else ""
                return f"atomic {s.op} {self.place(s.place)}, {self.name(s.operand)}{condition}"
            case simt.Shuffle():
                return f"shuffle {self.names(s.operands)}"
            case simt.Reduce():
                return f"reduce {s.scope} by {s.op} {self.names(s.operands)}"
            case simt.Scan():
                return f"scan by {s.op} {self.names(s.operands)}"
            case external.Call(function=function):
                kinds = ", ".join(f"{x.type}{'*' * x.is_pointer}" for x in function.parameters)
                return f"call {function.name}({kinds}) at {function.address:#x} on {self.names(s.operands)}"
            case external.Output():
                return f"output {s.position} of {self.names(s.operands)}"
        raise TypeError(s)


class _Lister(_Printer):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.kernel, self.last_comment = kernel, ""

    def stem(self, node: ir.Value | ir.Root) -> str:
        return self.kernel.name_of(node) if isinstance(node, ir.Buffer) else super().stem(node)

    def statement(self, s: ir.Statement) -> Iterator[str | ir.Block]:
        if (comment := f"# {s.span.function}:{s.span.line}: {s.span.text.strip()}") != self.last_comment:
            self.last_comment = comment
            yield comment
        yield from super().statement(s)
