"""Sizes and numbers that change from call to call."""

import gc
import warnings
import weakref

import pytest
import torch
from against_eager import check, compiled
from torch import nn

import hlod
from hlod.torch import _part


def on_sizes(x):
    rows, columns = x.shape
    half = x[: rows // 2, : max(columns - 3, 1)]
    return (
        half.exp() / rows**0.5,
        x.reshape(-1)[rows % 3 :].cumsum(0),
        x.new_ones(min(rows, columns), -(-rows // 4)) * (rows / columns),
        nn.functional.pad(x, (0, rows)) + int(rows * 1.5) + x.stride(0),
        x.t().contiguous().view(-1) * torch.arange(rows * columns),
        x.mean(0) * (rows > columns),
    )


@pytest.mark.slow
@pytest.mark.parametrize("how", ["automatic", "dynamic", "marked"])
def test_sizes_change_with_no_new_trace_forward_and_backward(how):
    fast = compiled(on_sizes, dynamic=True if how == "dynamic" else None)

    def call(x):
        if how == "marked":
            torch._dynamo.mark_dynamic(x, [0, 1])
        return fast(x)

    for number, shape in enumerate([(8, 7), (9, 6), (14, 11), (10, 9)]):
        with torch.compiler.set_stance("default" if number < 2 else "fail_on_recompile"):
            check(on_sizes, torch.randn(shape, requires_grad=True), under_test=call)


@pytest.mark.slow
def test_a_size_that_is_a_difference_of_sizes_keeps_eagers_strides():
    def function(x, y):
        return x[y.shape[0] :].contiguous().t().sin(), x.t()[:, y.shape[0] :].contiguous().t() * 2

    fast = compiled(function, dynamic=True)
    for rows in 9, 12:
        check(function, torch.randn(rows, 4), torch.randn(rows // 3), under_test=fast)


def on_a_step(x, counts, step):
    return (
        (x + step, step - x, x * (step // 2), x / step, x % step, x // step),
        (counts + step, counts // step, counts % step, counts * step**2, counts / step),
        (counts < step, counts == step, x >= step, x.half() * step),
        (x.clamp(max=step), x.masked_fill(x > 0, step), torch.where(x > 0, x, step)),
        (torch.full((2,), step), torch.full_like(x, step), x.clone().fill_(step)),
    )


def on_a_position(cache, table, new, position):
    """Older releases of Dynamo trace `cache[:, position]` again for each position."""
    cache.select(1, position).copy_(new)
    cache[:, position + 1 : position + 3] = new[:, None] * 2
    positions = torch.arange(position, position + new.shape[0])
    product = cache.select(1, -position) * table[position : position + 2]
    return cache.select(1, position), product, positions


def on_a_float(x, rate):
    return (
        (x * rate, rate - x, x / rate, x > rate, torch.add(x, x, alpha=-rate)),
        (x.lerp(x * 2, rate), x.masked_fill(x > 0, rate)),
        (x.detach().clamp(-rate, 2), rate ** x.detach()),
    )


def check_one_compile_serves(function, tensors, numbers, compiles):
    fast = compiled(function, dynamic=True)
    check(function, *tensors, numbers[0], under_test=fast)
    count = len(compiles)
    with torch.compiler.set_stance("fail_on_recompile"):
        for number in numbers[1:]:
            check(function, *tensors, number, under_test=fast)
    assert len(compiles) == count


@pytest.mark.slow
def test_an_integer_that_is_an_element_is_an_argument(compiles):
    tensors = torch.randn(9) * 9, torch.arange(-4, 8)
    check_one_compile_serves(on_a_step, tensors, [3, 5, 70, 2], compiles)


@pytest.mark.parametrize("requires_grad", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_integer_that_is_a_position_is_an_argument(requires_grad, compiles):
    table = torch.randn(15, 4, requires_grad=requires_grad)
    tensors = torch.randn(2, 12, 4), table, torch.randn(2, 4)
    check_one_compile_serves(on_a_position, tensors, [3, 5, 8, 2], compiles)


@pytest.mark.slow
def test_a_float_is_an_argument(compiles):
    x = torch.randn(9, requires_grad=True)
    check_one_compile_serves(on_a_float, [x], [0.3, 0.7, 0.11], compiles)


@pytest.mark.slow
def test_an_integer_that_is_also_a_size_or_a_shift_is_compiled_in():
    def function(x, length, shift):
        return x[:length] + length, x.roll(shift) * shift, x[length + shift] * 2

    fast = compiled(function, dynamic=True)
    for numbers in (3, 2), (4, 2), (3, 5):
        check(function, torch.randn(12), *numbers, under_test=fast)


@pytest.mark.slow
def test_an_item_is_an_argument(compiles):
    def function(x, index):
        largest, place = x.max().item(), (index + 1).item()
        torch._check(place >= 0)
        torch._check(place < x.shape[0])
        return x.clamp(max=largest / 2), x * largest + place, x.select(0, place) * 2

    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        fast = compiled(function)
        check(function, torch.randn(6), torch.tensor(1), under_test=fast)
        count = len(compiles)
        check(function, torch.randn(6), torch.tensor(4), under_test=fast)
        assert len(compiles) == count
        with pytest.raises(RuntimeError, match="assertion failed"):
            fast(torch.randn(6), torch.tensor(9))


@pytest.mark.slow
def test_an_item_may_be_a_size():
    def function(x):
        count = (x > 0).sum().item()
        torch._check(count >= 0)
        return torch.ones(count) * x.sum(), x[x > 0].exp()

    settings = {"capture_scalar_outputs": True, "capture_dynamic_output_shape_ops": True}
    with torch._dynamo.config.patch(settings):
        fast = compiled(function, fallback=True)
        for x in torch.randn(9), torch.ones(9), -torch.ones(9):
            check(function, x.requires_grad_(), under_test=fast)


@pytest.mark.slow
def test_only_the_latest_sizes_stay_loaded(monkeypatch):
    loaded, compile_ = weakref.WeakSet(), hlod.compile

    def record(*args, **kwargs):
        loaded.add(executable := compile_(*args, **kwargs))
        return executable

    monkeypatch.setattr(hlod, "compile", record)
    monkeypatch.setattr(_part, "MOST_LOADED", 3)
    fast = compiled(lambda x: x * 2, dynamic=True, level="eager")
    for size in 2, 4, 8, 16, 32, 64, 2:
        check(lambda x: x * 2, torch.randn(size), under_test=fast)
    gc.collect()
    assert len(loaded) == 3


@pytest.fixture
def recompile_warnings(sandbox, monkeypatch):
    """With a daemon of its own, every new module is a miss."""
    for name, value in sandbox.settings.items():
        monkeypatch.setenv(name, value)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(w.message) for w in caught if w.category is hlod.RecompileWarning]


def test_sizes_that_keep_changing_bring_one_warning(recompile_warnings, sandbox):
    def embed(x):
        return (x @ x.t()).softmax(0).sum(1) / x.shape[0]

    fast = compiled(embed, dynamic=None, level="eager")
    for rows in 3, 5, 6, 7, 9, 10, 11, 12, 13:
        fast(torch.randn(rows, 4))
    (warning,) = recompile_warnings()
    place = f"test_shapes.py:{embed.__code__.co_firstlineno + 1}"
    assert warning.startswith("embed was recompiled 3 times")
    assert f",4] ({place})" in warning
    assert f"now f32[13,4] ({place})" in sandbox.run("hlocache", "why", "embed").stdout


@pytest.mark.slow
def test_layers_and_parts_that_look_alike_bring_no_warning(recompile_warnings):
    widths = 3, 5, 7, 9, 11, 13
    layers = [nn.Sequential(nn.Linear(n, n + 2), nn.GELU(), nn.LayerNorm(n + 2)) for n in widths]

    def whole(x):
        for layer in layers:
            x = torch.poisson(layer(x).exp())
        return x

    with torch.no_grad():
        compiled(whole, level="eager", fallback=True)(x := torch.randn(2, 3))
        for layer in layers:
            x = compiled(layer, level="eager")(x)
    assert not recompile_warnings()


def test_an_integer_may_grow_past_64_bits():
    fast, x = compiled(lambda x, i: x * i), torch.ones(2)
    for i in 2, 3, 2**63:
        torch.testing.assert_close(fast(x, i), x * i)
