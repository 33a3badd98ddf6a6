"""Derivatives of a kernel, as more kernels. Nothing here launches one or imports JAX.

kernel ─ scalarise ─ order ─ linearise ─┬─ copy to logs ─────▶ saving
                                        └─ slice, read logs ─▶ linear ─ transpose ─▶ adjoint
"""
