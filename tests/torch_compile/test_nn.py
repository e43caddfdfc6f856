"""The layers of neural networks, forwards and backwards. Each table is one compiled function."""


import torch
import torch.nn.functional as F
from against_eager import check


def check_each(cases, dtype=torch.float32, **tolerances):
    """A case is a function and its arguments, of which a tuple is the shape of a random tensor."""
    torch.manual_seed(0)

    def argument(x):
        return torch.randn(x).to(dtype).requires_grad_() if isinstance(x, tuple) else x

    def run(arguments):
        return [function(*each) for (function, *_), each in zip(cases, arguments, strict=True)]

    tolerances = tolerances or {"rtol": 1e-4, "atol": 1e-4}
    check(run, [[argument(x) for x in case[1:]] for case in cases], **tolerances)


def batch_norm(training):
    def run(x, weight, bias):
        mean, variance = torch.full_like(weight, 0.5).detach(), torch.full_like(bias, 2).detach()
        return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance

    return run


def attention(**options):
    return lambda *arguments: F.scaled_dot_product_attention(*arguments, **options)


HIDES_A_ROW = torch.tensor([[True, False, True], [False, False, False]])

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


def test_common_layers():
    check_each(COMMON)
