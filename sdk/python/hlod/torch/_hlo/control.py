"""Branches and loops that the data steers. The checks within them are reported to the caller."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from hlod.torch._hlo.module import Check, Computation, Unsupported, current, emit, tuple_of
from hlod.torch._hlo.structure import ArrayType, add_check, failed_check, instructions
from hlod.torch._hlo.value import Value, full

Body = Callable[..., Sequence[Value]]
"""It can use no array but those that it is passed."""


def conditional(
    choice: Value, if_true: Body, if_false: Body, operands: Sequence[Value]
) -> list[Value]:
    callees, types, checks = [], [], []
    for branch in if_true, if_false:
        with _region(operands) as (region, parameters):
            results = [*branch(*parameters), failed_check()]
        callees.append(current().add_callee(region.body(tuple_of(results))))
        types.append(_types(results))
        checks.append(region.checks)
    if types[0] != types[1]:
        raise Unsupported("its branches give arrays of different shapes")
    whole = _tuple(operands)
    *results, failed = instructions(
        "conditional",
        types[0],
        choice,
        whole,
        whole,
        true_computation=callees[0],
        false_computation=callees[1],
    )
    for skipped, own in zip([~choice, choice], checks, strict=True):
        for number, check in enumerate(own or [], 1):
            add_check(check._replace(holds=skipped | failed.ne(number)))
    return results


def while_loop(
    goes_on: Callable[..., Value], step: Body, carried: Sequence[Value], fixed: Sequence[Value]
) -> list[Value]:
    """Repeats `carried = step(*carried, *fixed)` while `goes_on` and every check hold."""
    module, start = current(), [*carried, *fixed, full(0, torch.int32)]
    with _region(start) as (body, (*arrays, _)):
        state = [*step(*arrays), *arrays[len(carried) :], failed_check()]
    if _types(state) != _types(start):
        raise Unsupported("its body changes the shape of what it carries")
    checks: list[Check] = body.checks or []
    with module.nested() as condition:
        *arrays, failed = instructions("parameter", _types(start), "0")
        holds = goes_on(*arrays) & failed.eq(0) if checks else goes_on(*arrays)
    *results, failed = instructions(
        "while",
        _types(start),
        _tuple(start),
        condition=module.add_callee(condition.body(f"pred[] copy({holds})")),
        body=module.add_callee(body.body(tuple_of(state))),
    )
    for number, check in enumerate(checks, 1):
        add_check(check._replace(holds=failed.ne(number)))
    return results[: len(carried)]


def result_types(body: Body, types: Sequence[ArrayType]) -> list[ArrayType]:
    """Tries `body` on arrays of these types, and adds no instruction."""
    with current().nested() as trial:
        trial.checks = []
        return _types(body(*instructions("parameter", types, "0")))


@contextmanager
def _region(operands: Sequence[Value]) -> Iterator[tuple[Computation, list[Value]]]:
    with current().nested() as region:
        region.checks = []
        yield region, instructions("parameter", _types(operands), "0")


def _types(values: Sequence[Value]) -> list[ArrayType]:
    return [(x.dtype, x.shape) for x in values]


def _tuple(values: Sequence[Value]) -> str:
    return emit(f"({', '.join(x.type for x in values)})", "tuple", values, {})
