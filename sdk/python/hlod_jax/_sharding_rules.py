"""Turns the `sharding_rule` of a custom_partitioning into plain ops that propagate as it says."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

_Dimensions = list[tuple[str, ...]]  # The factors of each dimension.


def _dimensions(mapping: Sequence[Any], rank: int) -> _Dimensions:
    dims = [dim if isinstance(dim, tuple) else (dim,) for dim in mapping]
    if not dims or dims[0][0][0].isalpha():
        return dims
    # The first entry is an ellipsis, which stands for the leading dimensions, and has a number.
    group = dims[0][0][1:] or "0"
    return [*((f"{group}.{d}",) for d in range(rank - len(dims) + 1)), *dims[1:]]


def follow_rule(rule: Any, operands: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Returns arrays of the `results`' types. They are for the partitioner, and are never computed.

    Each operand is broadcast along the factors that it lacks, and each result reduces those.
    """
    mappings = *rule.operand_mappings, *rule.result_mappings
    shapes = [array.shape for array in (*operands, *results)]
    arrays = [_dimensions(m, len(shape)) for m, shape in zip(mappings, shapes, strict=True)]
    sizes = dict(rule.factor_sizes)
    for dims, shape in zip(arrays, shapes, strict=True):
        sizes |= {dim[0]: size for dim, size in zip(dims, shape, strict=True) if len(dim) == 1}
    factors = list(sizes)
    places = [[factors.index(factor) for dim in dims for factor in dim] for dims in arrays]
    space = tuple(sizes.values())
    if math.prod(space) > 2**40:  # No array may be much larger.
        return [jnp.zeros(result.shape, result.dtype) for result in results]

    everything = jnp.zeros(space, bool)
    for operand, own in zip(operands, places, strict=False):
        parts = jnp.real(operand).astype(bool).reshape([space[place] for place in own])
        in_order = parts.transpose([own.index(place) for place in sorted(own)])
        everything |= lax.broadcast_in_dim(in_order, space, sorted(own))
    made = []
    for result, own in zip(results, places[len(operands) :], strict=True):
        kept = everything.any([place for place in range(len(space)) if place not in own])
        in_order = kept.transpose([sorted(own).index(place) for place in own])
        made.append(in_order.reshape(result.shape).astype(result.dtype))
    return made
