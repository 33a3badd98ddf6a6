"""The arguments of each port, by size: the inputs of its namesake in workloads.py.

A port returns `(step, result)` as a workload does, but its `step()` waits for its own work.
"""

from building import uniform

INPUTS = {
    "integrate": lambda n: (uniform(n, 3), uniform(n, 3, seed=1) - 0.5),
    "jacobi": lambda n: (uniform(n, n),),
    "advect": lambda n: (4 * uniform(n, n, 2) - 2, uniform(n, n, 3, seed=1)),
    "escape": lambda n: (n,),
    "nbody": lambda n: (uniform(n, 3),),
}
