"""What a warm call checks, and the memory that it does without."""

import torch
from against_eager import check, compiled
from torch.fx.experimental.proxy_tensor import make_fx

from hlod.torch._graph import Graph
from hlod.torch._options import Options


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
