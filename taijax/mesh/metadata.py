"""A mesh without attributes, from arrays or from the patches that MeshTaichi's patcher cuts it into."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiValueError, blaming
from taijax.mesh.topology import Indices, Kind, Relation, Topology, arity, spans


@dataclass(frozen=True, eq=False)
class MeshMetadata:
    """It holds no field, so several meshes and programs can share it."""

    topology: Topology
    positions: NDArray[Any]
    patcher: Any = None


def as_table(name: str, given: Any) -> NDArray[Any]:
    """A copy of an array, a field or nested lists, with a row for each element."""
    try:
        table = np.array(given.to_numpy() if hasattr(given, "to_numpy") else given)
    except ValueError:
        raise TaichiValueError(f"the rows of the {name} of a mesh must have the same length") from None
    if table.ndim != 2 or not table.size or table.dtype.kind not in "iuf":
        raise TaichiValueError(
            f"the {name} of a mesh need a row of numbers for each, not {table.dtype} of shape {table.shape}"
        )
    return table


def of_corners(positions: Any, corners: Mapping[Kind, Any]) -> MeshMetadata:
    table = as_table("vertices", positions)
    if table.shape[1] not in (2, 3):
        raise TaichiValueError(f"the vertices of a mesh need an array of shape (n, 2) or (n, 3), not {table.shape}")
    rows = {kind: as_table(kind.plural, given) for kind, given in corners.items()}
    return MeshMetadata(Topology.of_corners(len(table), rows), table)


def of_patches(data: Mapping[str, Any]) -> MeshMetadata:
    """Patches are for a GPU's shared memory. Here they are put together again."""
    with blaming("the metadata of a mesh"):
        try:
            patches = {Kind(entry["order"]): _Patches(entry) for entry in data["elements"]}
            entries = {(Kind(entry["from_order"]), Kind(entry["to_order"])): entry for entry in data["relations"]}
            relations = {(a, b): _joined(entry, patches[a], patches[b]) for (a, b), entry in entries.items()}
            top, positions = max(patches), np.array(data["attrs"]["x"]).reshape(-1, 3)
            counts = {Kind(order): patches[Kind(order)].count for order in range(top + 1)}
        except TaichiValueError:
            raise
        except KeyError as error:
            raise TaichiValueError(f"there is no entry for {getattr(error.args[0], 'plural', error)}") from None
        except (IndexError, TypeError, ValueError) as error:
            raise TaichiValueError(f"its entries do not fit together ({error})") from None
    return MeshMetadata(Topology(counts, relations, top), positions, data.get("patcher"))


def _indices(entry: Mapping[str, Any], key: str) -> Indices:
    return np.asarray(entry[key]).astype(np.int64)


class _Patches:
    """The elements of one kind. A patch lists those that it owns, and then copies of others that it refers to."""

    def __init__(self, entry: Mapping[str, Any]) -> None:
        self.kind, self.count = Kind(entry["order"]), int(entry["num"])
        self.listed, self.bounds = _indices(entry, "l2g_mapping"), _indices(entry, "total_offsets")
        owned = np.diff(_indices(entry, "owned_offsets"))
        places = spans(self.bounds[:-1], owned)
        self.turn = np.argsort(self.listed[places])
        """Of each element, among the owned ones of all patches."""
        self.place, self.patch = places[self.turn], np.repeat(np.arange(len(owned)), owned)[self.turn]
        if not np.array_equal(self.listed[self.place], np.arange(self.count)):
            raise TaichiValueError(f"each of its {self.count} {self.kind.plural} must be owned by one patch")
        if ((self.listed < 0) | (self.listed >= self.count)).any():
            raise TaichiValueError(f"a patch lists a {self.kind.noun} that is not one of its {self.count}")


def _joined(entry: Mapping[str, Any], source: _Patches, target: _Patches) -> Relation:
    if size := arity(source.kind, target.kind):
        starts, sizes = source.place * size, np.full(source.count, size)
    else:
        offsets, at = _indices(entry, "offset"), source.turn + source.patch  # Each patch's offsets end with one more.
        starts, sizes = _indices(entry, "patch_offset")[source.patch] + offsets[at], offsets[at + 1] - offsets[at]
    local, patch = _indices(entry, "value")[spans(starts, sizes)], np.repeat(source.patch, sizes)
    if (wrong := np.flatnonzero((local < 0) | (local >= np.diff(target.bounds)[patch]))).size:
        owner = f"{source.kind.noun} {Relation(sizes, local).owners[wrong[0]]}"
        raise TaichiValueError(f"{owner} has {target.kind.noun} {local[wrong[0]]}, which its patch does not list")
    return Relation(sizes, target.listed[target.bounds[patch] + local])
