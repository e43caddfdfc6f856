"""Lowers the primitives that would call back from XLA's partitioner, which hlod does not have.

Outside a shard_map, hlod computes on whole arrays, so both have a simple meaning.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding

from hlod_jax._lowering import PLATFORM, is_hlod
from hlod_jax._private import private


def _custom_partitioning(ctx: Any, *operands: Any, call: Any, **_: Any) -> Any:
    function = private("core", "jaxpr_as_fun")(call)
    return mlir.lower_fun(function, multiple_results=True)(ctx, *operands)


def _mesh_of(context: Any) -> Any:
    if not isinstance(context, mlir.ShardingContext):
        return context.mesh
    devices, axes = np.array(context.device_assignment), context.abstract_mesh
    if axes is None:
        return Mesh(devices, "devices")
    return Mesh(devices.reshape(axes.axis_sizes), axes.axis_names)


def _inspect_sharding(ctx: Any, _: Any, *, callback: Any) -> Any:
    """An array is replicated, except along the explicit axes that are part of its type."""
    spec = ctx.avals_in[0].sharding.spec
    callback(
        NamedSharding(_mesh_of(ctx.module_context.axis_context), spec if any(spec) else jax.P())
    )
    return []


def _on_hlod_else(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """JAX looks rules up by the platform's name, which hlod shares with XLA's CPU backend."""

    def lower(ctx: Any, *operands: Any, **parameters: Any) -> Any:
        axes = ctx.module_context.axis_context
        devices = axes.num_devices if isinstance(axes, mlir.ShardingContext) else axes.mesh.size
        is_ours = devices > 1 and is_hlod(ctx.module_context.backend)
        return (ours if is_ours else theirs)(ctx, *operands, **parameters)

    return lower


def register() -> None:
    rules: dict[Any, Callable[..., Any]] = {
        private("custom_partitioning", "custom_partitioning_p"): _custom_partitioning,
        private("debugging", "inspect_sharding_p"): _inspect_sharding,
    }
    for primitive, ours in rules.items():
        rule = _on_hlod_else(ours, private("interpreters.mlir", "_lowerings")[primitive].rule)
        for platform in ("cpu", PLATFORM):
            mlir.register_lowering(primitive, rule, platform=platform)
