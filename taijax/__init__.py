"""The Taichi kernel language in pure Python. Use it as `import taijax as ti`."""

# ruff: noqa: F401, F403, E741

from typing import Any as _Any

from taijax import ad, aot, experimental, graph, lang, linalg, profiler, simt, sparse, tools, types
from taijax.ad.custom import stop_grad
from taijax.aliasing import alias
from taijax.aot.capabilities import DeviceCapability
from taijax.debugging.trace import trace
from taijax.display import ui
from taijax.display.gui import GUI, hex_to_rgb, rgb_to_hex
from taijax.errors import (
    NotBuiltError,
    TaichiAssertionError,
    TaichiCompilationError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
    UndefinedBehaviour,
)
from taijax.errors import missing_names as _missing_names
from taijax.frontend.arrays import BufferView
from taijax.frontend.intrinsics import (
    abs,
    acos,
    asin,
    assume_in_range,
    atan2,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    ceil,
    cos,
    exp,
    floor,
    log,
    loop_config,
    max,
    min,
    one,
    pow,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sqrt,
    static,
    static_assert,
    static_print,
    tan,
    tanh,
    volatile_load,
    zero,
)
from taijax.frontend.intrinsics import storage_hint as _storage_hint
from taijax.frontend.iteration import grouped, ndrange
from taijax.frontend.matrix import Matrix, Vector, cast
from taijax.frontend.random import random
from taijax.frontend.struct import ArgPack, Struct, dataclass
from taijax.lang.exception import EXCEPTIONS as _EXCEPTIONS
from taijax.lang.source_builder import SourceBuilder
from taijax.mesh import Mesh, MeshInstance, mesh_patch_idx
from taijax.mesh import MeshBuilder as _MeshBuilder
from taijax.runtime.creation import Backend, Layout, MatrixTensor, Tensor, VectorTensor, field, tensor, wrap
from taijax.runtime.decorators import data_oriented, func, kernel, pure, pyfunc, real_func
from taijax.runtime.field import Field, MatrixField, ScalarField
from taijax.runtime.ndarray import MatrixNdarray, Ndarray, ScalarNdarray, VectorNdarray, ndarray
from taijax.runtime.notices import is_logging_effective, set_logging_level
from taijax.runtime.options import LOG_LEVELS as _LOG_LEVELS
from taijax.runtime.options import Arch, is_extension_supported
from taijax.runtime.options import Extension as extension
from taijax.runtime.program import current_config as _current_config
from taijax.runtime.program import init, is_extension_enabled, reset, sync
from taijax.runtime.quant.packing import BitpackedFields
from taijax.runtime.snode import FieldsBuilder, SNode, axes, rescale_index, root
from taijax.runtime.struct_field import StructField
from taijax.runtime.texture import Texture
from taijax.simt.block import global_thread_idx
from taijax.sparse.functions import activate, append, deactivate, deactivate_all_snodes, is_active, length
from taijax.stdlib import algorithms, math
from taijax.stdlib.bits import frexp
from taijax.stdlib.eigen import eig, make_spd, sym_eig
from taijax.stdlib.sampling import randn
from taijax.stdlib.solve import solve
from taijax.stdlib.svd import polar_decompose, svd
from taijax.tracing import functional, repeat
from taijax.types import argpack, ref, sparse_matrix_builder, template
from taijax.types.annotations import Template
from taijax.types.formats import Format
from taijax.types.primitive_types import *

__version__ = (1, 7, 4)
"""Of the Taichi language that this is, since programs test it. `importlib.metadata` has the package's own."""

globals().update(_EXCEPTIONS)

block_local = cache_read_only = mesh_local = no_activate = _storage_hint
TriMesh = TetMesh = _MeshBuilder
graph_do_while, graph_parallel, graph_parallel_context = graph.do_while, graph.parallel, graph.parallel_context
stream_parallel = graph.parallel

cpu = x64 = x86_64 = Arch.x64
arm64, cuda, amdgpu, vulkan, metal, opengl, gles, dx11, dx12, tpu = list(Arch)[1:]
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]

i, j, k, l = axes(0), axes(1), axes(2), axes(3)
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = _LOG_LEVELS

_missing = _missing_names(
    "ti",
    """
    Event GraphStatus Stream checkpoint clock_counter clock_freq_hz create_event
    create_stream get_addr perf_dispatch python
    """.split(),  # noqa: SIM905
)


def __getattr__(name: str) -> _Any:
    return _current_config() if name == "cfg" else _missing(name)
