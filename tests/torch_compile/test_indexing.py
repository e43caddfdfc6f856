"""Views, indexing, padding, embeddings and losses. Each group of cases is one compiled function."""

import pytest
import torch
import torch.nn.functional as F
from against_eager import check

aten = torch.ops.aten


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


@pytest.mark.parametrize("cases", [views, gathers, scatters, padding, losses])
def test_results_and_gradients_are_eagers(cases):
    check(cases, torch.randn(3, 4, 5, requires_grad=True), torch.tensor([2, 0, 1, 2]))
