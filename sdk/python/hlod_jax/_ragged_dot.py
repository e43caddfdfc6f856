"""Keeps `ragged_dot` whole. For a CPU, JAX would expand it into a full product for each group."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir

from hlod_jax._lowering import is_hlod
from hlod_jax._private import private


def _is_for_hlod(context: Any) -> bool:
    """Rules for the CPU also serve XLA's own backend, and exports, which may run anywhere."""
    is_export = context.lowering_parameters.for_export
    return not is_export and is_hlod(context.get_backend(optional=True))


def _is_plain(ctx: Any, params: dict[str, Any]) -> bool:
    """Whether the op says it all. Anything else needs the conversions and checks of JAX's rule."""
    return (
        all(jnp.issubdtype(x.dtype, jnp.floating) for x in (*ctx.avals_in[:2], *ctx.avals_out))
        and not isinstance(params["precision"], lax.DotAlgorithm | lax.DotAlgorithmPreset)
        and all(params.get(name) is None for name in ("group_offset", "reduction_order"))
    )


def _as_lists(numbers: Any) -> tuple[tuple[int, ...], ...]:
    summed, batch = numbers.dot_dimension_numbers
    lists = *batch, *summed, numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions
    return tuple(tuple(map(int, each)) for each in lists)


def register() -> None:
    primitive = private("lax.lax", "ragged_dot_general_p")
    expansion = private("lax.lax", "_ragged_dot_general_impl")
    usual_rule = private("interpreters.mlir", "_lowerings")[primitive].rule

    # jaxlib cannot serialise CHLO's own op in most of its modes, so this makes the composite that
    # would stand for it.
    def as_composite(*operands: Any, **params: Any) -> Any:
        params.pop("reduction_order", None)
        call = lax.composite(lambda *each, **_: expansion(*each, **params), "chlo.ragged_dot")
        lists = _as_lists(params["ragged_dot_dimension_numbers"])
        return call(*operands, ragged_dot_dimension_numbers=lists)

    def lower(ctx: Any, *operands: Any, **params: Any) -> Any:
        if _is_for_hlod(ctx.module_context) and _is_plain(ctx, params):
            return mlir.lower_fun(as_composite, multiple_results=False)(ctx, *operands, **params)
        return usual_rule(ctx, *operands, **params)

    mlir.register_lowering(primitive, lower, platform="cpu")
