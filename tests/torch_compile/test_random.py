"""Random ops give eager's numbers, and leave the generator where eager leaves it."""

import pytest
import torch
from against_eager import check, compiled
from torch.nn import functional as F

from hlod.torch import _graph


def then_draw(function):
    """What the generator gives next shows where the function has left it."""
    return lambda *inputs: (function(*inputs), torch.rand(3))


def check_draws(function, *inputs, **options):
    check(then_draw(function), *inputs, under_test=then_draw(compiled(function, **options)))


def dropouts(x):
    return (
        F.dropout(x, 0.3),
        F.dropout(x, 0.3),
        F.dropout(x, 0.0),
        F.dropout(x, 1.0),
        F.dropout(x, 0.5, training=False),
        F.dropout(x.transpose(1, 3)[:, ::2], 0.2),
        F.dropout(x[:1, :, :1].expand(x.shape), 0.2),
        F.dropout(x + 1, 0.4, inplace=True),
        F.dropout2d(x, 0.5),
        F.alpha_dropout(x, 0.2, training=True),
        F.rrelu(x),
    )


def draws(x):
    chances = x.sigmoid()
    return (
        torch.rand(5, 7),
        torch.randn(3),
        torch.randn(40, dtype=torch.float64),
        torch.randn(4, dtype=torch.complex64),
        torch.rand(0, 2),
        torch.randint(9, (4, 2)),
        torch.randint(-3, 2**40, ()),
        torch.randperm(11),
        torch.rand_like(x),
        torch.randn_like(x),
        torch.randn_like(x),
        torch.randn_like(x, memory_format=torch.contiguous_format),
        torch.randint_like(x, 7),
        torch.randint_like(x, 2, 7, dtype=torch.int32),
        torch.normal(1.0, 2.0, (20,)),
        torch.normal(x, 2.0),
        torch.normal(1.0, chances),
        torch.normal(x, chances),
        torch.bernoulli(chances),
        torch.bernoulli(chances.double()),
        torch.multinomial(chances.flatten(1), 1),
        torch.multinomial(chances[0, 0].t(), 1, replacement=True),
        torch.multinomial(chances[0, 0, 0], 1),
        x.clone().bernoulli_(0.3) * 1,
        x.clone().bernoulli_(chances[0]) * 1,
        x.clone().uniform_(-2, 3) * 1,
        x.clone().uniform_(-2, 3) * 1,
        x.clone().normal_(1, 2) * 1,
        x.clone().exponential_(2) * 1,
        x.clone().cauchy_() * 1,
        x.clone().geometric_(0.3) * 1,
        x.clone().log_normal_() * 1,
    )


def images(memory_format=torch.channels_last, dtype=torch.float32):
    return torch.randn(2, 3, 4, 5, dtype=dtype).contiguous(memory_format=memory_format)


def values_only(function):
    return lambda *inputs: [x.flatten() for x in function(*inputs)]


@pytest.mark.parametrize(
    "memory_format",
    [torch.channels_last, pytest.param(torch.contiguous_format, marks=pytest.mark.slow)],
)
def test_dropout_and_its_gradient(memory_format):
    check_draws(values_only(dropouts), images(memory_format).requires_grad_())


@pytest.mark.slow
@pytest.mark.parametrize("memory_format", [torch.channels_last, torch.contiguous_format])
def test_each_distribution(memory_format):
    check_draws(values_only(draws), images(memory_format))


@pytest.mark.slow
def test_narrow_floats():
    def function(x):
        return F.dropout(x, 0.1), torch.randn_like(x), torch.multinomial(x.abs().flatten(1), 1)

    check_draws(function, images(dtype=torch.bfloat16).requires_grad_())


@pytest.mark.slow
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_draw_that_is_not_used_still_moves_the_generator(requires_grad):
    def function(x):
        torch.rand(7)
        F.dropout(x)
        return x * torch.rand(()) * torch.randn_like(x) * torch.randn_like(x)

    x = torch.randn(4, requires_grad=requires_grad)
    check_draws(function, x)
    if requires_grad:
        result, state = compiled(function)(x), torch.get_rng_state()
        result.sum().backward()
        assert torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
def test_draws_that_depend_on_the_data_run_in_pytorch_in_their_turn():
    def function(x):
        first = F.rrelu(F.dropout(x), training=True)
        counts = torch.poisson(x.detach().abs()) + torch.rand(5)
        return first, counts, torch.multinomial(x.detach().abs()[0, 0], 3), torch.randn(2)

    check_draws(function, images(torch.contiguous_format).requires_grad_(), fallback=True)


@pytest.mark.slow
def test_a_generator_of_the_users():
    def function(x, generator):
        return F.dropout(x) + torch.rand(5, generator=generator) + torch.rand(5)

    def seeded(function):
        return then_draw(lambda x: function(x, torch.Generator().manual_seed(5)))

    fast = compiled(function, fullgraph=False, fallback=True)
    check(seeded(function), images(), under_test=seeded(fast))


@pytest.mark.slow
def test_attention_with_dropout():
    attention = torch.nn.MultiheadAttention(8, 2, dropout=0.3)

    def function(x):
        alone = F.scaled_dot_product_attention(x, x, x, dropout_p=0.4, is_causal=True)
        return alone, *attention(x, x, x), attention(x, x, x, need_weights=False)[0]

    check_draws(function, torch.randn(5, 3, 8, requires_grad=True))


@pytest.mark.slow
def test_each_size_draws_as_eager_does():
    def function(x):
        return F.dropout(x.t()) + torch.rand(x.shape[0])

    fast = then_draw(compiled(function, dynamic=True))
    for rows in 3, 6:
        check(then_draw(function), torch.randn(rows, 4, requires_grad=True), under_test=fast)


@pytest.mark.slow
def test_a_graph_is_cut_so_that_few_draws_are_held_at_once(compiles, monkeypatch):
    monkeypatch.setattr(_graph, "MOST_DRAWN", 250)
    check_draws(lambda x: F.dropout(F.dropout(F.dropout(x).sin()).cos()), images())
    assert len(compiles) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.bernoulli(x),
        lambda x: torch.multinomial(x, 1),
        lambda x: torch.multinomial(x * 0, 1),
        lambda x: torch.normal(0.0, x),
    ],
)
def test_a_distribution_that_eager_refuses_is_an_error(function):
    with pytest.raises(RuntimeError, match=r"\(at .*test_random"):
        compiled(function)(torch.tensor([0.5, -0.5]))


def test_no_random_op_is_left_to_a_decomposition():
    """A decomposition may draw other numbers than the op's own kernel does."""
    from hlod.torch._ops import rule_for

    assert not [
        op
        for op in torch._decomp.decomposition_table
        if torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
        and not (op._schema.is_mutable or op._can_decompose() or rule_for(op))
    ]
