"""One of two processes that run a program together: `python tests/spread_process.py PORT NUMBER`."""

import functools
import json
import sys
from pathlib import Path

import jax
import numpy as np
from jaxlib import _jax

import taijax as ti

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import workloads

# Left to itself, gloo listens on the address of the machine's name.
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
address = f"127.0.0.1:{sys.argv[1]}"
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(address, 2, int(sys.argv[2]), coordinator_bind_address=address, initialization_timeout=30)


def jacobi(devices):
    ti.init(devices=devices)
    step, result = workloads.jacobi(ti, 67)
    step()
    return result()


alone, together = jacobi(1), jacobi("all")
x, small, out = ti.field(int, 10, split=0), ti.field(int, 2), np.zeros(10, np.int32)


@ti.kernel
def k(out: ti.types.ndarray(), far: int) -> int:
    for i in x:
        out[i + far] = x[9 - i] + small[1]
        small[0] += x[i]
        if x[i] > 8:
            print("large", i)
    return x[4]


x.from_jax(jax.numpy.arange(10))
small.from_jax(jax.numpy.array([0, 100]))
x[7] = 70
found = {"agrees": np.array_equal(alone, together) and bool(alone.any()), "result": k(out, 0), "out": out.tolist()}
found |= {"elements": [x[0], x[7], x[9], small[0]], "blocks": len(x.memory.storage.planes()[0].addressable_shards)}
x.fill(1)
try:
    k(out, 1)
except ti.UndefinedBehaviour:
    found["after a fault"] = x.to_numpy().tolist()
print(json.dumps(found))
