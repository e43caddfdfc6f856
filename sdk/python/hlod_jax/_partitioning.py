"""Lowers custom_partitioning and inspect_array_sharding, which call back from the partitioner.

hlod's partitioner runs in another process. So a module that has either is lowered twice. The first
time, each array in question is marked, and hlod says how propagation cuts it. The second time, the
user's functions get those answers, and a custom_partitioning becomes a shard_map.
"""

import contextvars
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding

from hlod import plugin_path
from hlod_jax._lowering import PLATFORM, custom_call, is_hlod, tensor_type
from hlod_jax._private import private
from hlod_jax._sharding_rules import follow_rule

_FIRST_GROUP = 2**40  # The groups of JAX's own shard_alike count from zero.
_FOUND = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_size_t)
_FAILED = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


@dataclass
class _Lowering:
    """A mark is a sharding group of one array. Both lowerings number them alike."""

    answers: dict[int, Any] | None = None
    groups: Iterator[int] = field(default_factory=lambda: itertools.count(_FIRST_GROUP))
    devices: int = 0  # It stays 0 if nothing is marked.
    reports: list[Callable[[], Any]] = field(default_factory=list)  # Only the last lowering's run.


_lowering = contextvars.ContextVar[_Lowering]("lowering")


def _find_shardings(module: Any, devices: int) -> dict[int, Any]:
    xla = private("lib", "xla_client")
    answers: dict[int, Any] = {}
    errors: list[bytes] = []

    def found(group: int, data: int, size: int) -> None:
        message = xla.OpSharding()
        message.ParseFromString(ctypes.string_at(data, size))
        answers[group] = xla.HloSharding.from_proto(message)

    text = module.operation.get_asm().encode()
    ctypes.CDLL(plugin_path()).hlod_pjrt_find_shardings(
        text, ctypes.c_size_t(len(text)), devices, _FOUND(found), _FAILED(errors.append)
    )
    if errors:
        raise jax.errors.JaxRuntimeError(f"hlod: {errors[0].decode(errors='replace')}")
    return answers


