"""Checkpoints, optimizers, autocast, and the rest of a training loop."""

import copy

import pytest
import torch
from against_eager import check, compiled
from torch import nn, optim
from torch.utils.checkpoint import checkpoint

import hlod


def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 2))


class Checkpointed(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False)
        return x


def block(width, inner, *last):
    parts = nn.Linear(width, inner), nn.GELU(), nn.Dropout(0.2), nn.Linear(inner, width)
    return nn.Sequential(*parts, *last)


def test_a_checkpoint_draws_its_dropout_again():
    model = Checkpointed([block(4, 8), block(4, 8)])
    check(model, torch.randn(3, 4, requires_grad=True))


@pytest.mark.slow
def test_a_checkpointed_transformer_leaves_the_generator_as_eager_does():
    model = Checkpointed([nn.TransformerEncoderLayer(8, 2, 16, 0.2, batch_first=True)])
    outcomes = []
    for function in model, compiled(model, dynamic=True):
        torch.manual_seed(3)
        for length in 3, 5:
            model.zero_grad()
            function(torch.randn(4, length, 8)).cos().sum().backward()
        outcomes.append(([each.grad for each in model.parameters()], torch.rand(3)))
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("last", [nn.LayerNorm(16), nn.Identity()], ids=["item", "view"])
def test_checkpoints_hold_one_layer_at_a_time(last, monkeypatch):
    def held(depth):
        """The bytes that are saved for the backward graph, and that graph's scratch memory."""
        model = Checkpointed([block(16, 512, last) for _ in range(depth)])
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            loss = compiled(model)(torch.randn(8, 128, 16)).sum()
        loss.backward()
        return sum(x.nbytes for x in saved) + executables[-1].scratch_bytes

    executables, compile_ = [], hlod.compile

    def record(*args, **kwargs):
        executables.append(compile_(*args, **kwargs))
        return executables[-1]

    monkeypatch.setattr(hlod, "compile", record)
    activation = 8 * 128 * 512 * 4
    assert held(depth=6) - held(depth=2) < activation


def train(model, make_optimizer, wrap, make_scheduler):
    model, weights = copy.deepcopy(model), []
    optimizer = make_optimizer(model.parameters())
    scheduler = make_scheduler(optimizer)
    step = wrap(lambda: optimizer.step())
    torch.manual_seed(1)
    for number in range(7):
        optimizer.zero_grad()
        model(torch.randn(5, 6)).square().mean().backward()
        # The first steps make the optimizer's state, and show Dynamo that the rate changes.
        with torch.compiler.set_stance("default" if number < 4 else "fail_on_recompile"):
            step()
        scheduler.step()
        weights.append([each.detach().clone() for each in model.parameters()])
    return weights


def skip_if_retraced(name):
    if torch.__version__ < "2.10" and name in ("SGD", "RMSprop"):
        pytest.skip("AOTAutograd keeps no float variable that is only used negated")


def check_optimizer(make_optimizer, compiles, make_scheduler=None):
    make_scheduler = make_scheduler or (lambda each: optim.lr_scheduler.ExponentialLR(each, 0.9))
    model = nn.Linear(6, 2, bias=False)
    actual = train(model, make_optimizer, lambda f: compiled(f, None, False), make_scheduler)
    torch.testing.assert_close(actual, train(model, make_optimizer, lambda f: f, make_scheduler))
    assert 1 <= len(compiles) <= 4


OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True},
    "Adam": {"amsgrad": True, "weight_decay": 0.1},
    "AdamW": {},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {},
    "Adadelta": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "foreach"),
    [(name, False) for name in OPTIMIZERS] + [("SGD", True), ("AdamW", True), ("RMSprop", True)],
)
def test_a_scheduled_rate_is_an_argument(name, foreach, compiles):
    skip_if_retraced(name)
    settings = OPTIMIZERS[name] | {"lr": 0.01, "foreach": foreach}
    check_optimizer(lambda weights: getattr(optim, name)(weights, **settings), compiles)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "foreach"), [(optim.SGD, True), (optim.AdamW, False)])
def test_the_rate_may_be_a_tensor(kind, foreach, compiles):
    def make(weights):
        optimizer = kind(weights, foreach=foreach)
        optimizer.param_groups[0]["lr"] = torch.tensor(0.01)
        return optimizer

    check_optimizer(make, compiles)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW])
def test_momentum_may_be_scheduled_too(kind, compiles):
    skip_if_retraced(kind.__name__)
    check_optimizer(kind, compiles, lambda each: optim.lr_scheduler.OneCycleLR(each, 0.01, 20))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"foreach": True}, {"fused": True}])
