"""The steps of conjugate gradients and of BiCGSTAB, as kernels.

Their scalars stay in fields, and a step has no length once the run has ended. So the host can launch several steps
before it looks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from taijax.frontend.functions import Func
from taijax.frontend.iteration import grouped
from taijax.runtime.creation import field
from taijax.runtime.kernel import Kernel
from taijax.stdlib.math import isinf, isnan
from taijax.types.annotations import Template
from taijax.types.compound import Type
from taijax.types.scalar import i32

Matvec = Callable[[Any, Any], object]
Vector: Any = Template
"""The annotation of a field of unknowns."""


def _dot(a: Any, b: Any) -> Any:
    return (a * b).sum() if a.ndim else a * b


class Method:
    """Work fields for unknowns of one type and shape."""

    name: ClassVar[str]
    vector_count: ClassVar[int]

    def __init__(self, element: Type, shape: tuple[int, ...], offset: tuple[int, ...]) -> None:
        self.dtype = element.dtype
        self.vectors = [field(element, shape, offset=offset) for _ in range(self.vector_count)]
        self.r, self.p, self.Ap = self.vectors[:3]
        self.rr, self.goal = field(self.dtype, ()), field(self.dtype, ())
        """The square of the residual's norm, and what that must come down to."""
        self.is_running = field(i32, ())

    def start(self, matvec: Matvec, b: Any, x: Any, tolerance: float) -> None:
        for vector in self.vectors:  # An operator may leave some elements alone.
            vector.fill(0)
        self.goal[None] = tolerance * tolerance
        matvec(x, self.Ap)
        self.begin(b, x)
        self.Ap.fill(0)

    @Kernel
    def begin(self, b: Vector, x: Vector) -> None:
        rr = self.dtype(0.0)
        for i in grouped(x):
            r = b[i] - self.Ap[i]
            self.r[i], self.p[i] = r, r
            rr += _dot(r, r)
        self.rr[None], self.is_running[None] = rr, rr > self.goal[None]

    @Func
    def descend(self, x: Vector, length: Any, direction: Vector, image: Vector) -> None:
        """Move `x` along a direction, and the residual along what the operator makes of that."""
        rr = self.dtype(0.0)
        for i in grouped(x):
            r = self.r[i] - length * image[i]
            x[i], self.r[i] = x[i] + length * direction[i], r
            rr += _dot(r, r)
        self.rr[None] = rr
        self.is_running[None] &= rr > self.goal[None]

    @Func
    def dot(self, a: Vector, b: Vector) -> Any:
        total = self.dtype(0.0)
        for i in grouped(a):
            total += _dot(a[i], b[i])
        return total

    @Func
    def ratio(self, above: Any, below: Any) -> Any:
        """Zero once the run has ended. One that is not finite ends it."""
        quotient = above / below
        if isnan(quotient) or isinf(quotient):
            self.is_running[None] = 0
        return quotient if self.is_running[None] else 0

    def step(self, matvec: Matvec, x: Any) -> None:
        raise NotImplementedError


class ConjugateGradients(Method):
    name, vector_count = "CG", 3

    def step(self, matvec: Matvec, x: Any) -> None:
        matvec(self.p, self.Ap)
        self.advance(x)

    @Kernel
    def advance(self, x: Vector) -> None:
        before = self.rr[None]
        alpha = self.ratio(before, self.dot(self.p, self.Ap))
        self.descend(x, alpha, self.p, self.Ap)
        beta = self.ratio(self.rr[None], before)
        for i in grouped(x):
            self.p[i] = self.r[i] + beta * self.p[i]


class StabilisedBiconjugateGradients(Method):
    """Van der Vorst's method. Its `s` is kept in `r`."""

    name, vector_count = "BiCGSTAB", 5

    def __init__(self, element: Type, shape: tuple[int, ...], offset: tuple[int, ...]) -> None:
        super().__init__(element, shape, offset)
        self.shadow, self.Ar = self.vectors[3:]
        self.rho, self.alpha = field(self.dtype, ()), field(self.dtype, ())

    def start(self, matvec: Matvec, b: Any, x: Any, tolerance: float) -> None:
        super().start(matvec, b, x, tolerance)
        self.shadow.from_numpy(self.r.to_numpy())  # `copy_from` would compile a kernel.
        self.rho[None] = self.rr[None]

    def step(self, matvec: Matvec, x: Any) -> None:
        matvec(self.p, self.Ap)
        self.advance(x)
        matvec(self.r, self.Ar)
        self.stabilise(x)

    @Kernel
    def advance(self, x: Vector) -> None:
        self.alpha[None] = self.ratio(self.rho[None], self.dot(self.shadow, self.Ap))
        self.descend(x, self.alpha[None], self.p, self.Ap)

    @Kernel
    def stabilise(self, x: Vector) -> None:
        omega = self.ratio(self.dot(self.Ar, self.r), self.dot(self.Ar, self.Ar))
        self.descend(x, omega, self.r, self.Ar)
        rho = self.dot(self.shadow, self.r)
        beta = self.ratio(rho, self.rho[None]) * self.ratio(self.alpha[None], omega)
        self.rho[None] = rho
        for i in grouped(x):
            self.p[i] = self.r[i] + beta * (self.p[i] - omega * self.Ap[i])
