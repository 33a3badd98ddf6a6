"""The Taichi kernel language in pure Python. Use it as `import taijax as ti`."""

# ruff: noqa: F401, E741

from taijax import tools, types
from taijax.aliasing import alias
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
from taijax.frontend.intrinsics import (
    abs,
    acos,
    asin,
    assume_in_range,
    atan2,
    atomic_add,
    atomic_and,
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
    zero,
)
from taijax.frontend.intrinsics import storage_hint as block_local
from taijax.frontend.intrinsics import storage_hint as cache_read_only
from taijax.frontend.iteration import grouped, ndrange
from taijax.frontend.matrix import Matrix, Vector, cast
from taijax.frontend.random import random
from taijax.frontend.struct import Struct, dataclass
from taijax.runtime.field import Field, Layout, MatrixField, ScalarField, StructField, field
from taijax.runtime.kernel import data_oriented, func, kernel, pyfunc
from taijax.runtime.ndarray import MatrixNdarray, Ndarray, ScalarNdarray, VectorNdarray, ndarray
from taijax.runtime.program import Arch, init, is_extension_supported, reset, sync
from taijax.runtime.program import Extension as extension
from taijax.runtime.snode import SNode, axes, root
from taijax.stdlib import math
from taijax.stdlib.eigen import eig, make_spd, sym_eig
from taijax.stdlib.sampling import randn
from taijax.stdlib.solve import solve
from taijax.stdlib.svd import polar_decompose, svd
from taijax.types import (
    f16,
    f32,
    f64,
    float16,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    template,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)

cpu = x64 = x86_64 = Arch.x64
arm64, cuda, amdgpu, vulkan, metal, opengl, gles, dx11, dx12, tpu = list(Arch)[1:]
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]

i, j, k, l = axes(0), axes(1), axes(2), axes(3)
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = "trace", "debug", "info", "warn", "error", "critical"

__getattr__ = _missing_names(
    "ti",
    """
    ArgPack BitpackedFields FieldsBuilder Format Mesh Texture activate ad algorithms aot append argpack cfg deactivate
    deactivate_all_snodes experimental frexp functional get_addr global_thread_idx graph
    is_active is_logging_effective length linalg mesh_local no_activate profiler real_func ref repeat
    rescale_index set_logging_level simt sparse sparse_matrix_builder stop_grad
    """.split(),  # noqa: SIM905
)
