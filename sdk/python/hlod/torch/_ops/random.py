"""Ops that draw random numbers.

PyTorch's own generator draws them before each run, in the graph's order, and the module takes them
as arguments. So they are eager's numbers, and the generator is left where eager would leave it.
PyTorch runs an op that draws more or fewer numbers according to its data, such as poisson.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from hlod.torch import _hlo as hlo
from hlod.torch import _lowering, _strides
from hlod.torch._hlo import Value
from hlod.torch._nodes import example
from hlod.torch._ops.table import lowers

Fill = Callable[[torch.Tensor], object]


def _drawn(
    fill: Fill, dtype: torch.dtype, shape: Sequence[int], like: fx.Node | None = None
) -> Value:
    """PyTorch fills a tensor in the order of its memory, so this one is laid out as `like` is."""
    shape = tuple(shape)
    order = _order(like, shape) if like else tuple(range(len(shape)))
    strides = _strides.strides_in(order, shape)

    def supply(_: object) -> torch.Tensor:
        numbers = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
        fill(numbers)
        return numbers

    stored = hlo.supplied(supply, dtype, [shape[d] for d in order])
    return stored.permute([order.index(d) for d in range(len(shape))])


def _order(like: fx.Node, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The order of the dimensions of empty_like, which has its own place for expanded ones."""
    traced = example(like)
    pairs = zip(_strides.expected_strides(traced, shape), traced.stride(), strict=True)
    strides = [0 if isinstance(old, int) and old == 0 else new for new, old in pairs]
    dense = torch.empty_like(torch.empty_strided(shape, strides, device="meta")).stride()
    return tuple(sorted(range(len(shape)), key=lambda d: -dense[d]))


def _making(method: Callable[..., object], *leading: int) -> Callable[..., Value]:
    """The rule for an op that takes a size or a tensor to imitate, and then any bounds."""

    def rule(like: Value | Sequence[int], *bounds: Any, dtype: torch.dtype, node: fx.Node) -> Value:
        if any(isinstance(each, Value) for each in bounds):
            raise hlo.Unsupported("its bound is a tensor")
        shape = like.shape if isinstance(like, Value) else like
        return _drawn(lambda x: method(x, *leading, *bounds), dtype, shape, node)

    return rule


def _filling(method: Callable[..., object]) -> Callable[..., Value]:
    """The rule for an op that stands for a method which fills its tensor in place."""
    return lambda x, *parameters, node: _drawn(
        lambda numbers: method(numbers, *parameters), x.dtype, x.shape, node.args[0]
    )


for _names, _rule in {
    "rand rand.generator rand_like rand_like.generator": _making(torch.Tensor.uniform_),
    "randn randn.generator randn_like randn_like.generator": _making(torch.Tensor.normal_),
    "randint_like randint_like.generator randint_like.Tensor": _making(torch.Tensor.random_, 0),
    "randint_like.low_dtype randint_like.low_generator_dtype": _making(torch.Tensor.random_),
    "uniform": _filling(torch.Tensor.uniform_),
    "normal_functional": _filling(torch.Tensor.normal_),
    "exponential": _filling(torch.Tensor.exponential_),
    "cauchy": _filling(torch.Tensor.cauchy_),
    "geometric": _filling(torch.Tensor.geometric_),
    "log_normal": _filling(torch.Tensor.log_normal_),
    "random random.from random.to": _filling(torch.Tensor.random_),
}.items():
    lowers(*_names.split())(_rule)


@lowers("randint.low", "randint.low_generator")
def randint(low: int, high: int, shape: Sequence[int], *, dtype: torch.dtype) -> Value:
    return _drawn(lambda x: x.random_(low, high), dtype, shape)


lowers("randint", "randint.generator")(
    lambda high, shape, *, dtype: randint(0, high, shape, dtype=dtype)
)


@lowers("randperm", "randperm.generator")
def randperm(count: int, *, dtype: torch.dtype) -> Value:
    return _drawn(lambda x: torch.randperm(count, out=x), dtype, [count])


