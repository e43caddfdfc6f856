"""Counted loops, and the ops that read and write the slice that belongs to one step."""

from collections.abc import Callable, Sequence

import torch

from hlod.torch._hlo.module import current, emit, tuple_of
from hlod.torch._hlo.structure import instructions
from hlod.torch._hlo.value import Operand, Value, full, make


def loop(
    count: Operand,
    step: Callable[..., Sequence[Value]],
    carried: Sequence[Value],
    fixed: Sequence[Value] = (),
) -> list[Value]:
    """Repeats `carried = step(index, *carried, *fixed)`, and gives the last of them.

    The index is an s32 that counts from 0. `step` can use no array but those that it is passed.
    """
    if isinstance(count, int) and count == 0:
        return list(carried)
    is_known = not isinstance(count, Value)
    start = [full(0, torch.int32), *carried, *fixed]
    start += [] if is_known else [full(count, torch.int32)]
    types = [(x.dtype, x.shape) for x in start]
    state_type, module = f"({', '.join(x.type for x in start)})", current()

    with module.nested() as condition:
        state = instructions("parameter", types, "0")
        goes_on = state[0] < (count if is_known else state[-1])
    with module.nested() as body:
        index, *arrays = instructions("parameter", types, "0")
        new = step(index, *arrays[: len(carried) + len(fixed)])
        state = [index + 1, *new, *arrays[len(carried) :]]
    return instructions(
        "while",
        types,
        emit(state_type, "tuple", start, {}),
        condition=module.add_callee(condition.body(f"pred[] copy({goes_on})")),
        body=module.add_callee(body.body(tuple_of(state))),
    )[1 : 1 + len(carried)]


def dynamic_select(x: Value, dim: int, index: Value) -> Value:
    """As Value.select, at an index that is known only when the module runs."""
    dim = x.axis(dim)
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    sizes, operands = [*before, 1, *after], [x, *_corner(x, dim, index)]
    sliced = make(x.dtype, sizes, "dynamic-slice", operands, dynamic_slice_sizes=sizes)
    return sliced.reshape(before + after)


def dynamic_update(x: Value, dim: int, index: Value, update: Value) -> Value:
    """Replaces what dynamic_select would give."""
    operands = [x, update.unsqueeze(dim), *_corner(x, x.axis(dim), index)]
    return make(x.dtype, x.shape, "dynamic-update-slice", operands)


def _corner(x: Value, dim: int, index: Value) -> list[Value]:
    return [index if d == dim else full(0, index.dtype) for d in range(x.rank)]
