"""The options of `ti.init`, from its arguments and from the environment."""

from __future__ import annotations

import importlib
import numbers
import os
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from taijax.errors import TaichiValueError
from taijax.jax_backend.schedule import Schedule
from taijax.limits import DEFAULT_RECURSION_LIMIT, HIGHEST_RECURSION_LIMIT
from taijax.types.scalar import ScalarType, f16, f32, f64, i32, i64, u64, unsigned

BACKENDS = ("jax", "numpy", "ref")
LOG_LEVELS = ("trace", "debug", "info", "warn", "error", "critical")

# These tune the compiler or the memory pools of Taichi or Quadrants, and so change no result.
_IGNORED = """
    ad_stack_experimental_enabled ad_stack_size ad_stack_sparse_threshold_bytes advanced_optimization
    allow_nv_shader_extension auto_mesh_local_default_occupacy cache_loop_invariant_global_vars cfg_optimization
    cpu_block_dim_adaptive cuda_stack_limit debug_dump_path default_cpu_block_dim default_gpu_block_dim
    demote_dense_struct_fors demote_no_access_mesh_fors detect_read_only device_memory_GB device_memory_fraction
    experimental_auto_mesh_local flatten_if force_scalarize_matrix gdb_trigger gpu_max_reg half2_vectorization
    lower_access make_block_local make_cpu_multithreading_loop make_mesh_block_local make_thread_local max_block_dim
    mesh_localize_all_attr_mappings mesh_localize_from_end_mapping mesh_localize_to_end_mapping
    move_loop_invariant_outside_if num_compile_threads offline_cache_cleaning_factor offline_cache_cleaning_policy
    opt_level optimize_mesh_reordered_mapping print_accessor_ir print_full_traceback print_ir_dbg_info
    print_kernel_amdgcn print_kernel_asm print_kernel_llvm_ir print_kernel_llvm_ir_optimized print_non_pure
    print_preprocessed_ir print_struct_llvm_ir quant_opt_atomic_demotion quant_opt_store_fusion
    raise_on_templated_floats real_matrix_scalarize require_version saturating_grid_dim short_circuit_operators
    simplify_after_lower_access simplify_before_lower_access src_ll_cache timeline unrolling_limit use_llvm verbose
    verbose_kernel_launches vk_api_version
""".split()  # noqa: SIM905


class Arch(Enum):
    """Taichi's names for devices."""

    x64, arm64, cuda, amdgpu, vulkan, metal, opengl, gles, dx11, dx12, tpu = range(11)

    @property
    def platform(self) -> str:
        """JAX's name. A graphics API stands for any GPU."""
        return {"x64": "cpu", "arm64": "cpu", "cuda": "cuda", "amdgpu": "rocm", "tpu": "tpu"}.get(self.name, "gpu")


class Extension(Enum):
    data64, assertion, sparse, quant, quant_basic, mesh, adstack, bls, extfunc = range(9)


def is_extension_supported(arch: Arch, ext: Extension) -> bool:
    return ext not in (Extension.adstack, Extension.bls)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cache_folder() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "taijax")


@dataclass(frozen=True)
class Config:
    """`ti.cfg`."""

    arch: Arch = Arch.x64
    backend: str = "jax"
    default_fp: ScalarType = f32
    default_ip: ScalarType = i32
    debug: bool = False
    check_out_of_bound: bool = False
    fast_math: bool = True
    random_seed: int = 0
    print_ir: bool = False
    log_level: str = "info"
    recursion_limit: int = DEFAULT_RECURSION_LIMIT
    schedule: Schedule | None = None
    devices: int | str | tuple[Any, ...] | None = None
    split_threshold: int = 1 << 12
    cpu_max_num_threads: int = field(default_factory=_usable_cores)
    kernel_profiler: bool = False
    offline_cache: bool = True
    offline_cache_file_path: str = field(default_factory=_cache_folder)
    offline_cache_max_size_of_files: int = 256 << 20
    ignored: Mapping[str, Any] = field(default_factory=dict)

    @property
    def default_up(self) -> ScalarType:
        return unsigned(self.default_ip)

    def __getattr__(self, name: str) -> Any:
        if name not in _IGNORED:
            raise AttributeError(f"ti.init has no option {name!r}")
        return self.ignored.get(name)


_POSITIVE = range(1, i64.highest)
_CACHE_SIZE = "offline_cache_max_size_of_files"
_SWITCH = {"0": False, "1": True}
_SPELLINGS: dict[str, Mapping[str, Any]] = {
    "arch": {**Arch.__members__, "cpu": Arch.x64},
    "default_fp": {"32": f32, "64": f64},
    "default_ip": {"32": i32, "64": i64},
    "log_level": {level: level for level in LOG_LEVELS},
    **dict.fromkeys(["debug", "check_out_of_bound", "fast_math", "print_ir", "offline_cache"], _SWITCH),
}


