"""Which elements of a mesh touch which. They are numbered and ordered as MeshTaichi's patcher does it."""

from __future__ import annotations

import itertools
import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiValueError

Indices = NDArray[np.int64]


class Kind(IntEnum):
    """Of element, by its dimension."""

    VERTEX, EDGE, FACE, CELL = range(4)

    @property
    def noun(self) -> str:
        return self.name.lower()

    @property
    def plural(self) -> str:
        """As programs spell it."""
        return ("verts", "edges", "faces", "cells")[self]


KINDS = {kind.plural: kind for kind in Kind}


def arity(source: Kind, target: Kind) -> int | None:
    """How many neighbours each element has, if they are its own parts."""
    return math.comb(source + 1, target + 1) if source > target else None


def spans(starts: Indices, sizes: Indices) -> Indices:
    """The ranges that have these starts and sizes, one after another."""
    shifts: Indices = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return shifts + np.arange(len(shifts))


class Relation(NamedTuple):
    """A list of neighbours for each element."""

    sizes: Indices
    neighbours: Indices
    """All the lists, one after another."""

    @staticmethod
    def of_rows(rows: Indices) -> Relation:
        return Relation(np.full(len(rows), rows.shape[1]), rows.ravel())

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def owners(self) -> Indices:
        """The element whose list each of `neighbours` is in."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def inverse(self, count: int) -> Relation:
        return Relation(
            np.bincount(self.neighbours, minlength=count), self.owners[np.argsort(self.neighbours, kind="stable")]
        )

    def and_back(self, inverse: Relation) -> Relation:
        """For each element, the others that its neighbours lead back to."""
        sizes = inverse.sizes[self.neighbours]
        owners, reached = (
            np.repeat(self.owners, sizes),
            inverse.neighbours[spans(inverse.starts[self.neighbours], sizes)],
        )
        is_other = owners != reached
        return Relation(np.bincount(owners[is_other], minlength=len(self.sizes)), reached[is_other])


class Topology:
    """It starts from a few relations, and works out each of the others when it is first asked for."""

    def __init__(self, counts: dict[Kind, int], relations: dict[tuple[Kind, Kind], Relation], top: Kind) -> None:
        self._counts, self._relations = counts, relations
        self.top = top
        """Every element but a vertex is part of one of this kind."""

    @staticmethod
    def of_corners(vertex_count: int, corners: dict[Kind, Any]) -> Topology:
        """From the vertices of each element, for one kind or more."""
        rows = {kind: _checked_corners(kind, given, vertex_count) for kind, given in corners.items()}
        counts = {Kind.VERTEX: vertex_count} | {kind: len(rows[kind]) for kind in rows}
        return Topology(counts, {(kind, Kind.VERTEX): Relation.of_rows(rows[kind]) for kind in rows}, max(rows))

    def count(self, kind: Kind) -> int:
        if kind > self.top:
            return 0
        if kind not in self._counts:
            self._discover(kind)
        return self._counts[kind]

    def relation(self, source: Kind, target: Kind) -> Relation:
        for kind in source, target:
            self.count(kind)  # That finds the elements, with some of their relations.
        if (source, target) not in self._relations:
            self._relations[source, target] = self._derived(source, target)
        return self._relations[source, target]

    def _derived(self, source: Kind, target: Kind) -> Relation:
        if source == target:
            shared = Kind.EDGE if source is Kind.VERTEX else Kind(source - 1)
            return self.relation(source, shared).and_back(self.relation(shared, source))
        if source < target:
            return self.relation(target, source).inverse(self.count(source))
        if target is Kind.VERTEX:
            raise TaichiValueError(
                f"the metadata of this mesh does not give the vertices of its {source.plural}; "
                f"add '{source.name[0]}V' to its relations"
            )
        known, parts = np.sort(self.corners(target)), self._parts(source, target)
        numbers, firsts = _numbered(np.concatenate([known, parts]))
        if not np.array_equal(firsts, np.arange(len(known))):
            raise TaichiValueError(f"this mesh must be given each {target.noun} of its {source.plural}, and only once")
        return Relation.of_rows(numbers[len(known) :].reshape(self.count(source), -1))

    def _discover(self, kind: Kind) -> None:
        parts = self._parts(self.top, kind)
        numbers, firsts = _numbered(parts)
        self._counts[kind] = len(firsts)
        self._relations[kind, Kind.VERTEX] = Relation.of_rows(parts[firsts])
        self._relations[self.top, kind] = Relation.of_rows(numbers.reshape(self.count(self.top), -1))

    def corners(self, kind: Kind) -> Indices:
        return self.relation(kind, Kind.VERTEX).neighbours.reshape(-1, kind + 1)

    def _parts(self, whole: Kind, part: Kind) -> Indices:
        """The vertices, ascending, of each part of each whole."""
        choices = list(itertools.combinations(range(whole + 1), part + 1))[::-1]
        return np.sort(self.corners(whole))[:, choices].reshape(-1, part + 1)


def _numbered(rows: Indices) -> tuple[Indices, Indices]:
    """Number the distinct rows in the order in which they appear. Gives each row's number, and where each is first."""
    keys, base = rows[:, 0], int(rows.max()) + 1
    for column in rows.T[1:]:
        if int(keys.max()) >= np.iinfo(np.int64).max // base:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * base + column
    _, firsts, ranks = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(rows), bool)
    is_first[firsts] = True
    return (np.cumsum(is_first) - 1)[firsts][ranks], np.flatnonzero(is_first)


def _checked_corners(kind: Kind, given: NDArray[Any], vertex_count: int) -> Indices:
    if given.shape[1:] != (kind + 1,) or not len(given):
        raise TaichiValueError(f"the {kind.plural} of a mesh need an array of shape (n, {kind + 1}), not {given.shape}")
    if given.dtype.kind not in "iu":
        raise TaichiValueError(f"the {kind.plural} of a mesh are given by integer indices, not by {given.dtype}")
    ascending = np.sort(given)
    for is_wrong, vertices, cause in (
        ((given < 0) | (given >= vertex_count), given, f", but the vertices go from 0 to {vertex_count - 1}"),
        (ascending[:, 1:] == ascending[:, :-1], ascending, " twice"),
    ):
        if is_wrong.any():
            row, column = np.argwhere(is_wrong)[0]
            element = f"{kind.noun} {row}, {given[row].tolist()},"
            raise TaichiValueError(f"{element} has vertex {vertices[row, column]}{cause}")
    return given.astype(np.int64)
