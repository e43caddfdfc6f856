"""Lowers pure_callback, io_callback, debug.print, debug.callback and checks for the CUDA target.

Each becomes a custom call that holds the number of a Python function. When a run reaches it, the
plugin passes that number to `_call_back`. sdk/pjrt/jax/gpu_callbacks.cc is the other side.
"""

import ctypes
import inspect
import itertools
import math
import traceback
import weakref
from collections.abc import Callable, Container, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

from hlod import ArrayType
from hlod_jax._lowering import add_rule, custom_call, tensor_type
from hlod_jax._private import private


def _view(address: int | None, of: ArrayType) -> np.ndarray[Any, Any]:
    size = of.dtype.itemsize * math.prod(of.shape)
    if size == 0:
        return np.empty(of.shape, of.dtype)
    memory = (ctypes.c_char * size).from_address(address or 0)
    return np.ndarray(of.shape, of.dtype, memoryview(memory))


@dataclass(eq=False)
class _Callback:
    function: Callable[..., Sequence[Any]]
    operands: list[ArrayType]
    results: list[ArrayType]
    replicas: Container[int]
    """Every replica reaches the custom call, but only these call the function."""

    def __call__(self, buffers: Any) -> None:
        # The function may keep its arguments, whose memory the run will reuse.
        values = self.function(
            *(_view(buffers[i], operand).copy() for i, operand in enumerate(self.operands))
        )
        if len(values) != len(self.results):
            raise ValueError(f"it returned {len(values)} arrays, not {len(self.results)}")
        for i, (given, result) in enumerate(zip(values, self.results, strict=True)):
            value = np.asarray(given)
            if ArrayType(value.shape, jax.dtypes.canonicalize_dtype(value.dtype)) != result:
                raise ValueError(
                    f"its result {i} is {value.dtype}{list(value.shape)}, "
                    f"but was declared as {result.dtype}{list(result.shape)}"
                )
            _view(buffers[len(self.operands) + i], result)[...] = value


_numbers = itertools.count()
_by_number: "weakref.WeakValueDictionary[int, _Callback]" = weakref.WeakValueDictionary()
_ReportFailure = CFUNCTYPE(None, c_char_p)


@CFUNCTYPE(None, c_int64, c_int, POINTER(c_void_p), _ReportFailure)  # type: ignore[untyped-decorator]
def _call_back(number: int, replica: int, buffers: Any, report_failure: Any) -> None:
    try:
        if replica in (callback := _by_number[number]).replicas:
            callback(buffers)
    except BaseException:  # No exception may unwind into C.
        report_failure(traceback.format_exc().encode(errors="replace"))


def _array_type(value: Any, aval: Any) -> ArrayType:
    """Gives the type of the array that holds a JAX value in the compiled program."""
    is_key = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)
    dtype = np.uint32 if is_key else bool if aval.dtype == jax.dtypes.float0 else aval.dtype
    return ArrayType(tuple(value.type.shape), np.dtype(dtype))


def _calling_replicas(context: Any, has_results: bool) -> Container[int]:
    """A callback runs once for each instance of a shard_map's body, and otherwise just once."""
    if isinstance(context, mlir.ShardingContext):
        return {0}
    mesh, manual = context.mesh, context.manual_axes
    if has_results and manual != set(mesh.axis_names):
        raise NotImplementedError("a callback with results needs all of its mesh to be manual")
    first = tuple(slice(None) if name in manual else 0 for name in mesh.axis_names)
    return set(np.arange(mesh.size).reshape(mesh.axis_sizes)[first].flat)


def _broadcast_from_first_device(value: Any, devices: int) -> Any:
    everyone = mlir.ir.DenseIntElementsAttr.get(np.arange(devices, dtype=np.int64)[None])
    channel = stablehlo.ChannelHandle.get(1, mlir.DEVICE_TO_DEVICE_TYPE)
    takes_several = "operands_" in inspect.signature(stablehlo.collective_broadcast).parameters
    operands = [value] if takes_several else value
    return stablehlo.collective_broadcast(operands, everyone, channel_handle=channel)


def _emit(ctx: Any, function: Any, operands: Sequence[Any], has_side_effect: bool) -> list[Any]:
    context = ctx.module_context.axis_context
    number = next(_numbers)
    tokens = dict(ctx.tokens_in.items())  # A callback with ordered=True has one.
    results = custom_call(
        "hlod.HostEffect" if has_side_effect else "hlod.HostCall",
        str(number),
        [*operands, *tokens.values()],
        [tensor_type(aval.shape, aval.dtype) for aval in ctx.avals_out]
        + [token.type for token in tokens.values()],
        has_side_effect,
    )
    if tokens:
        ctx.set_tokens_out(mlir.TokenSet(dict.fromkeys(tokens, results.pop())))

    _by_number[number] = callback = _Callback(
        function,
        list(map(_array_type, operands, ctx.avals_in)),
        list(map(_array_type, results, ctx.avals_out)),
        _calling_replicas(context, bool(results)),
    )
    ctx.module_context.add_host_callback(callback)  # The executable keeps it alive.
    if isinstance(context, mlir.ShardingContext) and context.num_devices > 1:
        return [_broadcast_from_first_device(result, context.num_devices) for result in results]
    return results


def _lower_callback(
    has_side_effect: bool, ctx: Any, *operands: Any, callback: Any, **_: Any
) -> Any:
    def call_on_cpu(*arrays: Any) -> Any:
        cpu = jax.local_devices(backend="cpu")[0]
        with jax.default_device(cpu):
            return callback(*jax.device_put(arrays, cpu))

    return _emit(ctx, call_on_cpu, operands, has_side_effect)


def _lower_effect(primitive: Any, ctx: Any, *operands: Any, **parameters: Any) -> Any:
    """Lowers a primitive that has no results as a call to what it does outside a jit."""
    return _emit(ctx, partial(primitive.impl, **parameters), operands, has_side_effect=True)


def _lower_check(primitive: Any, ctx: Any, *operands: Any, **parameters: Any) -> Any:
    """This sees only the checks that `checkify` has not turned into values."""
    if parameters["debug"]:
        return []
    if not jax.config.jax_experimental_unsafe_xla_runtime_errors:
        raise ValueError("a checkify.check under jit must be functionalized by checkify.checkify")
    return _lower_effect(primitive, ctx, *operands, **parameters)


def register(plugin: ctypes.CDLL) -> None:
    plugin.hlod_pjrt_set_callback_hook(_call_back)
    add_rule(private("callback", "pure_callback_p"), partial(_lower_callback, False))
    add_rule(private("callback", "io_callback_p"), partial(_lower_callback, True))
    for primitive, rule in [
        (private("debugging", "debug_callback_p"), _lower_effect),
        (private("debugging", "debug_print_p"), _lower_effect),
        (private("checkify", "check_p"), _lower_check),
    ]:
        add_rule(primitive, partial(rule, primitive))
