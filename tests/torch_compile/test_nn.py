"""The layers of neural networks, forwards and backwards. Each table is one compiled function."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from against_eager import check, compiled
from torch import nn

aten = torch.ops.aten
INF, NAN = math.inf, math.nan


def check_each(cases, dtype=torch.float32, tolerance=1e-4, trains=True):
    """A case is a function and its arguments, of which a tuple is the shape of a random tensor."""
    torch.manual_seed(0)

    def argument(x):
        if not isinstance(x, tuple):
            return x
        if dtype.is_floating_point or dtype.is_complex:
            return torch.randn(x, dtype=dtype, requires_grad=trains)
        return torch.randint(-100 if dtype.is_signed else 0, 128, x, dtype=dtype)

    def run(arguments):
        return [function(*each) for (function, *_), each in zip(cases, arguments, strict=True)]

    arguments = [[argument(x) for x in case[1:]] for case in cases]
    check(run, arguments, rtol=tolerance, atol=tolerance)


def batch_norm(training):
    def run(x, weight, bias):
        mean, variance = torch.full_like(weight, 0.5).detach(), torch.full_like(bias, 2).detach()
        return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance

    return run


def attention(**options):
    return partial(F.scaled_dot_product_attention, **options)


def resize(mode, **options):
    return partial(F.interpolate, mode=mode, antialias=mode != "inter-area", **options)


def sample(mode, padding, aligns):
    return partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=aligns)


def fractional(pool, samples):
    return partial(pool, return_indices=True, _random_samples=torch.tensor(samples))


def unpool(x):
    return F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)


HIDES_A_ROW = torch.tensor([[True, False, True], [False, False, False]])
NOWHERE = torch.tensor([[NAN, 0, 0], [0, INF, 0], [0, 0, -INF]]).view(1, 1, 1, 3, 3)
TIES = torch.tensor([[[1, 1, -INF, -INF, 2], [1, NAN, -INF, -INF, 2], [NAN, 0, 3, 3, INF]]])

COMMON = [
    (F.conv2d, (2, 4, 7, 6), (6, 2, 3, 2), (6,), [2, 1], [1, 0], [1, 2], 2),
    (F.conv_transpose1d, (2, 4, 5), (4, 3, 3), (6,), 2, 1, 1, 2),
    (F.softmax, (3, 5), 0),
    (F.log_softmax, (3, 5), -1),
    (F.layer_norm, (2, 3, 4), [3, 4], (3, 4), (3, 4)),
    (F.group_norm, (2, 6, 3, 2), 2, (6,), (6,)),
    (batch_norm(training=True), (4, 3, 2, 2), (3,), (3,)),
    (batch_norm(training=False), (4, 3, 2), (3,), (3,)),
    (attention(is_causal=True, enable_gqa=True), (2, 4, 5, 8), (2, 2, 6, 8), (2, 2, 6, 8)),
    (attention(), (1, 2, 2, 4), (1, 2, 3, 4), (1, 2, 3, 4), HIDES_A_ROW),
    (F.max_pool2d, (2, 3, 8, 7), 3, 2, 1, 1, True, True),
    (F.avg_pool2d, (2, 3, 8, 7), 3, 2, 1, True, False),
    (F.avg_pool2d, (3, 5, 7), 2),
]

CONVOLUTIONS = [
    (F.conv1d, (4, 9), (4, 1, 2), None, 3, 4, 2, 4),
    (F.conv2d, (1, 2, 5, 5), (3, 2, 2, 4), (3,), 1, "same"),
    (F.conv2d, (0, 2, 5, 5), (3, 2, 3, 3), (3,)),
    (F.conv3d, (2, 2, 4, 5, 6), (4, 1, 1, 2, 3), None, 2, [0, 1, 2], 1, 2),
    (F.conv_transpose2d, (2, 2, 3, 4), (2, 3, 2, 3), None, 1, 2, 2, 2, 3),
    (F.conv_transpose3d, (1, 2, 2, 3, 2), (2, 1, 1, 2, 3), (1,), 3, [0, 1, 0], [2, 0, 1]),
]

NORMALISATIONS = [
    (F.softmax, (), 0),
    (F.softmax, (2, 0), 1),
    (F.log_softmax, torch.tensor([[-INF, 0], [-INF, -INF], [INF, 0], [1e30, -1e30]]), 1),
    (aten._safe_softmax, torch.tensor([[-INF, 0], [-INF, -INF], [NAN, -INF], [INF, 0]]), 1),
    (F.layer_norm, (0, 3), [3], (3,), (3,)),
    (F.layer_norm, torch.tensor([4096.0, 4097, 4098, 4099]), [4]),
    (F.rms_norm, (2, 5), [5], (5,)),
    (F.group_norm, (3, 4), 1, None, None),
    (F.instance_norm, (2, 3, 5), None, None, (3,), (3,)),
    (F.batch_norm, torch.tensor([[4096.0], [4097]]), None, None, None, None, True),
    (torch._weight_norm, (3, 2, 4), (3, 1, 1), 0),
    (torch._weight_norm, (3, 2, 4), (1, 1, 4), 2),
]

# In f64, which has no kernel, these have enough scores for a loop, whose last block is short.
LONG_KEYS = [(1, 8, 8200, 2)] * 2
ATTENTIONS = [
    (attention(is_causal=True, enable_gqa=True), (1, 16, 259, 2), *LONG_KEYS),
    (attention(scale=0.3), (1, 8, 259, 2), *LONG_KEYS, torch.ones(259, 8200).tril(-2).bool()),
    (attention(), (1, 8, 259, 2), *LONG_KEYS, torch.arange(8200).view(1, 1, 1, -1) < 900),
    (
        attention(enable_gqa=True),
        (2, 4, 1, 4),
        (2, 2, 3, 4),
        (2, 2, 3, 4),
        torch.eye(4, 3).bool().view(1, 4, 1, 3),
    ),
]

POOLS = [
    (F.max_pool1d, (2, 9), 2, 3, 1, 2, True, True),
    (F.max_pool2d, TIES, 2, 1, 1, 1, False, True),
    (F.max_pool3d, (1, 2, 5, 4, 6), [2, 3, 2], [1, 2, 3], [0, 1, 1], 1, True, True),
    (F.avg_pool1d, (2, 3, 7), 2, 3, 1, True),
    (F.avg_pool2d, (2, 7, 6), 3, 3, 1, True, True, 5),
    (F.avg_pool3d, (1, 2, 5, 4, 6), 3, [1, 2, 3], 1, True, False),
    (F.lp_pool2d, (2, 6, 6), 2, 3),
    (F.adaptive_avg_pool2d, (2, 7, 3), [3, 5]),
    (F.adaptive_avg_pool2d, TIES, [2, 3]),
    (F.adaptive_avg_pool3d, (1, 2, 4, 6, 2), [2, 3, 1]),
    (F.adaptive_max_pool2d, TIES, [2, 3], True),
    (F.adaptive_max_pool2d, (2, 2, 4, 6), 2, True),
    (F.adaptive_max_pool3d, (2, 5, 3, 7), [2, 4, 3], True),
    (
        fractional(F.fractional_max_pool2d, [[[0.1, 0.8], [0.9, 0.3]]]),
        (1, 2, 9, 11),
        [2, 3],
        [4, 5],
    ),
    (fractional(F.fractional_max_pool3d, [[[0.1, 0.5, 0.9]]]), (1, 1, 9, 8, 7), 2, [4, 3, 3]),
    (unpool, (2, 3, 5, 4)),
]

RESIZES = [
    (resize("bilinear", size=[3, 11]), (1, 2, 10, 4)),
    (resize("bilinear", size=[1, 3], align_corners=True), (1, 2, 5, 8)),
    (resize("bicubic", scale_factor=[0.37, 1.7]), (2, 1, 17, 5)),
    (resize("bicubic", size=[4, 9]), (1, 3, 4, 30)),
]

SAMPLINGS = [
    (sample("bilinear", "zeros", False), (2, 3, 4, 5), (2, 3, 6, 2)),
    (sample("bilinear", "reflection", True), (2, 3, 1, 5), (2, 3, 6, 2)),
    (sample("nearest", "border", False), (2, 3, 4, 5), (2, 3, 6, 2)),
    (sample("bicubic", "zeros", True), (2, 3, 4, 5), (2, 3, 6, 2)),
    (sample("bicubic", "reflection", False), (2, 3, 4, 5), (2, 3, 6, 2)),
    (sample("bilinear", "border", True), (2, 2, 3, 4, 5), (2, 2, 3, 2, 3)),
    (sample("bilinear", "reflection", False), (2, 2, 3, 4, 5), (2, 2, 3, 2, 3)),
    (sample("bilinear", "zeros", False), torch.arange(8.0).view(1, 1, 2, 2, 2), NOWHERE),
    (sample("nearest", "border", False), torch.arange(8.0).view(1, 1, 2, 2, 2), NOWHERE),
    (F.unfold, (2, 2, 5, 6), [2, 3], 2, 1, [1, 2]),
    (F.pixel_shuffle, (1, 8, 2, 3), 2),
]


def test_common_layers():
    check_each(COMMON)


@pytest.mark.slow
@pytest.mark.parametrize(
    "table", ["CONVOLUTIONS", "NORMALISATIONS", "ATTENTIONS", "POOLS", "RESIZES", "SAMPLINGS"]
)
def test_rarer_forms(table):
    check_each(globals()[table])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "tolerance", "cases"),
    [
        (torch.bfloat16, 5e-2, COMMON),
        (torch.float64, 1e-10, COMMON),
        (torch.float64, 1e-10, ATTENTIONS),
        (torch.complex64, 1e-4, COMMON[:2]),
        (torch.int64, 0, COMMON[:1] + COMMON[-3:]),
        (torch.uint8, 0, RESIZES),
    ],
)
def test_other_types(dtype, tolerance, cases):
    check_each(cases, dtype, tolerance)


@pytest.mark.slow
def test_what_a_mask_hides_from_attention():
    """The lengths span several of the kernel's blocks, of which it skips some."""
    shape = (1, 2, 200, 8)
    later = torch.ones(200, 200).triu(1).bool()
    padded = later | (torch.arange(200) < 70)
    lowest = torch.zeros(200, 200).masked_fill(padded, torch.finfo(torch.float32).min)
    last_is_nan = torch.ones(shape).index_fill(2, torch.tensor([199]), NAN)

    def by_hand(q, k, v):
        return (q @ k.mT / 3).masked_fill(padded, -INF).softmax(-1) @ v

    check_each([(attention(), shape, shape, shape, mask) for mask in (~padded, lowest)])
    cases = [
        (attention(), shape, last_is_nan, shape, ~later),
        (attention(), shape, shape, last_is_nan, ~later),
        (attention(is_causal=True), shape, last_is_nan, shape),
        (by_hand, shape, shape, shape),
    ]
    check_each(cases, trains=False)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(aten, "_upsample_inter_area2d"), reason="an older PyTorch")
