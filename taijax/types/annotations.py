"""Annotations that say how an argument is passed."""

from dataclasses import KW_ONLY, dataclass

from taijax.errors import not_built


class Template:
    """Passes the argument itself, at compile time. A kernel is compiled anew for each value."""


@dataclass(frozen=True)
class NdarrayType:
    """Passes an ndarray or a NumPy array by reference. What is left out is taken from the argument."""

    dtype: object = None
    ndim: int | None = None
    _: KW_ONLY
    element_dim: int | None = None
    element_shape: tuple[int, ...] | None = None
    needs_grad: bool | None = None
    boundary: str = "unsafe"

    def __post_init__(self) -> None:
        if self.boundary != "unsafe":
            not_built(f"boundary={self.boundary!r}")
