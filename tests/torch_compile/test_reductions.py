"""Reductions, scans, sorts and searches give eager PyTorch's values and indices."""

import pytest
import torch
from against_eager import check, compiled
from cases import check_cases, edges

import hlod

slow = pytest.mark.slow

# Rows of x hold ties, and the last few hold edge values. s is a scalar, and e has no rows.
ANY = """
    x.sum(1); x.sum(); x.prod(0); x.any(1); x.all(()); x.amax(1); x.max(1); x.min(0, True); x.min()
    x.cumsum(1); x.cumprod(0); x.cummax(1); x.cummin(0); x.sort(stable=True); x[:3, :12].mode()
    x.sort(dim=0, descending=True, stable=True); s.max(0); s.cummax(0); s.sort(); e.sum(0); e.all(0)
"""
NUMBERS = """
    x.argmax(); x.argmin(1); x.logsumexp(1); x.topk(2)[0]; x.topk(20, largest=False)[0]
    x.median(1); x.nanmedian(0, True); x.median(); x.nanmedian(); x[:3].median(); x.kthvalue(3)[0]
    torch.searchsorted(x.sort()[0], x, side="right"); torch.searchsorted(x, x, sorter=x.argsort())
    torch.bucketize(x, x[0].sort()[0]); torch.isin(x, x[-1]); torch.isin(x, 1, invert=True)
"""
FLOATS = """
    x.mean(1); e.mean(0); x.var(1); torch.std_mean(x[:3], (0, 1), correction=0); x.logcumsumexp(1)
    x.norm(dim=1); x.norm(0); x.norm(3, 1); x.norm(-inf, 0); x.float().histc(5, -3, 3)
    x[0].float().histc(4)
"""


@pytest.mark.parametrize(
    ("dtype", "cases"),
    [
        (torch.float32, ANY + NUMBERS + FLOATS),
        pytest.param(torch.int64, ANY + NUMBERS, marks=slow),
        pytest.param(torch.uint8, ANY + NUMBERS, marks=slow),
        pytest.param(torch.bfloat16, ANY + NUMBERS + FLOATS, marks=slow),
        pytest.param(torch.bool, ANY, marks=slow),
    ],
    ids=lambda each: str(each) if isinstance(each, torch.dtype) else "",
)
def test_ties_and_edge_values(dtype, cases):
    torch.manual_seed(0)
    values = edges(dtype)
    ties = torch.randint(-3, 4, (3, 20)).to(dtype)
    x = torch.cat([ties, values[torch.randint(len(values), (4, 20))]])
    check_cases(cases, x=x, s=values[1].clone(), e=x[:0].clone())


def test_a_variance_neither_cancels_nor_overflows():
    x = torch.tensor([[1e7, 1e7 + 1, 1e7 + 3], [1e30, -1e30, 0], [0.1, 0.1, 0.1]])
    check_cases("x.std(1); x.double().var(1) == 0", x=x)


def test_the_indices_of_a_top_k_that_is_likely_to_have_ties_are_left_to_pytorch():
    def top(x):
        return x.topk(3)

    x = torch.arange(40) % 4
    check(top, x, under_test=compiled(top, fallback=True))
    torch.compiler.reset()
    with pytest.raises(hlod.Error, match=r"aten\.topk.*ties"):
        compiled(top)(x)
    check(top, torch.arange(40.0).cos())
