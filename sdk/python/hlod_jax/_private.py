"""Every use of JAX's private API. `_need` looks each name up, so that a release of JAX which lacks
one gets a clear message and, where the name serves one feature, loses only that."""

import ctypes
import importlib
import inspect
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jaxlib.version
import numpy as np
from jax.interpreters import mlir

from hlod import ArrayType
from hlod._paths import plugin_path
from hlod_jax import _constants, _formulas, _hooks, _stand_in
from hlod_jax._envelope import envelope
from hlod_jax._interrupts import interruptibly

_PLATFORM = "hlod"
_TESTED = "0.10.2 and 0.12.2"


class UnsupportedJaxError(RuntimeError):
    pass


@cache
def _plugin() -> ctypes.CDLL:
    return ctypes.CDLL(plugin_path())


def _need(module: str, path: str) -> Any:
    try:
        found = importlib.import_module(f"jax._src.{module}")
        for name in path.split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError):
        raise UnsupportedJaxError(
            f"hlod needs jax._src.{module}.{path}, which JAX {jax.__version__} lacks. "
            f"It has been tested with JAX {_TESTED}"
        ) from None
    return found


def _wrap(module: str, name: str, wrapper: Callable[..., Any]) -> None:
    """JAX's calls go to `wrapper`, with JAX's own function as a first argument."""
    wrapped = partial(wrapper, _need(module, name))
    setattr(importlib.import_module(f"jax._src.{module}"), name, wrapped)


def _custom_call(target: str, config: str, operands: Any, types: Any, **attributes: Any) -> Any:
    return _need("lib.mlir.dialects", "hlo.CustomCallOp")(
        types,
        operands,
        call_target_name=mlir.ir.StringAttr.get(target),
        backend_config=mlir.ir.StringAttr.get(config),
        **attributes,
    ).results


def _tensor_type(of: Any) -> Any:
    return mlir.ir.RankedTensorType.get(of.shape, mlir.dtype_to_ir_type(of.dtype))


def _add_donation() -> None:
    _need("interpreters.mlir", "_platforms_with_donation").append(_PLATFORM)


def _subset(result: Any, axis: int, subset_by_index: tuple[int, int] | None) -> Any:
    if subset_by_index is None:
        return result
    starts, limits = [0] * result.type.rank, list(result.type.shape)
    starts[axis], limits[axis] = subset_by_index
    return _need("lib.mlir.dialects", "hlo.slice")(result, starts, limits, [1] * len(starts))


def _lower_eigh(ctx: Any, x: Any, *, lower: bool, subset_by_index: Any, **_: Any) -> Any:
    values = ArrayType(ctx.avals_in[0].shape[:-1], ctx.avals_out[1].dtype)
    results = _custom_call("Eigh", f"{int(lower)},1", [x], [x.type, _tensor_type(values)])
    return [_subset(result, -1, subset_by_index) for result in results]


def _lower_svd(ctx: Any, x: Any, *, full_matrices: bool, subset_by_index: Any, **_: Any) -> Any:
    *batch, m, n = ctx.avals_in[0].shape
    k = min(m, n)
    shapes = [(k,), (m, m), (n, n)] if full_matrices else [(k,), (m, k), (k, n)]
    types = [  # Only the values may be wanted.
        _tensor_type(ArrayType((*batch, *shape), aval.dtype))
        for shape, aval in zip(shapes, ctx.avals_out, strict=False)
    ]
    return [
        _subset(result, axis, None if full_matrices else subset_by_index)
        for result, axis in zip(
            _custom_call("hlod.Svd", "", [x], types), (-1, -1, -2), strict=False
        )
    ]


def _add_formula(module: str, primitive: str, formula: Callable[..., Any]) -> None:
    rule = mlir.lower_fun(formula, multiple_results=False)
    mlir.register_lowering(_need(module, primitive), rule, platform=_PLATFORM)