def _twice_if_marked(lower_module: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(lower_module)
    def lower(*arguments: Any, **options: Any) -> Any:
        def once(lowering: _Lowering) -> Any:
            token = _lowering.set(lowering)
            try:
                return lower_module(*arguments, **options)
            finally:
                _lowering.reset(token)

        lowered = once(last := _Lowering())
        if last.devices:
            lowered = once(last := _Lowering(_find_shardings(lowered.module, last.devices)))
        for report in last.reports:
            report()
        return lowered

    return lower


def _mark(ctx: Any, values: Sequence[Any]) -> None:
    lowering = _lowering.get()
    lowering.devices = ctx.module_context.axis_context.num_devices
    for value in values:
        [mark] = custom_call("Sharding", "", [value], [value.type])
        text = f"{{unknown shard_as {next(lowering.groups)}}}"
        mark.owner.attributes["mhlo.sharding"] = mlir.ir.StringAttr.get(text)


def _mesh_of(context: Any) -> Any:
    if not isinstance(context, mlir.ShardingContext):
        return context.mesh
    devices, axes = np.array(context.device_assignment), context.abstract_mesh
    if axes is None:
        return private("mesh", "thread_resources").env.physical_mesh
    return Mesh(devices.reshape(axes.axis_sizes), axes.axis_names, axes.axis_types)


def _answers(ctx: Any, count: int) -> list[Any] | None:
    """Returns the shardings of the next marked arrays, or None in the first lowering."""
    lowering, context = _lowering.get(), ctx.module_context.axis_context
    if lowering.answers is None:
        return None
    found = [lowering.answers[next(lowering.groups)] for _ in range(count)]
    if (mesh := _mesh_of(context)).empty:
        unnamed = private("sharding_impls", "GSPMDSharding")
        return [unnamed(context.device_assignment, each) for each in found]
    parse = private("sharding_impls", "parse_flatten_op_sharding")
    return [NamedSharding(mesh, parse(each, mesh)[0]) for each in found]


def _is_in_shard_map(ctx: Any) -> bool:
    return not isinstance(ctx.module_context.axis_context, mlir.ShardingContext)


def _inspect_sharding(ctx: Any, value: Any, *, callback: Any) -> Any:
    if _is_in_shard_map(ctx):
        mesh = ctx.module_context.axis_context.mesh
        shardings: list[Any] | None = [NamedSharding(mesh, ctx.avals_in[0].sharding.spec)]
    else:
        shardings = _answers(ctx, 1)
    if shardings:
        _lowering.get().reports.append(functools.partial(callback, shardings[0]))
    else:
        _mark(ctx, [value])
    return []


def _stand_in(ctx: Any, operands: Any, rule: Any, static_args: Any) -> Callable[..., Any]:
    if callable(rule):
        types = [tensor_type(aval.shape, aval.dtype) for aval in ctx.avals_out]
        mesh = _mesh_of(ctx.module_context.axis_context)
        rule = rule(*static_args, mesh, [operand.type for operand in operands], types)
        rule, sizes = rule if isinstance(rule, (list, tuple)) else (rule, {})
        if isinstance(rule, str):
            parse = private("custom_partitioning_sharding_rule", "str_to_sdy_sharding_rule")
            rule = parse(rule, **sizes)
    return lambda *arrays: follow_rule(rule, arrays, ctx.avals_out)


def _along(axes: Sequence[str], spec: Any) -> Any:
    dims = (dim if isinstance(dim, tuple) else (dim,) for dim in spec)
    return jax.P(*(tuple(axis for axis in dim if axis in axes) or None for dim in dims))


def _on_each_device(ctx: Any, shardings: list[Any], parameters: Any) -> Callable[..., Any]:
    """Asks the user's `partition` for the function of one device's tiles, and maps it."""

    def describe(aval: Any, sharding: Any) -> Any:
        spec = *sharding.spec, *[None] * (aval.ndim - len(sharding.spec))
        full = NamedSharding(sharding.mesh, jax.P(*spec))
        return jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=full)

    in_tree, out_tree, count = parameters["in_tree"], parameters["out_tree"], len(ctx.avals_in)
    given = *parameters["static_args"], _mesh_of(ctx.module_context.axis_context)
    arguments = in_tree.unflatten(list(map(describe, ctx.avals_in, shardings[:count])))
    results = out_tree.unflatten(list(map(describe, ctx.avals_out, shardings[count:])))
    if infer := parameters["infer_sharding_from_operands"]:
        inferred = out_tree.flatten_up_to(infer(*given, arguments, results))
        results = out_tree.unflatten(list(map(describe, ctx.avals_out, inferred)))
    mesh, function, gives, takes = parameters["partition"](*given, arguments, results)
    gives, takes = out_tree.flatten_up_to(gives), in_tree.flatten_up_to(takes)

    def on_tiles(*tiles: Any) -> Any:
        made = out_tree.flatten_up_to(function(*in_tree.unflatten(tiles)))
        pairs = zip(gives, ctx.avals_out, strict=True)
        wanted = [(sharding.shard_shape(aval.shape), aval.dtype) for sharding, aval in pairs]
        if (found := [(np.shape(x), jax.typeof(x).dtype) for x in made]) != wanted:
            raise ValueError(f"Mismatch in result shapes. {found} vs {wanted}")
        return made

    in_specs, out_specs = (tuple(each.spec for each in takes), [each.spec for each in gives])
    mapped: Callable[..., Any] = jax.shard_map(
        on_tiles, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
    )
    if not mesh.explicit_axes:
        return mapped
    # Along an explicit axis, a shard_map takes only arrays that are cut as it says already.
    stated = tuple(each.update(spec=_along(mesh.explicit_axes, each.spec)) for each in takes)
    return lambda *arrays: mapped(*jax.sharding.reshard(arrays, stated))


def _custom_partitioning(ctx: Any, *operands: Any, **parameters: Any) -> Any:
    function = private("core", "jaxpr_as_fun")(parameters["call"])
    mesh = _mesh_of(ctx.module_context.axis_context)
    # A shard_map needs a mesh whose axes are all free. The whole function gives the same results.
    if _is_in_shard_map(ctx) or mesh.empty or not parameters["decode_shardings"]:
        return mlir.lower_fun(function)(ctx, *operands)
    if shardings := _answers(ctx, len(operands) + len(ctx.avals_out)):
        return mlir.lower_fun(_on_each_device(ctx, shardings, parameters))(ctx, *operands)
    # A rule describes a random key's bits, which have one more dimension than the key.
    has_keys = any(
        jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)
        for aval in (*ctx.avals_in, *ctx.avals_out)
    )
    if parameters["sharding_rule"] and not mesh.explicit_axes and not has_keys:
        function = _stand_in(ctx, operands, parameters["sharding_rule"], parameters["static_args"])
    results = mlir.lower_fun(function)(ctx, *operands)
    _mark(ctx, [*operands, *results])
    return results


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
    lower_module = private("interpreters.mlir", "lower_jaxpr_to_module")
    private("interpreters", "mlir").lower_jaxpr_to_module = _twice_if_marked(lower_module)
    for primitive, ours in rules.items():
        rule = _on_hlod_else(ours, private("interpreters.mlir", "_lowerings")[primitive].rule)
        # JAX would otherwise lower two uses once, though their arrays may be cut differently.
        private("interpreters.mlir", "_uncacheable_primitives").add(primitive)
        for platform in ("cpu", PLATFORM):
            mlir.register_lowering(primitive, rule, platform=platform)
