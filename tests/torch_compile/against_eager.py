"""Compares a compiled function with eager PyTorch."""

import torch
from torch.utils import _pytree as pytree


def compiled(function, dynamic=False, fullgraph=True, **options):
    """Unless a test says otherwise, any op that is left to PyTorch is an error."""
    options = {"fallback": False} | options
    return torch.compile(
        function, backend="hlod", dynamic=dynamic, fullgraph=fullgraph, options=options
    )


def check(function, *inputs, under_test=None, **tolerances):
    """The results, their strides, the gradients and the inputs afterwards must all be eager's."""
    actual = _outcome(compiled(function) if under_test is None else under_test, inputs)
    expected = _outcome(function, inputs)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    assert _strides(actual["results"]) == _strides(expected["results"])


def _outcome(function, inputs):
    torch.manual_seed(1)
    inputs = pytree.tree_map_only(torch.Tensor, _copy, inputs)
    results = pytree.tree_leaves(function(*inputs))
    tensors = [x for x in pytree.tree_leaves(inputs) if isinstance(x, torch.Tensor)]
    sources = [x for x in tensors if x.requires_grad]
    ends = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
    gradients = ()
    if sources and ends:
        torch.manual_seed(2)
        weights = [torch.randn(x.shape, dtype=x.dtype) for x in ends]
        gradients = torch.autograd.grad(ends, sources, weights, materialize_grads=True)
    return {"results": results, "gradients": gradients, "inputs": tensors}


def _copy(x):
    """Unlike clone, this keeps gaps, offsets and expanded dimensions."""
    storage = x.untyped_storage().clone()
    copy = torch.empty(0, dtype=x.dtype).set_(storage, x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def _strides(results):
    tensors = [x for x in results if isinstance(x, torch.Tensor) and x.numel()]
    return [[step for step, n in zip(x.stride(), x.shape, strict=True) if n > 1] for x in tensors]