def _add_linear_algebra() -> None:
    """JAX's own lowerings of these, for a platform that it does not know, are missing or lose
    accuracy on hard matrices."""

    def tridiagonal_solve(*operands: Any, perturb_singular: bool = False) -> Any:
        if perturb_singular:
            raise NotImplementedError("hlod has no tridiagonal_solve with perturb_singular=True")
        return _formulas.tridiagonal_solve(*operands)

    mlir.register_lowering(_need("lax.linalg", "eigh_p"), _lower_eigh, platform=_PLATFORM)
    mlir.register_lowering(_need("lax.linalg", "svd_p"), _lower_svd, platform=_PLATFORM)
    _add_formula("lax.linalg", "tridiagonal_solve_p", tridiagonal_solve)


def _add_newer_ops() -> None:
    """JAX 0.12 gives these primitives HLO ops of their own, which hlod lacks."""
    if not hasattr(jax.lax, "fmuladd_p"):
        return
    _add_formula("lax.lax", "fmuladd_p", lambda a, b, c: a * b + c)
    _add_formula("lax.lax", "exp2_p", lambda x, **_: _formulas.exp2(x))
    _add_formula("lax.lax", "log2_p", lambda x, **_: _formulas.log2(x))


def _array_type(aval: Any) -> ArrayType:
    aval = _need("core", "physical_aval")(aval)
    return ArrayType(aval.shape, np.dtype(bool) if aval.dtype == jax.dtypes.float0 else aval.dtype)


def _from_first_device(value: Any, devices: int) -> Any:
    hlo = importlib.import_module("jaxlib.mlir.dialects.stablehlo")
    everyone = mlir.ir.DenseIntElementsAttr.get(np.arange(devices, dtype=np.int64)[None])
    channel = hlo.ChannelHandle.get(1, _need("interpreters.mlir", "DEVICE_TO_DEVICE_TYPE"))
    takes_several = "operands_" in inspect.signature(hlo.collective_broadcast).parameters
    operands = [value] if takes_several else value
    return hlo.collective_broadcast(operands, everyone, channel_handle=channel)


def _emit_callback(
    ctx: Any,
    function: Callable[..., Sequence[Any]],
    token: Any,
    operands: Sequence[Any],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    *,
    has_side_effect: bool,
    **_: Any,
) -> tuple[list[Any], Any, _hooks.Callback]:
    canonical = _need("dtypes", "canonicalize_value")
    # Outside a per-device body, a callback runs once, on whole arrays.
    context = ctx.module_context.axis_context
    is_global = isinstance(context, _need("sharding_impls", "ShardingContext"))
    result_types = [_array_type(aval) for aval in result_avals]
    callback = _hooks.Callback(
        lambda *arrays: [np.asarray(canonical(np.asarray(x))) for x in function(*arrays)],
        [_array_type(aval) for aval in operand_avals],
        result_types,
        first_replica_only=is_global,
    )
    ctx.module_context.add_host_callback(callback)  # The executable keeps it alive.

    tokens = [] if token is None else [token]
    results = list(
        _custom_call(
            "hlod.HostEffect" if has_side_effect else "hlod.HostCall",
            str(callback.number),
            [*operands, *tokens],
            [*map(_tensor_type, result_types), *(each.type for each in tokens)],
            has_side_effect=mlir.ir.BoolAttr.get(has_side_effect),
        )
    )
    token = results.pop() if tokens else None
    if is_global and context.num_devices > 1:
        results = [_from_first_device(result, context.num_devices) for result in results]
    return results, token, callback


