"""Taichi's interface to derivatives, which keeps them in the `.grad` and `.dual` of fields."""

from taijax.ad.checking import check_gradients
from taijax.ad.custom import grad_for, grad_replaced, no_grad
from taijax.ad.differences import GradientMismatch
from taijax.ad.forward import FwdMode
from taijax.ad.scope import clear_all_gradients
from taijax.ad.tape import Tape

__all__ = [
    "FwdMode",
    "GradientMismatch",
    "Tape",
    "check_gradients",
    "clear_all_gradients",
    "grad_for",
    "grad_replaced",
    "no_grad",
]
