"""Calls an external function for many lanes, from a loop in C. Each of its scalars is a *column*, changed in place."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax import toolchain
from taijax.ir.external import Function, Parameter

_LOOP = """
#include <stdint.h>

void each_lane(int64_t lanes, const uint8_t *mask, void **columns) {
  for (int64_t lane = 0; lane < lanes; lane++) {
    if (mask[lane]) {
      %s
    }
  }
}
"""

# The mask is XLA's first argument. The others are also its results.
_HANDLER = """
#include "xla/ffi/api/c_api.h"

extern "C" XLA_FFI_Error *handler(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version.major_version = XLA_FFI_API_MAJOR;
    metadata->api_version.minor_version = XLA_FFI_API_MINOR;
    return 0;
  }
  void *columns[%d];
  for (int64_t k = 0; k < frame->rets.size; k++) columns[k] = ((XLA_FFI_Buffer *)frame->rets.rets[k])->data;
  XLA_FFI_Buffer *mask = (XLA_FFI_Buffer *)frame->args.args[0];
  each_lane(mask->dims[0], (const uint8_t *)mask->data, columns);
  return 0;
}
"""


def _one_call(address: int, parameters: Sequence[Parameter]) -> list[str]:
    numbers, before, after = itertools.count(), list[str](), list[str]()
    for k, (kind, is_pointer) in enumerate(parameters):
        name = toolchain.c_type(kind.dtype)
        cells = [f"(({name} *)columns[{next(numbers)}])[lane]" for _ in range(kind.size)]
        before.append(f"{name} p{k}[] = {{{', '.join(cells)}}};")
        after += (f"{cell} = p{k}[{j}];" for j, cell in enumerate(cells) if is_pointer)
    types = ", ".join(toolchain.c_type(x.type.dtype) + " *" * x.is_pointer for x in parameters)
    arguments = ", ".join(f"{'*' * (not x.is_pointer)}p{k}" for k, x in enumerate(parameters))
    return [*before, f"((void (*)({types or 'void'})){address:#x})({arguments});", *after]


@functools.cache
def _built(address: int, parameters: tuple[Parameter, ...], xla_headers: str | None) -> ctypes.CDLL:
    """A library is never unloaded, so its addresses stay."""
    text = _LOOP % "\n      ".join(_one_call(address, parameters))
    if xla_headers:
        text += _HANDLER % (1 + sum(x.type.size for x in parameters))
    with toolchain.scratch_folder() as folder:
        file = Path(folder, "lanes.cpp" if xla_headers else "lanes.c")
        file.write_text(text)
        return toolchain.build(file, "the loop around an external function", "-I", xla_headers or folder)


def xla_handler(function: Function, headers: str) -> Any:
    return _built(function.address, function.parameters, headers).handler


def on_host(function: Function, mask: NDArray[Any], *given: NDArray[Any]) -> list[NDArray[Any]]:
    mask, columns = np.ascontiguousarray(mask), list(map(np.array, given))
    pointers = (ctypes.c_void_p * len(columns))(*(column.ctypes.data for column in columns))
    loop = _built(function.address, function.parameters, None).each_lane
    loop(ctypes.c_int64(mask.size), ctypes.c_void_p(mask.ctypes.data), pointers)
    return columns
