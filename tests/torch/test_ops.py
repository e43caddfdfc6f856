"""Ops that torch_xla lowers in ways that JAX does not, forwards and backwards."""

from functools import partial

import pytest
import torch
import torch_xla
import torch_xla.debug.metrics as metrics
from peer import assert_close, normal
from torch.nn import functional as F

# Each takes a batch of images, 2 x 4 x 6 x 6.
OPS = {
    "max pool with indices": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    "adaptive max pool": lambda x: F.adaptive_max_pool2d(x, 2),
    "average pool": lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "transposed convolution": lambda x: F.conv_transpose2d(x, x.view(4, 8, 3, 3), stride=2),
    "depthwise convolution": lambda x: F.conv2d(x, x[0, :, None, :3, :3], dilation=2, groups=4),
    "batch norm": lambda x: F.batch_norm(x, None, None, x[0, :, 0, 0], training=True),
    "group norm": lambda x: F.group_norm(x, 2),
    "nearest resize": lambda x: F.interpolate(x, scale_factor=2),
    "bilinear resize": lambda x: F.interpolate(x, (9, 4), mode="bilinear"),
    "reflection pad": lambda x: F.pad(x, (2, 1, 0, 3), "reflect"),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "embedding": lambda x: F.embedding(x[0, 0].argmax(1), x[1, 1], padding_idx=2),
    "sort and top k": lambda x: (*x.sort(1, descending=True), *x.topk(2)),
    "sort of s64": lambda x: (x * 1e12).long().flatten().sort(),
    "running totals": lambda x: (x.cumsum(2), x.cumprod(1)),
    "gather and scatter": lambda x: x.scatter_add(3, x.argsort(3) // 2, x.gather(1, x.argsort(1))),
    "index put": lambda x: x.index_put((x[0, 0].argmax(0) % 2,), x[0], accumulate=True),
    "masked scatter": lambda x: x.masked_scatter(x[0, 0] > 0, x.flip(1)),
    "masked scatter of just enough": lambda x: x.masked_scatter(x == x.max(), x[0, 0, 0, :1]),
    "masked select": lambda x: x.masked_select(x[0] > 0),
    "einsum": lambda x: torch.einsum("abij,acjk->bcik", x, x),
    "cholesky": lambda x: torch.linalg.cholesky(x @ x.mT + torch.eye(6, device=x.device)),
    "singular values": lambda x: torch.svd(x[0, 0].detach()).S,
    "f64": lambda x: x.double().logsumexp(1),
}


def values_and_gradient(op, device):
    x = normal(2, 4, 6, 6).to(device).requires_grad_()
    results = op(x)
    results = [results] if torch.is_tensor(results) else list(results)
    for result in results:
        if result.requires_grad:
            result.backward(normal(*result.shape, seed=1).to(result), retain_graph=True)
    torch_xla.sync()
    return results, x.grad


@pytest.mark.parametrize("name", OPS)
def test_an_op_agrees_with_pytorch(name, mode):
    assert_close(values_and_gradient(OPS[name], "xla"), values_and_gradient(OPS[name], "cpu"))


@pytest.mark.parametrize(
    ("mask", "source", "complaint"),
    [
        ([True, False, True], [7.0], "2 ones in its mask, but only 1 elements"),
        ([[True, False, False]] * 2, [7.0], "2 ones in its mask, but only 1 elements"),
        ([True, False, True], [], "2 ones in its mask, but only 0 elements"),
        ([2, 0, 2], [7.0, 8.0, 9.0], "boolean mask"),
        ([True, False, True], [7, 8, 9], "cannot put torch.int64 into torch.float32"),
    ],
)
def test_masked_scatter_refuses_what_pytorch_refuses(mask, source, complaint, mode):
    operands = [torch.ones(3), torch.tensor(mask), torch.tensor(source)]
    with pytest.raises(RuntimeError):
        torch.masked_scatter(*operands)
    with pytest.raises(RuntimeError, match=complaint):
        torch.masked_scatter(*(operand.to("xla") for operand in operands))


@pytest.mark.parametrize(
    "compiler",
    [partial(torch_xla.compile, full_graph=True), partial(torch.compile, backend="openxla")],
)
def test_masked_scatter_from_a_smaller_source_compiles(compiler):
    def step(x, source):
        return x.masked_scatter(x > 0, source) * 2

    compiled, source = compiler(step), torch.tensor([7.0, 8.0])
    for x in torch.tensor([[1.0, -1.0, 2.0], [-3.0, 4.0, -5.0]]):
        assert_close(compiled(x.to("xla"), source.to("xla")), step(x, source))


def test_dropout_follows_the_seed(mode):
    def draw(seed):
        torch_xla.manual_seed(seed)
        return F.dropout(torch.ones(10_000, device="xla"), 0.25).cpu()

    metrics.clear_counters()
    assert draw(1).equal(draw(1))
    assert not draw(1).equal(draw(2))
    assert (draw(1) == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert not metrics.executed_fallback_ops()


def test_autocast_computes_in_bf16(mode):
    x, w = normal(8, 16), normal(4, 16, seed=1)
    with torch.autocast("xla", dtype=torch.bfloat16):
        ours = F.linear(x.to("xla"), w.to("xla"))
    assert_close(ours, F.linear(x.bfloat16(), w.bfloat16()), 1e-2)


def test_a_step_with_thousands_of_parameters_runs():
    """From 3,200 on, torch_xla wraps them in a tuple."""
    tensors = [torch.full((2,), float(i)).to("xla") for i in range(3300)]
    for tensor in tensors:
        tensor += 2
    torch_xla.sync()
    assert torch.stack([tensor.cpu() for tensor in tensors])[:, 0].tolist() == [*range(2, 3302)]
