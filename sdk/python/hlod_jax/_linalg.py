"""Lowers the decompositions for which JAX has no rule, or an inaccurate one, on a new platform."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jaxlib.mlir.dialects import stablehlo

from hlod_jax._lowering import add_formula, add_rule, custom_call, tensor_type


def _subset(result: Any, axis: int, subset_by_index: tuple[int, int] | None) -> Any:
    if subset_by_index is None:
        return result
    starts, limits = [0] * result.type.rank, list(result.type.shape)
    starts[axis], limits[axis] = subset_by_index
    return stablehlo.slice(result, starts, limits, [1] * len(starts))


def _lower_eigh(ctx: Any, x: Any, *, lower: bool, subset_by_index: Any, **_: Any) -> Any:
    values = tensor_type(ctx.avals_in[0].shape[:-1], ctx.avals_out[1].dtype)
    results = custom_call("Eigh", f"{int(lower)},1", [x], [x.type, values])
    return [_subset(result, -1, subset_by_index) for result in results]


def _lower_svd(ctx: Any, x: Any, *, full_matrices: bool, subset_by_index: Any, **_: Any) -> Any:
    *batch, m, n = ctx.avals_in[0].shape
    k = min(m, n)
    shapes = [(k,), (m, m), (n, n)] if full_matrices else [(k,), (m, k), (k, n)]
    types = [  # With compute_uv=False, the singular values are the only result.
        tensor_type((*batch, *shape), aval.dtype)
        for shape, aval in zip(shapes, ctx.avals_out, strict=False)
    ]
    return [
        _subset(result, axis, None if full_matrices else subset_by_index)
        for result, axis in zip(custom_call("hlod.Svd", "", [x], types), (-1, -1, -2), strict=False)
    ]


def _tridiagonal_solve(
    lower: Array, diagonal: Array, upper: Array, right: Array, perturb_singular: bool = False
) -> Array:
    """Gaussian elimination with partial pivoting. A singular system gives NaN throughout.

    A row is held as its elements in three neighbouring columns, and then its right-hand sides.
    The scans go from row to row, so each of their steps works on the whole batch.
    """
    if perturb_singular:
        raise NotImplementedError("hlod has no tridiagonal_solve with perturb_singular=True")
    if right.size == 0:
        return right

    def size(x: Array) -> Array:
        return abs(x.real) + abs(x.imag) if jnp.iscomplexobj(x) else abs(x)

    def eliminate(pending: Any, below: Any) -> Any:
        above = pending[0], pending[1], jnp.zeros_like(pending[1]), pending[2]
        swaps = size(below[0]) > size(above[0])
        pivot = [jnp.where(swaps, b, a) for a, b in zip(above, below, strict=True)]
        other = [jnp.where(swaps, a, b) for a, b in zip(above, below, strict=True)]
        factor = other[0] / pivot[0]
        return [o - factor * p for o, p in zip(other[1:], pivot[1:], strict=True)], pivot

    def substitute(known: Any, row: Any) -> Any:
        x = (row[3] - row[1] * known[0] - row[2] * known[1]) / row[0]
        return (x, known[0]), x

    # The first of `lower` and the last of `upper` lie outside the matrix.
    upper = upper.at[..., -1].set(0)
    rows = [
        jnp.moveaxis(part, -2, 0)
        for part in (lower[..., None], diagonal[..., None], upper[..., None], right)
    ]
    last, pivots = lax.scan(eliminate, [part[0] for part in rows[1:]], [part[1:] for part in rows])
    end = last[2] / last[0]
    _, rest = lax.scan(substitute, (end, jnp.zeros_like(end)), pivots, reverse=True)
    is_singular = (pivots[0] == 0).any(axis=0) | (last[0] == 0)
    nan = complex(math.nan, math.nan) if jnp.iscomplexobj(right) else math.nan
    return jnp.moveaxis(jnp.where(is_singular, nan, jnp.concatenate([rest, end[None]])), 0, -2)


def register() -> None:
    add_rule(lax.linalg.eigh_p, _lower_eigh)
    add_rule(lax.linalg.svd_p, _lower_svd)
    add_formula(lax.linalg.tridiagonal_solve_p, _tridiagonal_solve)
