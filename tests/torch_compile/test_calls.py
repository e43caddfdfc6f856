"""What a warm call checks, and the memory that it does without."""

import pytest
import torch
from against_eager import check, compiled
from torch.fx.experimental.proxy_tensor import make_fx

import hlod
from hlod.torch._graph import Graph
from hlod.torch._options import Options
from memory_tools import MIB, peak_growth


def test_a_warm_graph_sees_every_change_to_an_input(compiles):
    # AOTAutograd calls a backward graph in this way, with none of Dynamo's guards before it.
    def function(x, y):
        return (x + y,)

    x, y = torch.randn(2, 4, 4, dtype=torch.complex64)
    graph = Graph(make_fx(function)(x, y), "sum", Options(fallback=False))
    for first in x, x.t(), x, x.conj(), x, x[:1].expand(4, 4), y, y, x.clone():
        torch.testing.assert_close(graph([first, y]), function(first, y))
    assert len(compiles) == 4


def test_one_graph_serves_tensors_with_and_without_autograd(compiles):
    fast = compiled(lambda x: (x.exp().t()[1:], x[0]))
    check(lambda x: (x.exp().t()[1:], x[0]), torch.randn(3, 4), under_test=fast)
    with torch.inference_mode():
        assert fast(torch.randn(3, 4))[0].is_inference()
    assert not fast(torch.randn(3, 4))[0].is_inference()


@pytest.fixture
def growths(monkeypatch):
    """The memory that each run took. A result that is not written in place needs some."""
    seen, run_at = [], hlod.Executable._run_at

    def measured(*arguments):
        seen.append(peak_growth(lambda: run_at(*arguments)))

    monkeypatch.setattr(hlod.Executable, "_run_at", measured)
    return seen


def test_a_static_cache_is_updated_in_place(growths):
    def decode(x, position, keys, values):
        keys.index_copy_(2, position, x * 2)
        values[:, :, 7:8] = x + 1
        return torch.nn.functional.scaled_dot_product_attention(x, keys, values)

    keys, values = torch.ones(1, 256, 256, 64), torch.ones(1, 256, 256, 64)  # Each has 16 MiB.
    check(decode, torch.randn(1, 256, 1, 64), torch.tensor([7]), keys, values)
    assert max(growths) < 8 * MIB


@pytest.mark.slow
@pytest.mark.parametrize("foreach", [False, True])
def test_a_step_of_adam_is_in_place(growths, foreach):
    weights = [torch.nn.Parameter(torch.ones(3 * MIB)) for _ in range(8)]  # Each has 12 MiB.
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.Adam(weights, lr=0.25, foreach=foreach)
    optimizer.step()
    compiled(optimizer.step, fullgraph=False)()
    torch.testing.assert_close(weights, [torch.full_like(weights[0], 0.5)] * 8, atol=1e-4, rtol=0)
    assert max(growths) < 8 * MIB


@pytest.mark.parametrize("freeze", [False, True])
def test_weights_may_be_misaligned_as_in_a_mapped_file(freeze):
    def misaligned(x):
        memory = bytearray(x.nbytes + 1)
        return torch.frombuffer(memory, dtype=x.dtype, offset=1).view(x.shape).copy_(x)

    model = torch.nn.Sequential(torch.nn.Linear(96, 80), torch.nn.LayerNorm(80))

    def step(x, total):
        return total.add_(model(x)) * 2

    model.requires_grad_(False)
    x, total = torch.randn(40, 96), misaligned(torch.ones(40, 80))
    expected = model(x) + 1
    for weight in model.parameters():
        weight.data = misaligned(weight)
    result = compiled(step, freeze=freeze)(misaligned(x), total)
    torch.testing.assert_close((result, total), (expected * 2, expected))