def test_the_newest_filters():
    cases = [
        (resize("lanczos", size=[3, 11]), (1, 2, 10, 4)),
        (resize("inter-area", size=[3, 4]), (1, 2, 7, 9)),
        (resize("inter-area", size=[5, 4]), (1, 2, 3, 7)),
        (resize("inter-area", size=[63, 35]), (1, 1, 49, 45)),
        (resize("inter-area", scale_factor=[1.05, 0.5]), (1, 1, 10, 10)),
        (resize("inter-area", scale_factor=0.45), (1, 2, 10, 10)),
    ]
    check_each(cases, trains=False)


@pytest.mark.slow
def test_bf16_activations_with_f32_parameters():
    x = torch.randn(4, 6, 5, generator=torch.manual_seed(0)).bfloat16().requires_grad_()
    cases = [
        (F.layer_norm, x, [5], (5,), (5,)),
        (F.group_norm, x.detach().requires_grad_(), 2, (6,), (6,)),
        (batch_norm(training=True), x.detach().requires_grad_(), (6,), (6,)),
    ]
    check_each(cases, tolerance=0.1)  # PyTorch sums some of these gradients in bf16.


@pytest.mark.slow
@torch.no_grad()
def test_fused_layers_of_inference():
    torch.manual_seed(0)
    after = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    before = nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True, norm_first=True)
    padding = torch.tensor([[False, False, True], [False, True, True]])
    weights = [(24, 8), (24,), (8, 8), (8,)]
    cases = [
        (after, (2, 3, 8), None, padding),
        (before.eval(), (2, 3, 8), torch.ones(3, 3).triu(1).bool()),
        (aten._native_multi_head_attention, (2, 3, 8), (2, 3, 8), (2, 3, 8), 8, 2, *weights),
        (nn.LSTM(4, 5, num_layers=2, bidirectional=True), (6, 2, 4)),
        (nn.LSTM(4, 5, bias=False, batch_first=True), (2, 6, 4)),
    ]
    with torch._dynamo.config.patch(allow_rnn=True):
        check_each(cases, trains=False)


@pytest.mark.slow
def test_unpooling_refuses_an_index_outside_the_output():
    with pytest.raises(RuntimeError, match="invalid max index"):
        compiled(F.max_unpool2d)(torch.ones(2, 1, 1), torch.tensor([[[4]], [[0]]]), 2)
