"""Writes random kernels with nested control flow that have no races and no undefined behaviour."""

import contextlib
import re

ROWS, COLUMNS, BINS = 9, 71, 13

SETUP = f"""
source = ti.field(ti.i32, ({ROWS}, {COLUMNS}))
pairs = ti.Vector.field(2, ti.i32, {COLUMNS}, offset=-3)
own = ti.field(ti.i32, ({ROWS}, {COLUMNS}))
own_vector = ti.Vector.field(3, ti.i32, ({ROWS}, {COLUMNS}))
sums = ti.Vector.field(2, ti.i32, {BINS})
peaks = ti.field(ti.i32, {ROWS})
fields = [source, pairs, own, own_vector, sums, peaks]
"""

_OUTER_LOOPS = [
    ["for i, j in own:"],
    [f"for i, j in ti.ndrange((1, {ROWS}), (2, {COLUMNS - 1})):"],
    ["for i, j in ti.ndrange((n - 4, n + 1), n * 9):"],
    [f"for flat in range({ROWS * COLUMNS}):", f"    i, j = flat // {COLUMNS}, flat % {COLUMNS}"],
    [f"for j in range(n - 5, {COLUMNS}):", "    i = n"],
    [f"for j, i in ti.ndrange({COLUMNS}, 3):"],
    ["ti.loop_config(serialize=True)", "for i, j in ti.ndrange(3, 11):"],
]


def generate(random):
    """The source of `kernel(n)`, which takes n = 7."""
    writer = Writer(random)
    writer.line("@ti.kernel")
    writer.line("def kernel(n: ti.i32) -> ti.i32:")
    with writer.block():
        writer.line("total = 0")
        for _ in range(random.choice([1, 1, 2])):
            for line in random.choice(_OUTER_LOOPS):
                writer.line(line)
            with writer.block(readable=["i", "j", "n"], jumps=["continue"]):
                writer.line("v = ti.Vector([i, j, n])")
                writer.line(f"if {writer.fill('False', 'i < K', 'j >= 60 + K or i == 0', 'not 1 < j < 50 and C')}:")
                writer.line("    continue")
                writer.statements(random.randint(2, 4), depth=random.choice([2, 2, 3]))
                writer.line(f"own[i, j] += {' + '.join(['v.sum()', *writer.writable])}")
        writer.line("return total")
    return "\n".join(writer.lines) + "\n"


class Writer:
    def __init__(self, random):
        self.random, self.lines, self.indent = random, [], 0
        self.readable, self.writable, self.jumps = [], [], []

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    @contextlib.contextmanager
    def block(self, readable=(), jumps=None):
        saved = self.readable, self.writable, self.jumps
        self.readable, self.writable = [*self.readable, *readable], list(self.writable)
        self.jumps = self.jumps if jumps is None else jumps
        self.indent += 1
        yield
        self.indent -= 1
        self.readable, self.writable, self.jumps = saved

    def pick(self, *options):
        return self.random.choice(options)

    def fill(self, *templates, depth=2):
        """One of the templates, with each `E` an expression, `C` a condition and `K` a small constant."""
        gaps = self.gaps(depth)
        return re.sub(r"\b[A-Z]\b", lambda gap: gaps[gap[0]](), self.pick(*templates))

    def gaps(self, depth):
        return {
            "E": lambda: self.expression(depth - 1),
            "C": lambda: self.condition(depth - 1),
            "K": lambda: str(self.random.randint(1, 5)),
        }

    def expression(self, depth):
        if depth <= 0:
            return self.pick(*self.readable, *self.writable, str(self.random.randint(-3, 9)), "v.y")
        row, column = (f"{axis} + {self.random.randint(-2, 2)}" for axis in "ij")
        return self.fill(
            *("E", "(E + E)", "(E - E)", "(E * E)", "(E ^ E)", "(E & E)", "(E // K)", "(E % K)", "(E >> K)"),
            *("ti.min(E, E)", "ti.max(E, E)", "abs(E)", "(E if C else E)", "int(C)", "(E // (E % 3 + 1))"),
            *("int(ti.cast(E, ti.u8))", "int(ti.floor((E % 64) * 0.25))", "(ti.random(ti.i32) % 7)"),
            *("v[E % 3]", "own[i, j]", "own_vector[i, j][E % 3]", "source[i, j]"),
            f"source[E % {ROWS}, E % {COLUMNS}]",
            f"pairs[E % {COLUMNS} - 3][E & 1]",
            f"(source[{row}, {column}] if 0 <= {row} < {ROWS} and 0 <= {column} < {COLUMNS} else K)",
            depth=depth,
        )

    def condition(self, depth):
        simple = "(E < E)", "(E % 3 == 0)", "(E >= K)", "(n > K)", "(j % K != 1)", "(i < K)"
        return self.fill(*simple, *(("(C and C)", "(C or C)", "(not C)") if depth > 0 else ()), depth=depth + 1)

    def statements(self, count, depth):
        for _ in range(count):
            nested = (self.branch, self.branch, self.counted_loop, self.while_loop) if depth else ()
            self.pick(self.declaration, self.assignment, self.assignment, self.memory, self.jump, *nested)(depth)

    def body(self, depth, **scope):
        with self.block(**scope):
            self.statements(self.random.randint(1, 3), depth - 1)

    def fresh(self):
        return f"x{len(self.lines)}"

    def declaration(self, depth):
        name = self.fresh()
        self.line(f"{name} = {self.fill('E', 'K', 'n', depth=3)}")
        self.writable.append(name)

    def assignment(self, depth):
        target = self.pick(*self.writable * 3, "v.x", self.fill("v[E % 3]"))
        self.line(f"{target} {self.fill('= E', '+= E', '^= E', '+= K', '*= K', depth=3)}")

    def memory(self, depth):
        own = "own[i, j] = E", "own[i, j] -= E", "own_vector[i, j] += v", "own_vector[i, j][E % 3] = E"
        shared = f"sums[E % {BINS}] += v.xz", "sums[K][E & 1] += E", "ti.atomic_max(peaks[i], E)", "total += E"
        self.line(self.fill(*own, *shared, "v.y = ti.atomic_add(own[i, j], E)"))

    def jump(self, depth):
        self.line(self.fill("if C:"))
        with self.block():
            self.line(self.pick(*self.jumps))

    def branch(self, depth):
        for header in self.pick(["if C:"], ["if C:", "else:"], ["if C:", "elif C:", "else:"]):
            self.line(self.fill(header))
            self.body(depth)

    def counted_loop(self, depth):
        names = [f"{self.fresh()}{axis}" for axis in ("a" if self.random.random() < 0.7 else "ab")]
        self.line(f"for {', '.join(names)} in {self.box(names)}:")
        self.body(depth, readable=names, jumps=["break", "continue"])

    def box(self, names):
        if len(names) == 2:
            return self.fill("ti.ndrange(2, (-1, 1))", "ti.ndrange(E % 3, (E % 2, 2))")
        return self.fill("range(K)", "range(E % 4)", "range(E % 3, K)", "range(j, j + 2)", "range(n - 5)")

    def fuel(self):
        return self.fill("K", "E % 4")

    def while_loop(self, depth):
        fuel = self.fresh()
        self.line(f"{fuel} = {self.fuel()}")
        self.line(f"while {fuel} > 0{self.fill('', ' and C')}:")
        with self.block(readable=[fuel], jumps=["break", "continue"]):
            self.line(f"{fuel} -= 1")
            self.statements(self.random.randint(1, 3), depth - 1)
