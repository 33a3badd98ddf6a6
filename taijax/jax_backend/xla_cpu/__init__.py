"""The last step before XLA:CPU: rewrites a launch's jaxpr so that XLA compiles it well.

Nothing here changes a result beyond the rounding of `sin` and `cos`.
"""

from taijax.jax_backend.xla_cpu.emit import tuned, tuned_anywhere

__all__ = ["tuned", "tuned_anywhere"]