@lowers("normal.float_float", "normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal(mean: Any, std: Any, shape: Sequence[int] = (), *, dtype: torch.dtype) -> Value:
    if not isinstance(std, Value):
        if not isinstance(mean, Value):
            return _drawn(lambda x: x.normal_(mean, std), dtype, shape)
        return _drawn(lambda x: x.normal_(0, std), dtype, mean.shape) + mean.to(dtype)
    hlo.check(std >= 0, RuntimeError, "normal expects all elements of std >= 0.0")
    std = std.to(dtype)
    if isinstance(mean, Value):
        mean = mean.to(dtype)
        std = std.expand(torch.broadcast_shapes(mean.shape, std.shape))
    return hlo.apply("add", _drawn(torch.Tensor.normal_, dtype, std.shape) * std, mean)


def _coins(chance: float, shape: Sequence[int], like: fx.Node) -> Value:
    """Booleans come from the same draws as floats do, and take a quarter of the memory."""
    return _drawn(lambda x: x.bernoulli_(chance), torch.bool, shape, like)


@lowers("bernoulli.p")
def bernoulli(x: Value, chance: float, *, node: fx.Node) -> Value:
    """This op mostly stands for bernoulli_, which fills its argument where it lies."""
    return _coins(chance, x.shape, node.args[0])


def _below(chances: Value, shape: Sequence[int], like: fx.Node | None) -> Value:
    hlo.check((chances >= 0) & (chances <= 1), RuntimeError, "a probability is not in [0, 1]")
    chances = chances.widened()
    return _drawn(torch.Tensor.uniform_, chances.dtype, shape, like) < chances


lowers("bernoulli")(lambda chances: _below(chances, chances.shape, None))
lowers("bernoulli.Tensor")(lambda x, chances, *, node: _below(chances, x.shape, node.args[0]))


@lowers("native_dropout")
def dropout(x: Value, p: float, training: bool | None, *, node: fx.Node) -> list[Value]:
    if training is False:
        return [x, hlo.full(True, torch.bool, x.shape)]
    if p == 1:  # Eager's dropout then draws nothing.
        return [x * 0, hlo.full(False, torch.bool, x.shape)]
    kept = _coins(1 - p, x.shape, node.args[0])
    return [masked(x, kept, 1 / (1 - p)), kept]


@lowers("native_dropout_backward")
def masked(x: Value, kept: Value, scale: float) -> Value:
    """Eager multiplies by a mask of x's type, so the scale is rounded and a dropped NaN stays."""
    factor = hlo.full(scale, x.dtype).widened()
    return x.widened() * (kept.to(factor.dtype) * factor)


@lowers("multinomial")
def multinomial(weights: Value, count: int, *, node: fx.Node) -> Value:
    """The winner of a race, in which each category takes an exponential time at its own rate."""
    if count != 1:
        raise hlo.Unsupported("it draws more than one sample")
    is_valid = (weights >= 0) & (weights < hlo.highest(weights.dtype))
    hlo.check(is_valid, RuntimeError, "probability tensor contains inf, nan or an element < 0")
    last = weights.rank - 1
    hlo.check(weights.max([last]) > 0, RuntimeError, "invalid multinomial distribution")
    times = _drawn(torch.Tensor.exponential_, weights.dtype, weights.shape, node.args[0])
    speeds = (weights.widened() / times.widened()).to(weights.dtype)
    return _first_largest(speeds, last)


def _first_largest(x: Value, dim: int) -> Value:
    def better(a: Value, i: Value, b: Value, j: Value) -> list[Value]:
        stays = (a > b) | (a.eq(b) & (i < j))
        return [hlo.where(stays, a, b), hlo.where(stays, i, j)]

    return hlo.reduce([x, hlo.iota(x.shape, dim)], [-1, 0], [dim], better, keepdim=True)[1]


@lowers("_fused_dropout")
def fused_dropout() -> None:
    raise hlo.Unsupported("PyTorch has it only for GPUs")


@lowers("rrelu_with_noise_functional")
def rrelu(x: Value, noise: Value, lower: float, upper: float, training: bool) -> list[Value]:
    if training:
        raise hlo.Unsupported("it draws one number for each negative element")
    return [hlo.where(x > 0, x.widened(), x.widened() * ((lower + upper) / 2)), noise]


# A checkpointed op draws twice. The forward graph saves the generator's state, and the backward
# graph draws again from that.


@lowers("higher_order::run_and_save_rng_state")
def saving_state(op: Any, *args: Any, node: fx.Node) -> list[Any]:
    saved = hlo.supplied(lambda _: torch.get_rng_state(), torch.uint8, torch.get_rng_state().shape)
    return [saved, _wrapped(node, op, args, example(node)[1])]


@lowers("higher_order::run_with_rng_state")
def from_state(_state: Value, op: Any, *args: Any, node: fx.Node) -> Any:
    state = node.args[0]
    if state.op != "placeholder":
        raise hlo.Unsupported("its generator's state is not an input")

    def replayed(draw: hlo.Supply) -> hlo.Supply:
        def supply(values: Mapping[fx.Node, Any]) -> torch.Tensor:
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(values[state])
                return draw(values)

        return supply

    supplies = hlo.current().supplies
    first = len(supplies)
    result = _wrapped(node, op, args, example(node))
    supplies[first:] = map(replayed, supplies[first:])  # No rule draws twice.
    return result


def _wrapped(outer: fx.Node, op: Any, args: Sequence[Any], traced: Any) -> Any:
    """Lowers a call of the op on `args`, which are the last arguments of `outer`."""
    graph, values, operands = fx.Graph(), {}, []
    for source, value in zip(outer.args[len(outer.args) - len(args) :], args, strict=True):
        operand = value
        if isinstance(value, Value):
            operand = graph.placeholder(source.name)
            operand.meta, values[operand] = source.meta, value
        operands.append(operand)
    inner = graph.call_function(op, tuple(operands), outer.kwargs)
    inner.meta = outer.meta | {"val": traced}
    return _lowering.lower_nested(inner, values)
