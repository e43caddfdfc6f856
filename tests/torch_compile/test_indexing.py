"""Views, indexing, padding, embeddings and losses. Each group of cases is one compiled function."""

import math

import pytest
import torch
import torch.nn.functional as F
from against_eager import check, compiled


def views(x, i):
    return [
        x[:, 1::2, -9:3],
        x[1, :, 4:2],
        x.split(3, -1),
        x.unbind(1),
        torch.stack([x, x], -1),
        x.repeat(2, 1, 2, 1),
        x.roll((1, -7), (0, 2)),
        x.roll(5),
        x.diagonal(1, 2, 0),
        x.diagonal(-9),
        x.unfold(2, 3, 2),
        x.unfold(1, 2, 2),
        x.slice_scatter(x[:, :, :2] * 2, 2, 1, None, 2),
        x.select_scatter(x[0] * 2, 0, -1),
        x.diagonal_scatter(x[:, 0, :4] * 2, 1, 1, 2).tril(1),
    ]


def gathers(x, i):
    return [
        x[i],
        x[:, i - 3, i],
        x[i, :, i[:, None]],
        x.index_select(2, i),
        x.gather(1, i.view(1, 2, 2)),
        x.gather(1, i.view(1, 4, 1).expand(3, 4, 5)),
        x.take(i - 2),
        F.embedding(i.view(2, 2), x[0], padding_idx=1, scale_grad_by_freq=True),
    ]


def scatters(x, i):
    y, wide = x.cos(), i.view(1, 4, 1).expand(3, 4, 5)
    return [
        x.index_put((i - 3, i), y[0], accumulate=True),
        x.index_copy(1, i[:2], y[:, :2]),
        x.index_add(1, i, y, alpha=2),
        x.index_fill(2, i - 3, 7),
        x.scatter(2, i.view(2, 1, 2), 3.0),
        x.scatter_add(1, wide, y),
        x.masked_fill(y[0] > 0.5, -1),
        x.masked_scatter(y[0] > 0.5, y),
    ]


def padding(x, i):
    return [
        F.pad(x, (1, -2, 0, 3), value=2),
        F.pad(x, (3, -1, 2, 1), mode="reflect"),
        F.pad(x, (-1, 7, 2, 0), mode="replicate"),
        F.pad(x, (2, 1), mode="circular"),
    ]


def losses(x, i):
    weight = x[0, 0].detach().exp()
    return [
        F.nll_loss(x[0], i, weight, ignore_index=1),
        F.nll_loss(x[0], i, reduction="none"),
        F.nll_loss(x[0, 0], i[0], weight, reduction="sum"),
        F.nll_loss(x[None], i.view(1, 4, 1).expand(1, 4, 5), ignore_index=2),
    ]


def reductions(x, i):
    y, wide = x.cos(), i.view(1, 4, 1).expand(3, 4, 5)
    return [
        x.scatter_reduce(1, wide, y, "mean", include_self=False),
        x.scatter_reduce(2, wide.contiguous(), y, "amax"),
        x.index_reduce(2, i, y[..., :4], "prod", include_self=False),
        (x * 9).long().scatter_reduce(1, wide, (y * 9).long(), "mean"),
        x.put(i - 2, y[0, :, 0], accumulate=True),
    ]


def masks(x, i):
    x, mask = x.detach(), i > 1
    return [
        torch.ops.aten.index_put(x, [None, mask], x[:, :2] * 2),
        torch.ops.aten.index_put(x, [None, x[0] > 0], x[:, :1, 0], True),
        torch.nonzero_static(x[0] > 0, size=7),
        torch.nonzero_static(mask, size=3, fill_value=9),
        x.repeat_interleave(i, 1, output_size=5),
    ]


def bags(x, i):
    table, offsets = x[0], i.new_tensor([0, 1, 1, 4])
    with_nan = table.detach().index_fill(0, i[1:2], math.nan)
    return [
        F.embedding_bag(i, table, offsets, mode="mean", padding_idx=1),
        F.embedding_bag(i, table, offsets, mode="max", include_last_offset=True),
        F.embedding_bag(i, table, offsets, mode="sum", per_sample_weights=x[1, :, 0]),
        F.embedding_bag(i.view(2, 2).flip(0).t(), with_nan, mode="max"),
        F.embedding_bag(i.roll(-1).view(1, 4), with_nan, mode="max"),
        F.embedding(i, table.detach() * 2, max_norm=4.0),
    ]


def long_bags(x, i):
    table, offsets = x[0], i.new_tensor([0, 3, 3, 41, 48])
    many, weights = i.repeat(12), x.flatten()[:48]
    with_nan = table.detach().index_fill(0, i[1:2], math.nan)
    return [
        F.embedding_bag(many, table, offsets, mode="mean"),
        F.embedding_bag(many, table, offsets, mode="mean", padding_idx=1, include_last_offset=True),
        F.embedding_bag(many, table, offsets[:4], mode="sum", per_sample_weights=weights),
        F.embedding_bag(many.sort().values.view(4, 12), with_nan, mode="sum"),
    ]


GROUPS = [views, gathers, scatters, padding, losses, reductions, masks, bags, long_bags]


@pytest.mark.parametrize("cases", GROUPS)
def test_results_are_eagers(cases):
    check(cases, torch.randn(3, 4, 5), torch.tensor([2, 0, 1, 2]))


@pytest.mark.slow
@pytest.mark.parametrize("cases", GROUPS)
def test_gradients_are_eagers(cases):
    check(cases, torch.randn(3, 4, 5, requires_grad=True), torch.tensor([2, 0, 1, 2]))


INDEXED = {
    "index": lambda x, i: x[:, i],
    "index_select": lambda x, i: x.index_select(0, i),
    "gather": lambda x, i: x.gather(1, i[None]),
    "take": lambda x, i: x[0].take(i),
    "index_put": lambda x, i: x.index_put((i,), x[0] + 1),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:1] + 1),
    "index_add": lambda x, i: x[0].index_add(0, i, x[1, :1]),
    "index_fill": lambda x, i: x.index_fill(0, i, 5),
    "scatter": lambda x, i: x.scatter(0, i[None], 5),
    "embedding": lambda x, i: F.embedding(i, x),
    "nll_loss": lambda x, i: F.nll_loss(x[:1], i),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", INDEXED)
def test_an_index_is_refused_just_where_eager_refuses_it(name):
    def outcome(function, index):
        try:
            return function(torch.arange(9.0).view(3, 3), torch.tensor([index])).tolist()
        except (IndexError, RuntimeError) as error:
            return type(error)

    fast = compiled(INDEXED[name])
    for index in 0, 2, 3, -1, -3, -4, 2**32, -(2**63):
        assert outcome(fast, index) == outcome(INDEXED[name], index), index


@pytest.mark.slow
def test_pytorch_can_take_the_gradient_of_a_compiled_bag():
    def function(table, i):
        offsets = i.new_tensor([0, 1, 1])
        return [
            F.embedding_bag(i, table, offsets, mode=mode, scale_grad_by_freq=True)
            for mode in ("sum", "mean")
        ]

    inputs = torch.randn(4, 5, requires_grad=True), torch.tensor([2, 0, 1, 2])
    check(function, *inputs, under_test=compiled(function, fallback=True))
