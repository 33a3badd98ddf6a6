"""`ti.init`, and the program that it starts."""

from __future__ import annotations

import atexit
import functools
import importlib
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any, cast

import numpy as np

from taijax.errors import TaichiRuntimeError, user_facing
from taijax.ir import nodes as ir
from taijax.jax_backend.numpy_backend import NumpyBackend
from taijax.refinterp.backend import ReferenceBackend
from taijax.runtime import notices
from taijax.runtime.backend import Backend, Observer
from taijax.runtime.maker import Maker
from taijax.runtime.memory import Memory, Session
from taijax.runtime.options import BACKENDS, Arch, Config, Extension, backend_factory, configure, is_extension_supported
from taijax.runtime.timing import Timer
from taijax.types.scalar import ScalarType, defaults, f32, i32, u32

observers: list[Observer] = []
"""Of each program that starts from now on."""

_INSTALLS = {"gpu": "taijax[cuda]", "cuda": "taijax[cuda]", "rocm": "its ROCm plugin", "tpu": "taijax[tpu]"}


class Program(Maker):
    def __init__(self, config: Config, backend: Backend) -> None:
        super().__init__()
        self.config, self.backend = config, backend
        self.fields: weakref.WeakValueDictionary[ir.Buffer, Any] = weakref.WeakValueDictionary()
        """Those that have a place."""
        self.sparse_snodes: dict[Any, None] = {}
        self.sparse_memories: dict[ir.Buffer, Memory] = {}
        """Of the buffers that hold sparse fields and their SNodes."""
        self.kernels: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        """What each kernel has compiled for this program."""
        self.promised: list[tuple[weakref.ref[Any], str]] = []
        """The fields that asked for a companion before they had a place, with its role."""
        self.session = Session()
        self.timer = Timer(backend) if config.kernel_profiler else None
        self.observers: list[Observer] = [*observers, *([self.timer] if self.timer else [])]
        self.random_launches: Any = 0
        self.is_running = True

    @functools.cached_property
    def jax_backend(self) -> Any:
        """The program's own backend if that is JAX, or else one on the CPU."""
        if self.config.backend == "jax":
            return self.backend
        return _make_backend(replace(self.config, backend="jax", arch=Arch.x64, devices=None))

    def memory_of(self, buffer: ir.Buffer) -> Memory:
        return self.sparse_memories.get(buffer) or self.fields[buffer].memory

    def count_random_launch(self) -> Any:
        """How many came before, as a u32. In a traced loop that is traced too."""
        count, self.random_launches = self.random_launches, self.random_launches + 1
        return u32.wrap(count) if isinstance(count, int) else count

    @contextmanager
    def watched_by(self, session: Session) -> Iterator[None]:
        outer, self.session = self.session, session
        try:
            yield
        finally:
            self.session = outer


_current: Program | None = None


def current() -> Program:
    if _current is None:
        init()
    assert _current
    return _current


def current_config() -> Config | None:
    return _current.config if _current else None


def is_extension_enabled(ext: Extension) -> bool:
    return is_extension_supported(current().config.arch, ext)


@user_facing
def init(
    arch: Arch | list[Arch] | None = None,
    default_fp: ScalarType | None = None,
    default_ip: ScalarType | None = None,
    *,
    enable_fallback: bool = True,
    **options: Any,
) -> None:
    """Start a new program. The fields of the one before can no longer be used.

    Beside Taichi's options there are `backend`, which is "jax", "numpy", "ref" or one that is plugged in;
    `recursion_limit`, for `real_func`s; `schedule`, which forces "whole", "tiles" or "lane" on every parallel loop;
    and `devices`, a count, "all" or a list of JAX devices, which keeps fields on those and runs as on an accelerator.
    Among several, each field of at least `split_threshold` elements is split.
    """
    global _current
    config, arches = configure({"arch": arch, "default_fp": default_fp, "default_ip": default_ip, **options})
    notices.set_logging_level(config.log_level)
    if config.backend == "jax" and isinstance(config.devices, int):
        _hardware().provide_host_devices(config.devices)  # Looking for an arch starts JAX.
    config = replace(config, arch=_find_arch(arches, config, enable_fallback))
    backend = _make_backend(config)
    reset()
    _current = Program(config, backend)
    defaults.real, defaults.integer = config.default_fp, config.default_ip


def _find_arch(wanted: list[Arch], config: Config, enable_fallback: bool) -> Arch:
    """The first that is present, or else that of the devices which are named."""
    if config.backend == "jax" and isinstance(config.devices, tuple):
        return _arch_of(config.devices[0], [*wanted, *Arch])
    for arch in wanted:
        if config.backend == "jax":
            if present := _hardware().present(arch.platform):
                return _arch_of(present[0], wanted)
        elif arch.platform == "cpu" or config.backend not in BACKENDS:
            return arch
    platform = wanted[0].platform
    missing = f"the {config.backend} backend finds no {platform.upper() if platform in ('cpu', 'tpu') else 'GPU'}"
    if config.backend == "jax" and platform in _INSTALLS:
        missing += f" (JAX needs {_INSTALLS[platform]} for one)"
    if not enable_fallback or platform == "cpu":
        raise TaichiRuntimeError(missing)
    notices.warn(f"{missing}; running on the CPU")
    return _find_arch([Arch.x64], config, enable_fallback)


def _arch_of(device: Any, arches: list[Arch]) -> Arch:
    """One that names the device's maker comes before one that stands for any GPU."""
    for arch in sorted(arches, key=lambda arch: arch.platform == "gpu"):
        if device in _hardware().present(arch.platform):
            return arch
    raise TaichiRuntimeError(f"{device} is not a CPU, a GPU or a TPU")


def _make_backend(config: Config) -> Backend:
    if config.backend not in BACKENDS:
        return cast(Backend, backend_factory(config.backend)(config))
    if config.backend == "ref":
        return ReferenceBackend()
    if config.backend == "numpy":
        return NumpyBackend(config.debug, config.schedule)
    options = config.debug, config.fast_math, config.schedule
    backend: Any
    if config.arch.platform == "cpu" and config.devices is None:
        host = import_with_jax("taijax.jax_backend.host")
        folder, size = config.offline_cache_file_path, config.offline_cache_max_size_of_files
        cache = host.DiskCache(folder, size) if config.offline_cache else None
        backend = host.HostBackend(*options, config.cpu_max_num_threads, cache)
    elif len(devices := _hardware().choose(config.arch.platform, config.devices or 1)) > 1:
        spread = import_with_jax("taijax.jax_backend.device.spread")
        backend = spread.SpreadBackend(devices, config.split_threshold, *options)
    else:
        sharding = import_with_jax("jax.sharding").make_single_device_sharding(devices[0])
        backend = import_with_jax("taijax.jax_backend.device").DeviceBackend(sharding, *options)
    return cast(Backend, backend)


def _hardware() -> ModuleType:
    return import_with_jax("taijax.jax_backend.hardware")


def import_with_jax(name: str) -> ModuleType:
    """JAX is imported only when it is needed. The import draws from `np.random`, which the user may have seeded."""
    if name in sys.modules:
        return sys.modules[name]
    state = np.random.get_state()
    module = importlib.import_module(name)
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
        ended.sparse_snodes.clear()
        ended.sparse_memories.clear()
        ended.forget()
        ended.backend.sync()


@atexit.register  # So that a fault which nothing read back is still reported.
@user_facing
def sync() -> None:
    """Wait for all launches, and raise any fault of theirs that has not been raised yet."""
    if _current:
        _current.backend.sync()
