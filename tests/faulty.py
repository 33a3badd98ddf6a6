"""Backends that are wrong, or right in another way than the interpreter, for the oracle to tell apart."""

import functools
import os

from taijax.backends import ArrayBackend, Rewriter, interpret, ir
from taijax.refinterp.backend import ReferenceBackend
from taijax.refinterp.interpreter import Interpreter


class _Backwards(Interpreter):
    def order(self, loop, box):
        return list(super().order(loop, box))[:: -1 if loop.parallel else 1]


class Backwards(ArrayBackend):
    def build(self, kernel):
        return lambda arguments, arrays: _Backwards(kernel, arrays).launch(arguments)


class _MinForMax(Rewriter):
    def statement(self, s):
        self.copy(s, **({"op": "min"} if isinstance(s, ir.Apply) and s.op == "max" else {}))


class MinForMax(ReferenceBackend):
    def build(self, kernel):
        return functools.partial(interpret, _MinForMax().kernel(kernel))


class WrongSlopes(ReferenceBackend):
    def differentiate(self, kernel, shapes, active, volatile):
        derivatives = super().differentiate(kernel, shapes, active, volatile)
        pull = derivatives.pull

        def pull_too_hard(record, arguments, memory, adjoints):
            pull(record, arguments, memory, adjoints)
            adjoints[0].array *= 1.01

        derivatives.pull = pull_too_hard
        return derivatives


class Crashes(ArrayBackend):
    def build(self, kernel):
        return lambda *_: os.abort()


class Raises(ArrayBackend):
    def build(self, kernel):
        return lambda *_: {}["register"]
