"""A backend that runs the accelerator's schedules on the CPU, and first lowers each program for a GPU and a TPU.

    PYTHONPATH=tests taijax conform --backend lowering:backend

`lowering:quick` has NumPy do the running. `lowering:compiling` also has XLA compile for an H100 that need not be there.
"""

import contextlib
import functools
import re
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

from taijax.errors import TaichiTypeError
from taijax.jax_backend.device import DeviceBackend, tpu
from taijax.jax_backend.device.program import DeviceProgram
from taijax.jax_backend.executable import Executable
from taijax.jax_backend.jax_engine import JaxEngine
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.numpy_backend import NumpyBackend


def platforms_of(program):
    try:
        for member in program.members:
            tpu.require_runnable(member.original)
    except TaichiTypeError as refusal:
        assert "a TPU has no f64" in str(refusal)
        return ["cuda"]
    return ["cuda", "tpu"]


@contextlib.contextmanager
def without_callbacks(program):
    """JAX lowers a call to Python only for a device that is there."""
    if not any((done := x.planner.effects(x.kernel.body)).talks or done.calls_out for x in program.members):
        yield program
        return
    with mock.patch.multiple(JaxEngine, call_host=lambda *_: None, call=lambda *given: given[-1]):
        yield DeviceProgram([Executable(x.backend, x.original, x.layouts) for x in program.members], program.wiring)


def lower(program):
    platforms = platforms_of(program)
    with without_callbacks(program) as silent:
        jitted, arguments = silent.jitted()
        text = jax.export.export(jitted, platforms=platforms)(*arguments).mlir_module()
    assert not re.search(r"xla_cpu|taijax_tagged|taijax_mark", text), "a tag of the CPU's reaches an accelerator"
    assert "dot_general" not in text, "an accelerator might compute this product with fewer bits"
    if "tpu" in platforms and all(member.kernel.is_checked for member in program.members):
        assert not re.search(r"[<x]f64>", text), "a kernel with no f64 has one on a TPU"


class Lowered(DeviceProgram):
    def compile(self, rounds=None):
        lower(self)
        return super().compile(rounds)


def on_cpu(config, program=DeviceProgram, device=None):
    sharding = jax.sharding.make_single_device_sharding(device or jax.devices("cpu")[0])
    made = DeviceBackend(sharding, config.debug, config.fast_math, config.schedule)
    made.new_program = program
    return made


backend = functools.partial(on_cpu, program=Lowered)


class quick(NumpyBackend):
    def __init__(self, config):
        super().__init__(config.debug, config.schedule)
        self.accelerator = on_cpu(config)

    def examine(self, program):
        lower(program)

    def compile(self, kernel):
        launch = super().compile(kernel)

        @functools.cache
        def examine(*layouts):
            program = Executable(self.accelerator, kernel, list(layouts)).program
            program.timed(lambda: self.examine(program))

        def examined(arguments, memory):
            given = zip(kernel.buffers, memory)
            examine(*(Layout.of_array(m, x.type) if isinstance(m, np.ndarray) else m.layout for x, m in given))
            return launch(arguments, memory)

        return examined


@functools.cache
def h100():
    jax.devices()  # Which loads the CUDA plug-in.
    card = Path(__file__).with_name("samples").joinpath("h100.txtpb").read_text()
    return topologies.get_topology_desc("h100", "cuda", target_config=card, topology="1x1x1").devices[0]


class compiling(quick):
    def __init__(self, config):
        super().__init__(config)
        self.accelerator, self.compiled = on_cpu(config, device=h100()), {}

    def examine(self, program):
        with without_callbacks(program) as silent:
            self.compiled[program] = silent.compile()
