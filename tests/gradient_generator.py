"""Writes random float kernels that overwrite locals and fields in nested control flow, and have no races.

Conditions on floats are rare and values stay small, so that finite differences can judge the derivatives.
"""

from kernel_generator import Writer

ROWS, COLUMNS = 70, 4

SETUP = f"""
def differentiable(kind, shape, **options):
    return ti.field(kind, shape, needs_grad=True, needs_dual=True, **options)

source = differentiable(float, {ROWS}, offset=-2)
own = differentiable(float, ({ROWS}, {COLUMNS}))
pairs = differentiable(ti.types.vector(2, float), {ROWS})
sums = differentiable(float, 5)
peak = differentiable(float, ())
fields = [source, own, pairs, sums, peak]
"""

_OUTER_LOOPS = [
    ["for i in pairs:"],
    ["for i in pairs:"],
    [f"for i in range(n - 5, {ROWS - 1}):"],
    ["for a, b in ti.ndrange(3, n):", "    i = a * n + b"],
    ["ti.loop_config(serialize=True)", "for i in range(n):"],
    ["for _ in ti.static(range(1)):", "    i = n"],
]


def generate(random):
    """The source of `kernel(n)`, which takes n = 7."""
    writer = _FloatWriter(random)
    writer.line("@ti.kernel")
    writer.line("def kernel(n: ti.i32):")
    with writer.block():
        writer.line("total = source[0]")
        for _ in range(random.choice([1, 2])):
            writer.line(f"scale = {writer.pick('ti.sin(total)', 'sums[1]', '0.5')}")
            header = random.choice(_OUTER_LOOPS)
            for line in header:
                writer.line(line)
            with writer.block(readable=["i", "n"], jumps=["continue"] * ("static" not in header[0])):
                writer.line("v = ti.Vector([source[i - 2], scale, own[i, 0]])")
                writer.statements(random.randint(2, 4), depth=2)
                writer.line(f"pairs[i].y += {' + '.join(['v.sum()', *writer.writable])}")
            writer.line(writer.pick("source[1] = total * source[1]", "sums[0] *= ti.cos(peak[None])", "pass"))
    return "\n".join(writer.lines) + "\n"


class _FloatWriter(Writer):
    """`N` is an integer expression. The names that can be read are integers, and those that can be written floats."""

    def gaps(self, depth):
        integer = {"N": lambda: f"({self.pick(*self.readable)} * {self.pick(1, 3)} + {self.pick(*self.readable, 1)})"}
        return super().gaps(depth) | integer

    def expression(self, depth):
        if depth <= 0:
            return self.pick(*self.writable * 2, "v.y", "v.x", "0.75", "own[i, 1]", "pairs[i].x")
        return self.fill(
            *("(E + E)", "(E - E)", "(E * E)", "(E * E)", "ti.sin(E)", "ti.tanh(E)", "(E / (2 + ti.cos(E)))"),
            *("ti.sqrt(1 + E ** 2)", "ti.atan2(E, 3)", "ti.max(E, 0.1 * K + 0.013)", "(E if C else E)"),
            *("(E * ti.random())", "v[N % 3]", f"own[i, N % {COLUMNS}]", "pairs[i][N % 2]", "v.dot(v)"),
            f"source[N % {ROWS} - 2]",
            depth=depth,
        )

    def condition(self, depth):
        return self.fill("(N % 3 == 0)", "(n > K)", "(i < K)", "(N % K != 1)", "(E < 0.137 * K)", depth=depth)

    def declaration(self, depth):
        name = self.fresh()
        self.line(f"{name} = {self.fill('E')}")
        self.writable.append(name)

    def assignment(self, depth):
        target = self.pick(*self.writable * 3, "v.x", self.fill("v[N % 3]"))
        self.line(f"{target} {self.fill('= ti.sin(E)', '+= ti.sin(E)', '*= ti.cos(E)', depth=3)}")

    def memory(self, depth):
        own = f"own[i, N % {COLUMNS}] = ti.sin(E)", "own[i, 1] *= ti.cos(E)", "pairs[i] += ti.sin(v.xz)"
        shared = "sums[N % 5] += 0.1 * ti.sin(E)", "total += 0.1 * ti.sin(E)"
        rare = "ti.atomic_max(peak[None], E + 1e-3 * ti.random())", "v.y = ti.atomic_add(own[i, 2], ti.sin(E))"
        self.line(self.fill(*own * 2, *shared * 2, *rare))

    def jump(self, depth):
        if self.jumps:
            super().jump(depth)
        else:
            self.line("pass")

    def box(self, names):
        if len(names) == 2:
            return self.fill("ti.ndrange(2, (-1, 1))", "ti.ndrange(N % 3, 2)")
        return self.fill("range(K)", "range(N % 4)", "range(N % 3, K)", "range(i, i + 2)", "range(n - 2)")

    def counted_loop(self, depth):
        self.line("ti.loop_config(serialize=True)")
        super().counted_loop(depth)

    def fuel(self):
        return self.fill("K", "N % 6")