def test_a_whole_step_with_accumulation_and_clipping(settings):
    def trained(wrap):
        model = copy.deepcopy(first)
        optimizer = optim.AdamW(model.parameters(), 0.01, **settings)

        def step(batches):
            for batch in batches:
                model(batch).square().sum().backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            optimizer.zero_grad()
            return norm

        step = wrap(step)
        return [step(list(batches)) for batches in data], list(model.parameters())

    first, data = mlp(), torch.randn(3, 2, 5, 6)
    actual = trained(lambda step: compiled(step, None, False))
    torch.testing.assert_close(actual, trained(lambda step: step))


@pytest.mark.slow
@pytest.mark.parametrize("is_inside", [False, True])
def test_autocast_to_bf16(is_inside):
    layers = nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4), nn.TransformerEncoderLayer(8, 2, 16, 0.1)
    model, autocast = nn.Sequential(*layers), torch.autocast("cpu", torch.bfloat16)

    def inside(x):
        with torch.autocast("cpu", torch.bfloat16):
            return model(x)

    fast = compiled(inside) if is_inside else autocast(compiled(model))
    check(inside, torch.randn(5, 3, 10, requires_grad=True), under_test=fast, atol=0.1, rtol=0.05)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.exp()

    @staticmethod
    def backward(context, gradient):
        return -gradient * context.saved_tensors[0]


@pytest.mark.slow
def test_hooks_a_custom_function_and_a_second_backward_pass():
    model = mlp()
    model[0].register_forward_hook(lambda _module, _inputs, result: result * 2)
    model[2].weight.register_hook(lambda gradient: gradient + 1)

    def loss_of(x):
        x.register_hook(lambda gradient: gradient * 3)
        return Reversal.apply(model(x)).sum()

    def gradients(function):
        x = data.clone().requires_grad_()
        model.zero_grad()
        loss = function(x)
        loss.backward(retain_graph=True)
        loss.backward()
        return x.grad, [each.grad for each in model.parameters()]

    data = torch.randn(5, 6)
    torch.testing.assert_close(gradients(compiled(loss_of, None, False)), gradients(loss_of))


@pytest.mark.parametrize(
    "extreme",
    [
        lambda y: y.abs().amax(0),
        lambda y: torch.linalg.vector_norm(y, torch.inf, 0),
        lambda y: y[:4].scatter_reduce(0, torch.arange(40).expand(64, 40).T % 4, y, "amin"),
    ],
)
def test_the_gradient_of_an_extreme_finds_its_element(extreme):
    x, w = torch.randn(40, 64, requires_grad=True), torch.randn(64, requires_grad=True)
    check(lambda x, w: extreme((y := x * w) - y.mean(0)), x, w, rtol=1e-4, atol=1e-4)


def test_the_backward_pass_sees_a_buffer_as_it_was_before_its_update():
    def function(x, running):
        y = x * (running + 1).rsqrt() + x * running[:1].clone()
        running.mul_(0.5).add_(x.detach() ** 2)
        return y

    check(function, torch.randn(3, requires_grad=True), torch.rand(3))


def test_a_changing_bound_keeps_the_gradient_at_the_bound():
    fast = compiled(lambda x, bound: x.clamp(0, bound))
    for bound in 1.0, 2.0, 3.0:
        x = torch.arange(5.0, requires_grad=True)
        check(lambda x, bound: x.clamp(0, bound), x, bound, under_test=fast)


def test_a_jacobian_may_batch_the_backward_pass():
    fast = compiled(lambda x: x.sin(), fallback=True)
    jacobian = torch.autograd.functional.jacobian(fast, torch.ones(2), vectorize=True)
    torch.testing.assert_close(jacobian, torch.ones(2).cos().diag())


def test_images_are_saved_with_their_channels_last_and_returned_as_eager_does():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Conv2d(8, 4, 1)
    )
    fast, saved = compiled(model), []
    check(model, torch.randn(2, 3, 10, 10), under_test=fast, rtol=1e-4, atol=1e-4)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        fast(torch.randn(2, 3, 10, 10))
    images = [x for x in saved if x.shape[:2] == (2, 8)]
    assert images
    assert all(x.is_contiguous(memory_format=torch.channels_last) for x in images)


@torch.library.custom_op("hlod_tests::flat_square", mutates_args=())
def flat_square(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1).square()


flat_square.register_fake(lambda x: x.new_empty(x.numel()))
flat_square.register_autograd(
    lambda context, gradient: (
        2 * gradient.view_as(*context.saved_tensors) * context.saved_tensors[0]
    ),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def test_a_custom_op_gets_a_saved_image_as_it_was_traced():
    def function(x, w):
        return flat_square(nn.functional.conv2d(x, w))

    x, w = torch.randn(2, 4, 9, 9), torch.randn(6, 4, 3, 3, requires_grad=True)
    check(function, x, w, under_test=compiled(function, fallback=True), rtol=1e-4, atol=1e-3)