def _from_environment() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for option in (*_SPELLINGS, "random_seed", "cpu_max_num_threads", "offline_cache_file_path"):
        for variable in f"QD_{option.upper()}", f"TI_{option.upper()}":
            if not (text := os.environ.get(variable)):
                continue
            if option in _SPELLINGS:
                found[option] = _SPELLINGS[option][one_of(variable, text, tuple(_SPELLINGS[option]))]
            elif option == "offline_cache_file_path":
                found[option] = text
            else:
                found[option] = _whole(variable, int(text) if text.isdecimal() else text)
    for option, check in ("devices", _devices), ("split_threshold", _count):
        if text := os.environ.get(variable := f"TAIJAX_{option.upper()}"):
            found[option] = check(variable, int(text) if text.isdecimal() else text)
    return found


def one_of(option: str, value: Any, allowed: tuple[object, ...]) -> Any:
    if value not in allowed:
        raise TaichiValueError(f"{option} must be one of {', '.join(map(str, allowed))}, not {value!r}")
    return value


def plugged_in() -> dict[str, str]:
    """The backends that other packages have installed, each with its `module:factory`."""
    metadata = importlib.import_module("importlib.metadata")  # It is slow to import, and seldom needed.
    return {entry.name: entry.value for entry in metadata.entry_points(group="taijax.backends")}


def is_backend(name: object) -> bool:
    return isinstance(name, str) and (name in BACKENDS or ":" in name or name in plugged_in())


def backend_factory(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name if ":" in name else plugged_in()[name])
    except (ImportError, AttributeError, ValueError) as error:
        raise TaichiValueError(f"the backend {name!r} cannot be loaded: {error}") from None


def _backend(name: Any) -> Any:
    if not is_backend(name):
        one_of("backend", name, (*BACKENDS, *plugged_in()))
    if name not in BACKENDS:
        backend_factory(name)
    return name


def _whole(option: str, value: Any, allowed: range = range(i64.lowest, u64.highest + 1)) -> int:
    if not hasattr(value, "__index__") or int(value) not in allowed:
        raise TaichiValueError(f"{option} must be an integer from {allowed[0]} to {allowed[-1]}, not {value!r}")
    return int(value)


def _count(option: str, value: Any) -> int:
    return _whole(option, value, range(i64.highest))


def _devices(option: str, value: Any) -> int | str | tuple[Any, ...] | None:
    if value is None or (isinstance(value, str) and value == "all"):
        return value
    if isinstance(value, list | tuple) and value and all(hasattr(device, "process_index") for device in value):
        return tuple(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) > 0:
        return int(value)
    raise TaichiValueError(f'{option} must be a positive count, "all" or a list of JAX devices, not {value!r}')


def configure(arguments: Mapping[str, Any]) -> tuple[Config, list[Arch]]:
    """The options, and the arches to try. An argument beats the environment, except for `arch` and `backend`."""
    environment = _from_environment()
    given = environment | {name: value for name, value in arguments.items() if value is not None}
    ignored = {name: given.pop(name) for name in _IGNORED if name in given}
    if unknown := sorted(given.keys() - Config.__dataclass_fields__.keys()):
        raise KeyError(f"ti.init has no option {unknown[0]!r}")
    chosen = vars(Config()) | given
    arch = environment.get("arch", chosen["arch"])
    arches = [one_of("arch", one, tuple(Arch)) for one in (arch if isinstance(arch, list | tuple) else [arch])]
    checks = bool(chosen["debug"] or chosen["check_out_of_bound"])
    schedule = one_of("schedule", chosen["schedule"], (None, *(member.value for member in Schedule)))
    config = Config(
        backend=_backend(os.environ.get("TAIJAX_BACKEND") or chosen["backend"]),
        default_fp=one_of("default_fp", chosen["default_fp"], (f16, f32, f64)),
        default_ip=one_of("default_ip", chosen["default_ip"], (i32, i64)),
        debug=checks,
        check_out_of_bound=checks,
        fast_math=bool(chosen["fast_math"]),
        random_seed=_whole("random_seed", chosen["random_seed"]),
        print_ir=bool(chosen["print_ir"]),
        log_level=one_of("log_level", str(chosen["log_level"]).lower(), LOG_LEVELS),
        recursion_limit=_whole("recursion_limit", chosen["recursion_limit"], range(1, HIGHEST_RECURSION_LIMIT + 1)),
        schedule=schedule and Schedule(schedule),
        devices=_devices("devices", chosen["devices"]),
        split_threshold=_count("split_threshold", chosen["split_threshold"]),
        cpu_max_num_threads=_whole("cpu_max_num_threads", chosen["cpu_max_num_threads"], _POSITIVE),
        kernel_profiler=bool(chosen["kernel_profiler"]),
        offline_cache=bool(chosen["offline_cache"]),
        offline_cache_file_path=os.path.abspath(chosen["offline_cache_file_path"]),
        offline_cache_max_size_of_files=_whole(_CACHE_SIZE, chosen[_CACHE_SIZE], _POSITIVE),
        ignored=ignored,
    )
    return config, arches or [Arch.x64]
