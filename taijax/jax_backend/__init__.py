"""The vectoriser, and the two engines under it: NumPy, which runs at once, and JAX, which traces for XLA.

Only `jax_engine`, `xla_backend` and `xla_cpu` import JAX.
"""
