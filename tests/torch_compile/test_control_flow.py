"""Higher-order ops, and programs that only PyTorch can run in part."""

import pytest
import torch
from against_eager import check, compiled
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.testing._internal.two_tensor import TwoTensor

from hlod.torch import _part


def plain_cond(choice, if_true, if_false, operands):
    """Eager torch.cond would itself go through Dynamo."""
    return (if_true if choice else if_false)(*operands)


def branching(cond):
    def function(x, weight):
        def large(x):
            return cond(x.max() > 3, torch.sin, torch.cos, (x @ weight,))

        return cond(x.sum() > 0, lambda x: large(x), lambda x: x * x.shape[0], (x,)) + 1

    return function


@pytest.mark.parametrize("is_general", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_cond_is_one_module_for_both_branches(is_general, compiles):
    def cond(choice, if_true, if_false, operands):
        return torch.cond(choice, lambda x: if_true(x), lambda x: if_false(x), operands)

    fast = compiled(branching(cond), dynamic=is_general)
    weight = torch.randn(4, 4, requires_grad=is_general)
    for shift in -9, 1, 9:
        x = (torch.rand(3, 4) + shift).requires_grad_(is_general)
        check(branching(plain_cond), x, weight, under_test=fast, atol=1e-4, rtol=1e-4)
    assert len(compiles) == 1 + is_general


def follow(links, start):
    def step(place, total):
        return links[place[None]][0].clone(), total + place

    return while_loop(lambda place, _: place != 0, step, (start, torch.zeros_like(start)))


def test_while_loop_runs_in_the_module_and_stops_at_a_bad_index():
    fast = compiled(follow)
    assert fast(torch.tensor([0, 3, 0, 2]), torch.tensor(1))[1] == 6
    assert fast(torch.tensor([0, 3, 0, 2]), torch.tensor(0))[1] == 0
    with pytest.raises(IndexError):
        fast(torch.tensor([0, 3, 0, 7]), torch.tensor(1))


@pytest.mark.slow
def test_only_the_branch_that_is_taken_can_fail():
    def function(x, index):
        return torch.cond(x.sum() > 0, lambda: x[index], lambda: x[:1] * 2)

    fast = compiled(function)
    assert fast(-torch.ones(3), torch.tensor([5])) == -2
    with pytest.raises(IndexError):
        fast(torch.ones(3), torch.tensor([5]))


@pytest.mark.slow
def test_scan_and_map():
    def cell(state, row):
        state = (state @ weight + row).tanh()
        return state, state * 2

    def function(rows):
        state, states = scan(cell, torch.zeros(4), rows)
        return state, states, map_rows(lambda row: row.sum() * weight, rows)

    def unrolled(rows):
        state, states = torch.zeros(4), []
        for row in rows:
            state, result = cell(state, row)
            states.append(result)
        return state, torch.stack(states), rows.sum(1)[:, None, None] * weight

    weight = torch.randn(4, 4)
    check(unrolled, torch.randn(5, 4), under_test=compiled(function))


@pytest.mark.slow
def test_a_nested_region_is_inlined(compiles):
    @torch.compiler.nested_compile_region
    def layer(x, weight):
        return torch.nn.functional.dropout(x @ weight).tanh()

    inputs = torch.randn(3, 4, requires_grad=True), torch.randn(4, 4, requires_grad=True)
    check(lambda x, weight: layer(layer(x, weight), weight), *inputs)
    assert len(compiles) == 2


@pytest.mark.slow
def test_a_branch_that_draws_runs_in_pytorch():
    def function(cond):
        return lambda x: cond(x.sum() > 0, lambda x: x + torch.rand(3), lambda x: -x, (x,)) * 2

    fast = compiled(function(torch.cond), fallback=True)
    for x in torch.ones(3), -torch.ones(3):
        check(function(plain_cond), x, under_test=fast)


@torch.library.custom_op("hlod_tests::accumulate", mutates_args=("total",))
def accumulate(total: torch.Tensor, x: torch.Tensor) -> None:
    total.add_(x)


@torch.library.custom_op("hlod_tests::shifted", mutates_args=())
def shifted(x: torch.Tensor, amount: int) -> torch.Tensor:
    return x + amount


shifted.register_fake(lambda x, _: torch.empty_like(x))


def mutating(x):
    total = x.sin()
    accumulate(total[0], x[1] * 2)
    accumulate(x, total)
    return total * x


def quantized(x):
    return torch.quantize_per_tensor(x.sin(), 0.1, 0, torch.qint8).dequantize() * 2


def transformed(x):
    def energy(row):
        return (row.sin() * row).sum()

    gradients = torch.func.vmap(torch.func.grad(energy))(x)
    return gradients, torch.func.jacrev(torch.tanh)(x[0]), torch.func.jvp(energy, (x,), (x,))


UNUSUAL = {
    "a custom op that mutates": mutating,
    "sparse": lambda x: (x.sin().relu().to_sparse() * 2).to_dense().cos(),
    "quantized": quantized,
    "meta": lambda x: x.sin() * (x.to("meta") @ x.to("meta").t()).shape[0],
    "torch.func": transformed,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNUSUAL)
def test_nothing_stops_a_program(name):
    fast = compiled(UNUSUAL[name], fullgraph=False, fallback=True)
    check(UNUSUAL[name], torch.randn(3, 4), under_test=fast)


@pytest.mark.slow
def test_a_meta_tensor_beside_a_real_one():
    fast = compiled(lambda x, y: (x.sin() + 1, y.t().cos() + 1), fallback=True)
    real, meta = fast(torch.zeros(2), torch.zeros(2, 3, device="meta"))
    assert (real.tolist(), meta.shape, meta.is_meta) == ([1, 1], (3, 2), True)


@pytest.mark.slow
def test_a_tensor_subclass_is_compiled_through_its_inner_tensors():
    pair = TwoTensor(torch.randn(3, 4), torch.randn(3, 4))
    actual = compiled(lambda x: (x @ x.t()).sin())(pair)
    expected = (pair @ pair.t()).sin()
    torch.testing.assert_close((actual.a, actual.b), (expected.a, expected.b))


@pytest.mark.slow
def test_effects_happen_in_order(capfd):
    def function(x):
        torch.ops.aten._print("first")
        x = x.sin()
        torch.ops.aten._print("second")
        return x + 1

    assert compiled(function, fallback=True)(torch.zeros(1)) == 1
    assert capfd.readouterr().out.split() == ["first", "second"]


@pytest.mark.slow
def test_the_users_default_type_and_device():
    def function(x):
        return x / 3 + torch.rand(4, device="cpu"), torch.nn.functional.softplus(x * 0.1)

    x = torch.arange(4)
    torch.set_default_dtype(torch.float64)
    try:
        check(function, x)
        fast = compiled(lambda x: function(x))
        with torch.device("meta"):
            results = fast(x)
    finally:
        torch.set_default_dtype(torch.float32)
    assert [(each.dtype, each.is_cpu) for each in results] == [(torch.float64, True)] * 2


@pytest.mark.slow
def test_splitting_at_many_fallbacks_visits_each_node_few_times(monkeypatch):
    def function(x):
        for amount in range(400):
            x = shifted(x, amount).sin()
        return x

    visited, make = [], _part.Part.__init__

    def record(self, nodes, *args):
        visited.append(len(nodes))
        make(self, nodes, *args)

    monkeypatch.setattr(_part.Part, "__init__", record)
    check(function, torch.randn(2).double(), under_test=compiled(function, fallback=True))
    assert sum(visited) < 60 * 800
