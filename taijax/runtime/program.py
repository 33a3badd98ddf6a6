"""`ti.init`, and the program that it starts."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
import weakref
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.ir import nodes as ir
from taijax.jax_backend.numpy_backend import NumpyBackend
from taijax.jax_backend.schedule import Schedule
from taijax.refinterp.backend import ReferenceBackend
from taijax.runtime.backend import Backend, Storage
from taijax.types.scalar import ScalarType, defaults, f16, f32, f64, i32, i64

BACKENDS = ("jax", "numpy", "ref")

# Options of Taichi's that tune its compiler or its memory pools, and so change no result.
_IGNORED_OPTIONS = """
    ad_stack_size advanced_optimization allow_nv_shader_extension cache_loop_invariant_global_vars
    cfg_optimization cpu_block_dim_adaptive cpu_max_num_threads cuda_stack_limit default_cpu_block_dim
    default_gpu_block_dim demote_dense_struct_fors detect_read_only device_memory_GB device_memory_fraction
    flatten_if force_scalarize_matrix gdb_trigger gpu_max_reg half2_vectorization kernel_profiler log_level
    lower_access make_block_local make_cpu_multithreading_loop make_thread_local max_block_dim
    move_loop_invariant_outside_if num_compile_threads offline_cache offline_cache_cleaning_factor
    offline_cache_cleaning_policy offline_cache_file_path offline_cache_max_size_of_files opt_level
    print_full_traceback print_preprocessed_ir
    real_matrix_scalarize require_version saturating_grid_dim short_circuit_operators
    simplify_after_lower_access simplify_before_lower_access unrolling_limit verbose vk_api_version
""".split()  # noqa: SIM905


class Arch(Enum):
    """Taichi's names for devices. JAX has one name for all GPUs."""

    x64, arm64, cuda, amdgpu, vulkan, metal, opengl, gles, dx11, dx12, tpu = range(11)

    @property
    def platform(self) -> str:
        return "cpu" if self in (Arch.x64, Arch.arm64) else "tpu" if self is Arch.tpu else "gpu"


class Extension(Enum):
    data64, assertion, sparse, quant, quant_basic, mesh, adstack, bls, extfunc = range(9)


def is_extension_supported(arch: Arch, ext: Extension) -> bool:
    return ext in (Extension.data64, Extension.assertion)


@dataclass(frozen=True)
class Config:
    arch: Arch = Arch.x64
    backend: str = "jax"
    default_fp: ScalarType = f32
    default_ip: ScalarType = i32
    debug: bool = False
    fast_math: bool = True
    random_seed: int = 0
    print_ir: bool = False
    schedule: Schedule | None = None


class Program:
    def __init__(self, config: Config, backend: Backend) -> None:
        self.config, self.backend = config, backend
        self.storage: weakref.WeakValueDictionary[ir.Buffer, Storage] = weakref.WeakValueDictionary()
        self.kernels: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        """What each kernel has compiled for this program."""
        self.random_launches = 0
        self.is_running = True


_current: Program | None = None


def current() -> Program:
    if _current is None:
        init()
    assert _current
    return _current


@user_facing
def init(
    arch: Arch | list[Arch] | None = None,
    default_fp: ScalarType | None = None,
    default_ip: ScalarType | None = None,
    *,
    backend: str = "jax",
    debug: bool = False,
    check_out_of_bound: bool = False,
    fast_math: bool = True,
    random_seed: int = 0,
    print_ir: bool = False,
    enable_fallback: bool = True,
    schedule: str | None = None,
    **tuning: Any,
) -> None:
    """Start a new program. The fields of the one before can no longer be used.

    `backend` is "jax", "numpy" or "ref"; the variable TAIJAX_BACKEND overrides it. `schedule` forces
    "whole", "tiles" or "lane" on every parallel loop, to test or time it.
    """
    global _current
    if unknown := sorted(tuning.keys() - _IGNORED_OPTIONS):
        raise KeyError(f"ti.init has no option {unknown[0]!r}")
    backend = os.environ.get("TAIJAX_BACKEND") or backend
    _require("backend", backend, BACKENDS)
    _require("default_fp", default_fp or f32, (f16, f32, f64))
    _require("default_ip", default_ip or i32, (i32, i64))
    _require("schedule", schedule, (None, *(member.value for member in Schedule)))
    wanted = list(arch) if isinstance(arch, list | tuple) else [arch or Arch.x64]
    for candidate in wanted:
        _require("arch", candidate, tuple(Arch))
    found, device = _find_arch(wanted, backend, enable_fallback)
    config = Config(
        arch=found,
        backend=backend,
        default_fp=default_fp or f32,
        default_ip=default_ip or i32,
        debug=bool(debug or check_out_of_bound),
        fast_math=fast_math,
        random_seed=int(random_seed),
        print_ir=print_ir,
        schedule=Schedule(schedule) if schedule else None,
    )
    reset()
    _current = Program(config, _make_backend(config, device))
    defaults.real, defaults.integer = config.default_fp, config.default_ip


def _require(option: str, value: object, allowed: tuple[object, ...]) -> None:
    if value not in allowed:
        raise TaichiValueError(f"{option} must be one of {', '.join(map(str, allowed))}, not {value!r}")


def _find_arch(wanted: list[Arch], backend: str, enable_fallback: bool) -> tuple[Arch, Any]:
    """The first arch that is present, with its JAX device."""
    for arch in wanted:
        if backend == "jax":
            if device := _xla().find_device(arch.platform):
                return arch, device
        elif arch.platform == "cpu":
            return arch, None
    missing = f"the {backend} backend finds no {wanted[0].platform.upper()}"
    if not enable_fallback or wanted[0].platform == "cpu":
        raise TaichiRuntimeError(missing)
    print(f"[taijax] {missing}; running on the CPU", file=sys.stderr)
    return _find_arch([Arch.x64], backend, enable_fallback)


def _make_backend(config: Config, device: Any) -> Backend:
    if config.backend == "ref":
        return ReferenceBackend()
    if config.backend == "numpy":
        return NumpyBackend(config.debug, config.schedule)
    backend: Backend = _xla().XlaBackend(device, config.debug, config.fast_math, config.schedule)
    return backend


def _xla() -> ModuleType:
    """Only the jax backend imports JAX. The import draws from `np.random`, which the user may have seeded."""
    state = np.random.get_state()
    module = importlib.import_module("taijax.jax_backend.xla_backend")
    np.random.set_state(state)
    return module


@user_facing
def reset() -> None:
    """End the program, raising any fault of its launches that has not been raised yet."""
    global _current
    ended, _current = _current, None
    defaults.real, defaults.integer = f32, i32
    if ended:
        ended.is_running = False
        ended.kernels.clear()
        ended.backend.sync()


@atexit.register  # So that a fault which nothing read back is still reported.
@user_facing
def sync() -> None:
    """Wait for all launches, and raise any fault of theirs that has not been raised yet."""
    if _current:
        _current.backend.sync()
