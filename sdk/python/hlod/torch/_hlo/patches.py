"""Ops that replace a part of an array, and cost only that part where the array is updated in place.

A failed check is reported after the run, when an input has already been written. PyTorch would
have stopped before that, so an input is written only while the checks hold. For a patch that is a
condition on the part alone.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from hlod.torch._hlo.arrays import Combiner, around, inverse, stacked
from hlod.torch._hlo.module import current
from hlod.torch._hlo.structure import computation
from hlod.torch._hlo.value import Dims, Value, full, make, where

Position = int | Value


def overwrite(_old: Value, new: Value) -> Value:
    return new


class _Patch(NamedTuple):
    """The fields are the arguments of `scatter`. A block has no indices."""

    updates: Value
    corner: Sequence[Position]
    """Where the updates begin along each dimension that has no index."""
    indices: Sequence[Value] = ()
    dims: Dims = ()
    combine: Combiner = overwrite
    at: int = 0

    def permute(self, order: Dims) -> "_Patch":
        """The same patch for x.permute(order)."""
        picks = range(self.at, self.at + self.indices[0].rank) if self.indices else range(0)
        windows = [d for d in range(len(order)) if d not in self.dims]
        places = dict(zip(windows, around(self.updates.rank, self.at, len(picks)), strict=True))
        updates = self.updates.permute([*picks, *(places[d] for d in order if d in places)])
        indices = [self.indices[self.dims.index(d)] for d in order if d in self.dims]
        dims = [place for place, d in enumerate(order) if d in self.dims]
        return _Patch(updates, [self.corner[d] for d in order], indices, dims, self.combine)


class _Updatable(Value):
    """An input that will be updated in place."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class _Patched(Value):
    patch: _Patch


def scatter(
    x: Value,
    indices: Sequence[Value],
    dims: Dims,
    updates: Value,
    combine: Combiner = overwrite,
    at: int = 0,
) -> Value:
    """The inverse of `gather`, whose result has the shape of `updates`.

    An update whose index is out of range is dropped.
    """
    return _apply(x, _Patch(updates, [0] * x.rank, indices, dims, combine, at))


def update_slice(x: Value, dim: int, start: Position, part: Value) -> Value:
    """Replaces what x.slice(dim, start, ...) would give.

    A write through a view arrives as a patch of the view, which is then put back whole. That
    becomes one patch of x.
    """
    dim = x.axis(dim)
    if part.shape == x.shape:
        return part
    view = x.slice(dim, start, start + part.shape[dim]) if isinstance(start, int) else None
    patch = _as_patch(part, view)
    if dim in patch.dims:
        patch = _as_patch(part, None)
    corner = [each + start if d == dim else each for d, each in enumerate(patch.corner)]
    return _apply(x, patch._replace(corner=corner))


def update_selected(x: Value, dim: int, index: Position, part: Value) -> Value:
    """Replaces what x.select(dim, index) would give."""
    dim = x.axis(dim)
    view = x.select(dim, index) if isinstance(index, int) else None
    updates, corner, indices, dims, combine, at = _as_patch(part, view)
    place = dim - sum(d < dim for d in dims)
    if indices:
        place, at = (place, at + 1) if place <= at else (place + indices[0].rank, at)
    corner, dims = [*corner[:dim], index, *corner[dim:]], [d + (d >= dim) for d in dims]
    return _apply(x, _Patch(updates.unsqueeze(place), corner, indices, dims, combine, at))


def updatable(x: Value) -> Value:
    """Marks an input, so that its patches are dropped once a check has failed."""
    if x.source is not None and x.order:
        return updatable(x.source).permute(x.order)
    return _Updatable(x.name, x.dtype, x.shape)


def unless_failed(new: Value, old: Value) -> Value:
    """What to write to an updatable input: nothing that was computed after a failed check."""
    holds = None if _origin(new) is _origin(old) else _all_checks_hold()
    return new if holds is None else where(holds, new, old)


def _origin(x: Value) -> Value:
    while x.source is not None:
        x = x.source
    return x


def _all_checks_hold() -> Value | None:
    distinct = {check.holds.name: check.holds for check in current().checks}
    return functools.reduce(operator.and_, distinct.values()) if distinct else None


def _as_patch(part: Value, view: Value | None) -> _Patch:
    """The least that turns the view into `part`."""
    if view is not None and isinstance(part, _Patched) and str(part.source) == view.name:
        return part.patch
    return _Patch(part, [0] * part.rank)


def _apply(x: Value, patch: _Patch) -> Value:
    if x.size == 0 or patch.updates.size == 0:
        return x
    is_input = isinstance(_origin(x), _Updatable)
    if is_input and x.source is not None and x.order:  # A transpose would copy the whole input.
        return _apply(x.source, patch.permute(inverse(x.order))).permute(x.order)
    holds = _all_checks_hold() if is_input else None
    result = _scatter(x, patch, holds) if patch.indices else _update_block(x, patch, holds)
    return _Patched(result.name, x.dtype, x.shape, x, patch=patch)


def _update_block(x: Value, patch: _Patch, holds: Value | None) -> Value:
    block, corner = patch.updates, [full(start, torch.int64) for start in patch.corner]
    if holds is not None:
        old = make(
            x.dtype, block.shape, "dynamic-slice", [x, *corner], dynamic_slice_sizes=block.shape
        )
        block = where(holds, block, old)
    return make(x.dtype, x.shape, "dynamic-update-slice", [x, block, *corner])


def _scatter(x: Value, patch: _Patch, holds: Value | None) -> Value:
    order = [*patch.dims, *(d for d in range(x.rank) if d not in patch.dims)]
    is_by_column = patch.dims[-1] == x.rank - 1 and patch.updates.size > patch.indices[0].size
    if is_by_column and patch.updates.size * 8 >= x.size:
        # Many columns are slower to write, an element at a time, than x is to transpose.
        return _scatter(x.permute(order), patch.permute(order), holds).permute(inverse(order))
    first = patch.indices[0]
    starts = {d: full(n, first.dtype, first.shape) for d, n in enumerate(patch.corner) if n != 0}
    starts |= dict(zip(patch.dims, patch.indices, strict=True))
    if holds is not None:
        starts[patch.dims[0]] = where(holds, first, -1)
    dims = sorted(starts)
    return make(
        x.dtype,
        x.shape,
        "scatter",
        [x, stacked([starts[d] for d in dims]), patch.updates],
        update_window_dims=around(patch.updates.rank, patch.at, first.rank),
        inserted_window_dims=patch.dims,
        scatter_dims_to_operand_dims=dims,
        index_vector_dim=first.rank,
        to_apply=computation(patch.combine, [(x.dtype, ())] * 2),
    )
