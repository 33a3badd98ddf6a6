"""Plants one fault at a time in a copy of the vectoriser, and checks that the suite or the fuzzer finds it."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Fault(NamedTuple):
    kind: str
    file: str
    right: str
    wrong: str
    backend: str = "numpy"


FAULTS = [
    Fault("mask", "masks.py", "self.active & frame.mask, self)", "frame.mask, self)"),
    Fault("mask", "masks.py", "self.below.since(depth) & self.frames[-1].mask", "self.frames[-1].mask"),
    Fault("mask", "masks.py", "frame.alive & staying if is_break else frame.alive", "frame.alive"),
    Fault("mask", "masks.py", "frame.alive & staying if is_break else frame.alive", "frame.alive & staying"),
    Fault("mask", "masks.py", "Frame(frame.mask & staying, frame.loop", "Frame(frame.mask, frame.loop"),
    Fault("mask", "vectoriser.py", "self.arm(s.otherwise, ~condition)", "self.arm(s.otherwise, TRUE)"),
    Fault("mask", "vectoriser.py", "enters &= begin < end", "enters &= begin < end + 1"),
    Fault("mask", "memory.py", "if mask.known != 1 or not window.is_inner:", "if not window.is_inner:"),
    Fault("mask", "tile.py", "coordinate >= start if extent.known % size else TRUE", "TRUE", "jax"),
    Fault("mask", "machine.py", "failed, site = self.masks.active & ~holds,", "failed, site = ~holds,"),
    Fault(
        "cast",
        "lane_ops.py",
        "operands[0].astype(result.numpy)",
        "(xp.floor(*operands) if source.is_float and not result.is_float else operands[0]).astype(result.numpy)",
    ),
    Fault("cast", "lane_ops.py", "operands[0].view(result.numpy)", "operands[0].astype(result.numpy)"),
    Fault("cast", "lane_ops.py", "(np.uint8) & 1).astype(bool)", "(np.uint8)).astype(bool)"),
    Fault("cast", "lane_ops.py", "x.astype(unsigned(dtype).numpy)).astype", "x).astype"),
    Fault("cast", "lane_ops.py", "xp.abs(x - whole) >= 0.5", "xp.abs(x - whole) > 0.5"),
    Fault("cast", "lanes.py", "interval = None  # It may wrap.", "pass"),
    Fault("cast", "lanes.py", "return x.low >= 0 and y.low > 0 and", "return y.low > 0 and"),
    Fault("index", "address.py", "flat = flat * extent + at", "flat = flat * self.shape[0] + at"),
    Fault(
        "index",
        "address.py",
        "inside &= (at >= 0) & (at < extent)\n        return",
        "inside &= (at >= 0) & (at < extent - 1)\n        return",
    ),
    Fault("index", "address.py", "if axes != sorted(set(axes)):", "if len(axes) != len(set(axes)):"),
    Fault("index", "address.py", "[constant(0) - by for by in self.overhang]", "self.overhang"),
    Fault("index", "memory.py", "at - by if by else at", "at + by if by else at"),
    Fault("index", "memory.py", "min(count, component.high + 1)", "min(count, component.high)"),
    Fault("index", "lanes.py", "return 0, y.high - 1", "return 0, y.high - 2"),
    Fault("index", "tile.py", "(extent - 1) // size + 1 for", "(extent // size).maximum(1) for", "jax"),
    Fault("index", "machine.py", "right[column::width]", "right[column * inner :][:inner]"),
    Fault(
        "atomic",
        "numpy_engine.py",
        "_UFUNCS[update.op].at(plane, address, value)",
        "plane[address] = _UFUNCS[update.op](plane[address], value)",
    ),
    Fault("atomic", "lane_ops.py", '"min": dtype.highest, "max": dtype.lowest', '"min": dtype.highest, "max": 0'),
    Fault("atomic", "lane_ops.py", '"and": dtype.wrap(-1)', '"and": 1'),
    Fault(
        "atomic",
        "memory.py",
        "return Lanes(window.to_lanes(engine, old), value.dtype)",
        "return Lanes(window.to_lanes(engine, new), value.dtype)",
    ),
    Fault("atomic", "memory.py", "if any(update.plane == key for update in self.pending):", "if False:"),
    Fault(
        "atomic",
        "machine.py",
        "self.registers[root] = new\n        return found",
        "self.registers[root] = new\n        return new[: len(found)]",
    ),
]


def planted(fault):
    text = (ROOT / "taijax" / "jax_backend" / fault.file).read_text()
    assert text.count(fault.right) == 1, fault
    return text.replace(fault.right, fault.wrong)


def finder(fault):
    """The first command that finds it."""
    with tempfile.TemporaryDirectory() as copy:
        for folder in "taijax", "conformance":
            shutil.copytree(ROOT / folder, Path(copy, folder))
        Path(copy, "taijax", "jax_backend", fault.file).write_text(planted(fault))
        for command in (
            ["conform", "--backend", fault.backend, "--exitfirst", "--timeout", "20"],
            ["fuzz", "--against", fault.backend, "--count", "400", "--shrink", "0", "--timeout", "20"],
        ):
            environment = os.environ | {"PYTHONPATH": copy}
            done = subprocess.run(
                [sys.executable, "-m", "taijax", *command], cwd=copy, env=environment, capture_output=True, text=True
            )
            if done.returncode:
                assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
                return f"{command[0]}: {done.stdout.splitlines()[0]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, default=range(len(FAULTS)))
    numbers, missed = parser.parse_args().numbers, 0
    for number in numbers:
        found = finder(fault := FAULTS[number])
        missed += not found
        print(f"{number:2} {fault.kind:6} {fault.file:16} {found or 'MISSED'}", flush=True)
    print(f"{len(numbers) - missed} of {len(numbers)} faults were found")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
