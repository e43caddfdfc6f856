"""JAX's primitives that HLO has no op for, and whose lowering in JAX hlod cannot use or trust."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def log2(x: Array) -> Array:
    """Exact at every power of two, which a natural logarithm times a constant is not."""
    if jnp.iscomplexobj(x):
        natural = lax.log(x)
        is_on_an_axis = (x.real == 0) | (x.imag == 0)
        size = jnp.where(is_on_an_axis, log2(abs(x)), natural.real * math.log2(math.e))
        return lax.complex(size, natural.imag * math.log2(math.e))
    if x.dtype.itemsize < 4:
        return log2(x.astype(np.float32)).astype(x.dtype)

    # x = mantissa * 2^twos, with the mantissa within a factor of sqrt(2) of 1.
    info, integer = jnp.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}").type
    bits = lax.bitcast_convert_type(x, integer)
    twos = (bits - np.array(math.sqrt(0.5), x.dtype).view(integer)) >> info.nmant
    twos = jnp.where((x >= info.tiny) & (x <= info.max), twos, 0)
    mantissa = lax.bitcast_convert_type(bits - (twos << info.nmant), x.dtype)
    return twos.astype(x.dtype) + lax.log(mantissa) * math.log2(math.e)


def exp2(x: Array) -> Array:
    """Exact at every integer. A complex one has the special values of `exp`."""
    if not jnp.iscomplexobj(x):
        return lax.pow(lax.full_like(x, 2), x)
    natural = lax.exp(lax.complex(x.real * math.log(2), x.imag * math.log(2)))
    size, turn = exp2(x.real), lax.exp(lax.complex(jnp.zeros_like(x.real), x.imag * math.log(2)))
    scaled = lax.complex(size * turn.real, size * turn.imag)
    return jnp.where(jnp.isfinite(size) & jnp.isfinite(x.imag), scaled, natural)


def tridiagonal_solve(lower: Array, diagonal: Array, upper: Array, right: Array) -> Array:
    """Gaussian elimination with partial pivoting. A singular system gives NaN throughout.

    A row is its elements in three neighbouring columns, and then its right-hand sides. The scans
    run along the rows, so each of their steps works on the whole batch.
    """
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
