"""Random cooperative loops without races: every form of the vectoriser must give the interpreter's integers."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FORMS, load, start

import taijax as ti

PROGRAM = """
@ti.real_func
def early(x: int) -> int:
    for k in range(3):
        if (x + k) % 4 == 0:
            return group.reduce_add(x)
    return group.inclusive_xor(x)

@ti.kernel
def run(out: ti.types.ndarray(), n: int):
    ti.loop_config(block_dim={size})
    for i in range({size} * {first}, {size} * {first} + {count}):
        t, block = i % {size}, i // {size}
        pad = ti.simt.block.SharedArray({size}, ti.i32)
        a, b = i * 7 + 1, t ^ 5
        threads = ti.simt.block.sync_count_nonzero(1)
{body}
        out[i - {size} * {first}] = a * 31 + b
"""

VALUES = [
    *["a + b", "a * 3 - t", "early(a)", "group.elect()", "group.shuffle(a, b % 40)", "group.shuffle_xor(b, 3)"],
    *["group.shuffle_up(a, 2)", "group.reduce_max(b)", "group.reduce_add(7)", "group.inclusive_add(a)"],
    *["group.exclusive_min(b)", "ti.simt.warp.ballot(a & 1)", "group.broadcast_first(a)", "group.all_equal(b & 64)"],
]


def statements(pick, depth, is_whole_block, in_loop=False):
    """`is_whole_block` says that all the threads of a block come here, or none."""
    lines = []
    for _ in range(pick.randint(1, 3)):
        kind, name = pick.choice(["value", "value", "share", "if", "for", "while", "jump"]), pick.choice("ab")
        stays_whole = is_whole_block and pick.random() < 0.5
        number = f"({'block' if stays_whole else pick.choice(['a', 'b', 't'])} + {pick.randrange(9)}) % 3"
        if kind == "share" and is_whole_block:
            write = pick.choice([f"pad[t] = {name}", f"pad[threads - 1 - t] = {name}"])
            update = ["pad[a % threads] += b", "ti.simt.block.sync()"] * (pick.random() < 0.5)
            lines += [write, "ti.simt.block.sync()", *update, f"{name} += pad[b % threads]", "ti.simt.block.sync()"]
        elif kind == "jump" and not is_whole_block and (in_loop or depth == 1):
            lines += [f"if {number} == 0:", f"    {pick.choice(['break', 'continue']) if in_loop else 'pass'}"]
        elif kind in ("if", "for", "while") and depth < 3:
            may_jump = in_loop if kind == "if" else not stays_whole
            body = ["    " + line for line in statements(pick, depth + 1, stays_whole, may_jump)]
            counter = f"k{pick.getrandbits(40)}"
            if kind == "while":
                test = f"{counter} < {number}" if stays_whole else f"group.reduce_max({counter}) < {number}"
                lines += [f"{counter} = 0", f"while {test}:", f"    {counter} += 1", *body]
            else:
                lines += [f"if {number}:" if kind == "if" else f"for {counter} in range({number}):", *body]
        else:
            lines.append(f"{name} ^= {pick.choice(VALUES)}")
    return lines


def outcome(form, source, count):
    start(form)
    out = np.zeros(count, np.int32)
    load(source, group=ti.simt.subgroup)["run"](out, count)
    return out.tolist()


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 1 << 32))
def test_each_form_agrees_with_the_interpreter(seed):
    pick = random.Random(seed)
    size, count = pick.choice([1, 7, 32, 40, 64]), pick.choice([64, 128, 150])
    body = "\n".join(" " * 8 + line for line in statements(pick, 0, True) + statements(pick, 0, True))
    source = PROGRAM.format(size=size, first=pick.choice([0, 2]), count=pick.choice([count, "n"]), body=body)
    expected = outcome("ref", source, count)
    for form in pick.choice(FORMS[1:3]), pick.choice(FORMS[3:]):
        assert outcome(form, source, count) == expected, f"{form}\n{source}"
