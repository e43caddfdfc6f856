"""options={"freeze": True}: which tensors are fixed, and when they are prepared again."""

import gc
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hlod

X = torch.linspace(-1, 1, 12).reshape(3, 4)


class Scale(nn.Module):
    """Its weight and its buffer are both prepared, so a stale binding gives a wrong result."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4))
        self.register_buffer("shift", torch.randn(4))

    def forward(self, x):
        return x * self.weight.exp() + self.shift.sin()


def frozen(model, level="eager", **more):
    options = {"freeze": True, "fallback": False, "level": level}
    return torch.compile(model, backend="hlod", options=options, **more)


@pytest.fixture
def bindings(monkeypatch):
    """For each binding that is made: how many tensors it has, and a weak reference to it."""
    made, bind = [], hlod.Executable._bind_at

    def record(self, addresses, threads):
        bound = bind(self, addresses, threads)
        made.append((len(addresses), weakref.ref(bound)))
        return bound

    monkeypatch.setattr(hlod.Executable, "_bind_at", record)
    return made


def sizes(bindings):
    return [size for size, _ in bindings]


def alive(bindings):
    return sum(bound() is not None for _, bound in bindings)


@torch.no_grad()
def test_weights_are_prepared_once_and_again_after_each_visible_change(bindings):
    model = Scale()
    compiled = frozen(model)

    def replace_twice():
        address = model.weight.data_ptr()
        for _ in range(100):
            model.weight.data = torch.randn(4)
            if model.weight.data_ptr() == address:
                break

    changes = [
        lambda: None,
        lambda: model.load_state_dict(Scale().state_dict()),
        lambda: model.shift.add_(1),
        lambda: setattr(model, "weight", nn.Parameter(torch.randn(4))),
        replace_twice,
    ]
    for count, change in enumerate(changes, 1):
        change()
        for x in X, -X:
            assert_close(compiled(x), model(x))
        assert (sizes(bindings), alive(bindings)) == ([2] * count, 1)


@torch.no_grad()
def test_modules_that_share_a_graph_have_a_binding_each_for_as_long_as_they_live(
    bindings, compiles
):
    call = frozen(lambda layer, x: layer(x))
    layers = [Scale() for _ in range(3)]
    for i in 0, 1, 2, 0, 1, 2:
        assert_close(call(layers[i], X), layers[i](X))
    assert (len(compiles), len(bindings), alive(bindings)) == (1, 3, 3)

    storage = weakref.ref(layers[2].weight.untyped_storage())
    del layers[2]
    gc.collect()
    assert (storage(), alive(bindings)) == (None, 2)


@torch.no_grad()
def test_a_new_tensor_at_an_old_address_is_told_apart():
    call = frozen(lambda layer, x: layer(x))
    layer, memory = Scale(), torch.zeros(4).numpy()
    for value in 1, 2:
        memory[:] = value
        layer.weight.data = torch.from_numpy(memory)
        assert_close(call(layer, X), layer(X))


@torch.no_grad()
def test_state_is_not_fixed(bindings):
    class Cached(Scale):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))
            self.cache = torch.zeros(4)
            torch._dynamo.mark_static_address(self.cache)

        def forward(self, x):
            self.calls += 1
            return super().forward(x) + self.calls.sqrt() + self.cache.cos()

    model = Cached()
    compiled = frozen(model)
    for step in 1, 2, 3:
        model.cache.data.fill_(step)
        assert_close(compiled(X), Scale.forward(model, X) + step**0.5 + model.cache.cos())
    assert sizes(bindings) == [2]


def test_a_weight_that_is_trained_is_not_fixed(bindings):
    model = nn.Sequential(Scale(), Scale().requires_grad_(False))
    compiled, weight = frozen(model), model[0].weight
    for _ in range(2):
        (actual,) = torch.autograd.grad(compiled(X).square().sum(), weight)
        assert_close(actual, torch.autograd.grad(model(X).square().sum(), weight)[0])
        weight.data -= 0.01 * actual
    assert sizes(bindings) == [3]


@torch.no_grad()
def test_nothing_is_fixed_unless_asked(bindings):
    model = Scale()
    compiled = torch.compile(model, backend="hlod", options={"level": "eager"})
    for _ in range(2):
        model.weight.data.add_(1)
        assert_close(compiled(X), model(X))
    assert not bindings


@pytest.mark.slow
@torch.inference_mode()
def test_a_model_that_was_made_in_inference_mode(bindings):
    model = Scale()
    compiled = frozen(model)
    for _ in range(2):
        model.shift.add_(1)
        assert_close(compiled(X), model(X))
    assert sizes(bindings) == [1]


@pytest.mark.slow
@torch.no_grad()
def test_tied_and_gapped_weights_and_layers_in_one_storage():
    call = frozen(lambda layer, x: layer(x))
    flat, layers = torch.randn(16), [Scale() for _ in range(4)]
    for layer, data in zip(layers, [flat[:4], flat[4:8], flat[8::2], layers[3].shift], strict=True):
        layer.weight.data, layer.shift = data, layers[3].shift
    for layer in layers * 2:
        assert_close(call(layer, X), layer(X))


@pytest.mark.slow
@pytest.mark.parametrize("level", ["2", "tiered"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@torch.no_grad()
def test_a_convolutional_network_at_changing_sizes(bindings, level, layout):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 4, 3))
    model(torch.randn(4, 3, 8, 8))
    compiled = frozen(model.eval().to(memory_format=layout), level, dynamic=True)
    for size in [9, 12] * 10:
        x = torch.randn(2, 3, size, size)
        assert_close(compiled(x), model(x), atol=1e-5, rtol=1e-4)
    assert sizes(bindings) == [8, 8]


@torch.no_grad()
def test_weights_are_fixed_when_inductors_freezing_makes_them_attributes(bindings):
    model = Scale()
    with torch._inductor.config.patch(freezing=True):
        compiled = frozen(model)
        for _ in range(2):
            assert_close(compiled(X), model(X))
            model.weight.add_(1)
    assert sizes(bindings) == [2, 2]
