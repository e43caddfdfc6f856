"""Inputs that are updated in place, and ops that can tell where a tensor lies in memory."""

import re

import pytest
import torch
import torch.nn.functional as F
from against_eager import check, compiled


def strided(x):
    y = x.t().sin()
    return [
        x.as_strided((2, 2), (6, 2)) + 1,
        y.as_strided((3, 2, 2), (1, 0, 9), 2) + 1,
        y[1:].as_strided((4, 3), (2, 1), 0) + 1,
        x.as_strided_scatter(y[:2, :3], (2, 3), (1, 7), 8),
        y.detach().as_strided_scatter(x.detach()[:2, :3], (2, 3), (3, 2), 1),
    ]


def test_as_strided_is_lowered_and_reads_memory_in_eagers_order(compiles):
    check(strided, torch.randn(4, 6, requires_grad=True))
    assert len(compiles) == 2


def test_an_input_may_begin_elsewhere_than_it_was_traced():
    def function(x):
        return x.as_strided((2,), (2,), 5) * 2, x.slice_scatter(x[:1] * 2, 0, 0, 1)

    fast, memory = compiled(function), torch.randn(20)
    for start in 4, 2, 9:
        x = memory[start : start + 6]
        check(function, x, under_test=fast)
        assert fast(x)[1].storage_offset() == function(x)[1].storage_offset()


def write_cache(cache, table, token, position):
    row = F.embedding(token, table)
    cache[0][:, position] = row
    cache[1, :1, 2:3] = row
    cache.view(-1, 4).index_copy_(0, position, row)
    return cache.sum()


def test_an_update_to_a_cache_writes_only_its_rows(compiles):
    cache, table = torch.randn(3, 2, 50, 4), torch.randn(9, 4)
    check(write_cache, cache, table, torch.tensor([5]), torch.tensor([7]))
    (module,) = compiles
    assert not re.search(r"f32\[[\d,]*50,4\] select\(", module)
    sizes = dict(re.findall(r"(\w+) = f32\[([\d,]*)\]", module))
    blocks = re.findall(r"= f32\[3,2,50,4\] dynamic-update-slice\(\w+, (\w+)", module)
    assert [sizes[name] for name in blocks] == ["1,1,1,4"]


@pytest.mark.parametrize(("token", "position"), [(9, 7), (-1, 7), (5, 50)])
def test_nothing_is_written_after_a_bad_index(token, position):
    def function(count, *rest):
        total = write_cache(*rest)
        count.add_(1)
        return total

    count, cache = torch.zeros(2), torch.zeros(3, 2, 50, 4)
    with pytest.raises(IndexError, match="out of range"):
        compiled(function)(
            count, cache, torch.ones(9, 4), torch.tensor([token]), torch.tensor([position])
        )
    assert not count.any()
    assert not cache.any()


def test_inputs_may_overlap_though_they_were_traced_apart():
    def function(x, y):
        z = y.flip(0) * 2
        x.add_(z)
        return z

    fast = compiled(function)
    fast(torch.randn(6), torch.randn(6))
    ours, theirs = torch.arange(9.0), torch.arange(9.0)
    assert fast(ours[:6], ours[3:]).equal(function(theirs[:6], theirs[3:]))
    assert ours.equal(theirs)


def test_lazy_conjugates_and_other_types_of_the_same_bytes():
    def function(z, w):
        w.mul_(2j)
        as_integers = z.resolve_conj().view(torch.int16) + 1
        return z * w, z.conj(), z.imag + 1, (z + 1).conj(), as_integers.view(torch.int64) + 1

    z, w = torch.randn(2, 3, dtype=torch.complex64)
    ours, theirs = w.clone().conj(), w.clone().conj()
    torch.testing.assert_close(compiled(function)(z.conj(), ours), function(z.conj(), theirs))
    torch.testing.assert_close(ours, theirs)


def test_an_update_spoils_a_tensor_that_autograd_has_saved():
    x = torch.randn(3, requires_grad=True)
    y = x.sin()
    with torch.no_grad():
        compiled(lambda x: x.mul_(2))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_updates_in_inference_mode_and_through_out():
    def function(x, y):
        torch.add(x, 1, out=y)
        x.t_()
        return y[0], (x * 2).resize_(5) + 1

    with torch.inference_mode():
        check(
            function,
            torch.randn(2, 3),
            torch.randn(2, 3),
            under_test=compiled(function, fullgraph=False),
        )


@torch.library.custom_op("hlod_tests::by_columns", mutates_args=())
def by_columns(x: torch.Tensor) -> torch.Tensor:
    return x.t().contiguous().t()


by_columns.register_fake(torch.empty_like)


def test_a_cache_is_not_copied_for_an_op_in_pytorch_or_for_a_view_that_is_returned(compiles):
    def function(cache, position, row):
        cache[:, position] = row
        return by_columns(cache[0, :3] * 2) + cache[1, :3], cache[:, :8]

    cache = torch.randn(50, 2, 4).transpose(0, 1)
    fast = compiled(lambda *a: function(*a), fallback=True)
    inputs = cache, torch.tensor([1]), torch.randn(4)
    check(lambda *a: function(*a)[1], *inputs, under_test=lambda *a: fast(*a)[1])
    first, second = compiles
    assert "f32[50,2,4] scatter" in first
    assert re.findall(r"ROOT result = \((.*)\) tuple", first + second) == [
        "f32[3,4], f32[50,2,4], s32[]",
        "f32[3,4]",
    ]


def test_an_op_in_pytorch_may_give_other_strides_than_it_was_traced_with():
    def function(x):
        y = by_columns(x).reshape(-1)
        return y, y + 1

    check(function, torch.randn(3, 4), under_test=compiled(function, fallback=True))