def _add_callbacks() -> None:
    def emit(theirs: Any, ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (_PLATFORM,)
        return (_emit_callback if is_ours else theirs)(ctx, *args, **kwargs)

    _wrap("callback", "emit_python_callback", emit)
    for module, primitive, rule in [
        ("debugging", "debug_callback_p", "debug_callback_lowering"),
        ("debugging", "debug_print_p", "debug_print_lowering_rule"),
        ("checkify", "check_p", "check_lowering_rule"),
    ]:
        mlir.register_lowering(_need(module, primitive), _need(module, rule), platform=_PLATFORM)


def _load_by_stand_in(backend: Any, program: _constants.Program, devices: Any, options: Any) -> Any:
    """Nothing if jaxlib has to see the program itself."""
    module = program.module
    name = mlir.ir.StringAttr(module.operation.attributes["sym_name"]).value
    main = mlir.ir.SymbolTable(module.operation)["main"]
    head = envelope(name, str(main.attributes["function_type"]))
    if not head:
        return None
    stand_in = _stand_in.stand_in_for(module, program.bytecode)
    if b"mhlo.layout_mode" in stand_in.bytecode or b"mhlo.memory_kind" in stand_in.bytecode:
        return None
    try:
        return backend.deserialize_executable(head + stand_in.code, devices, options)
    except jax.errors.JaxRuntimeError as error:
        if "hlod: " in str(error):
            raise
        warnings.warn(f"hlod compiles more slowly with this jaxlib: {error}", stacklevel=1)
        return None


def _add_stand_ins() -> None:
    def compile_and_load(theirs: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 5 or args[0].platform != _PLATFORM:
            return theirs(*args, **kwargs)
        backend, module, devices, options, callbacks = args
        program = _constants.without_large_constants(module)

        def work() -> Any:
            if len(devices) == 1 and not callbacks:
                loaded = _load_by_stand_in(backend, program, devices, options)
                if loaded is not None:
                    return loaded
            return theirs(backend, program.module, devices, options, callbacks, **kwargs)

        return interruptibly(_plugin(), options, work)

    def layouts(theirs: Any, executable: Any, inputs: Any, outputs: Any, *rest: Any) -> Any:
        # All of hlod's are the default, and jaxlib takes longer to find that out than a hit takes.
        if executable.client.platform == _PLATFORM and not any((*inputs, *outputs)):
            return inputs, outputs
        return theirs(executable, inputs, outputs, *rest)

    _wrap("compiler", "backend_compile_and_load", compile_and_load)
    _wrap("interpreters.pxla", "_get_layouts_from_executable", layouts)


def _bypass_persistent_cache() -> None:
    """JAX decides for all backends by the first that compiles, and its key knows no HLOD_LEVEL."""

    def is_used(theirs: Any, backend: Any) -> Any:
        return backend.platform != _PLATFORM and theirs(backend)

    _wrap("compilation_cache", "is_cache_used", is_used)


def _register_plugin() -> None:
    convert = partial(
        _need("lib", "_jax.mlir.mlir_module_to_xla_computation"),
        use_tuple_args=False,
        return_tuple=False,
    )

    def to_hlo(code: bytes) -> Any:
        return convert(_stand_in.original_bytecode(code)).as_serialized_hlo_module_proto()

    # Builds from source share a version, and differ in their commit.
    version = f"jaxlib {jaxlib.__version__} {getattr(jaxlib.version, '_git_hash', '')}"
    _hooks.install(_plugin(), version, _stand_in.original_text, to_hlo, _constants.elements_for)
    _need("xla_bridge", "_nonexperimental_plugins").add(_PLATFORM)
    _need("xla_bridge", "register_plugin")(_PLATFORM, library_path=plugin_path())


def register_backend() -> None:
    try:
        _register_plugin()
    except UnsupportedJaxError as error:
        # JAX would only log this, and then say that it knows no such backend.
        from jax.extend.backend import register_backend_factory

        def refuse(cause: Exception = error) -> Any:
            raise cause

        register_backend_factory(_PLATFORM, refuse)
        return
    features = {
        "donation": _add_donation,
        "some linear algebra": _add_linear_algebra,
        "some elementary functions": _add_newer_ops,
        "callbacks": _add_callbacks,
        "its quickest way to compile": _add_stand_ins,
        "keeping out of JAX's persistent cache": _bypass_persistent_cache,
    }
    for name, add in features.items():
        try:
            add()
        except UnsupportedJaxError as error:
            warnings.warn(f"{error}. It runs without {name}.", stacklevel=1)
