"""The table of rules, against PyTorch's schemas and its own samples of every operator."""

import inspect
import random

import pytest
import torch
from against_eager import compiled
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from hlod.torch._ops.table import RULES


def schemas():
    for name, rule in RULES.items():
        qualified, _, overload = name.partition(".")
        for schema in torch._C._jit_get_schemas_for_operator(qualified):
            if schema.overload_name == overload:
                yield name, rule, schema


def test_each_rule_can_be_called_with_its_ops_arguments():
    wrong = []
    for name, rule, schema in schemas():
        count, names = rule._wants
        positional = [formal for formal in schema.arguments if not formal.kwarg_only]
        known = {formal.name for formal in schema.arguments} | {"dtype", "node", "scope"}
        try:
            inspect.signature(rule.function, follow_wrapped=False).bind(
                *positional[:count], **dict.fromkeys(known.intersection(names))
            )
        except TypeError as error:
            wrong.append(f"{name}: {error}")
    assert not wrong


def outcome(function, sample):
    def copy(x):
        return x.detach().clone().requires_grad_(x.requires_grad)

    torch.manual_seed(0)
    args, kwargs = pytree.tree_map_only(
        torch.Tensor, copy, ((sample.input, *sample.args), sample.kwargs)
    )
    results = [x for x in pytree.tree_leaves(function(*args, **kwargs)) if x is not None]
    sources = [x for x in pytree.tree_leaves(args) if getattr(x, "requires_grad", False)]
    ends = [x.real.sum() for x in results if getattr(x, "requires_grad", False)]
    if not (sources and ends):
        return results
    return [*results, *torch.autograd.grad(ends, sources, materialize_grads=True)]


def assert_is_eagers(op, sample, compile_):
    torch.compiler.reset()
    actual = outcome(compile_(lambda *args, **kwargs: op.op(*args, **kwargs)), sample)
    torch.testing.assert_close(actual, outcome(op.op, sample), rtol=1e-3, atol=1e-3, equal_nan=True)


# These are uninitialised, or defined only up to a sign.
INCOMPARABLE = ("empty", "resize", "svd", "eig", "qr", "pca")
CASES = [
    (op, dtype)
    for op in op_db
    for dtype in (torch.float32, torch.int64)
    if op.supports_dtype(dtype, "cpu") and not any(word in op.name for word in INCOMPARABLE)
]
QUICK = set(random.Random(0).sample(range(len(CASES)), 40))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param(
            op, dtype, id=f"{op.full_name}-{dtype}", marks=() if i in QUICK else pytest.mark.slow
        )
        for i, (op, dtype) in enumerate(CASES)
    ],
)
def test_a_sample_of_pytorchs_gives_eagers_results(op, dtype):
    differentiable = op.supports_autograd and dtype.is_floating_point
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=differentiable))
    if not samples:
        pytest.skip("PyTorch has no sample of it")
    sample = random.Random(op.full_name).choice(samples)
    try:
        assert_is_eagers(op, sample, lambda f: compiled(f, fullgraph=False, fallback=True))
    except Exception:
        try:
            assert_is_eagers(op, sample, lambda f: torch.compile(f, backend="aot_eager"))
        except Exception:
            pytest.skip("PyTorch's own tracing gets it wrong")
        raise
