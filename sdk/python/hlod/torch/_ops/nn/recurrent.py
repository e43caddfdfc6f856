"""The LSTM layer of inference, as a loop. PyTorch unrolls every other recurrent layer itself."""

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.nn.transformer import linear
from hlod.torch._ops.nn.windows import Ints
from hlod.torch._ops.table import lowers

_LSTM = 2


@lowers("mkldnn_rnn_layer")
def lstm_layer(
    x: Value,
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value,
    hidden_bias: Value,
    hidden: Value,
    cell: Value,
    is_reversed: bool,
    batch_sizes: Ints,
    *,
    mode: int,
    has_biases: bool,
    train: bool,
) -> list[Value]:
    """x has time first. The last result is a workspace, which only training fills."""
    if mode != _LSTM or batch_sizes or train:
        raise hlo.Unsupported("only the inference of an LSTM on whole sequences has a rule")
    length, batch, _ = x.shape
    width = hidden_weight.shape[1]

    def step(
        index: Value, ys: Value, hidden: Value, cell: Value, inputs: Value, weight: Value
    ) -> list[Value]:
        time = length - 1 - index if is_reversed else index
        sums = hlo.dynamic_select(inputs, 0, time) + hlo.dot(hidden, weight, ([1], [0]))
        admit, keep, candidate, emit = (
            hlo.apply(op, sums.slice(1, gate * width, (gate + 1) * width))
            for gate, op in enumerate(["logistic", "logistic", "tanh", "logistic"])
        )
        cell = keep * cell + admit * candidate
        hidden = emit * hlo.apply("tanh", cell)
        return [hlo.dynamic_update(ys, 0, time, hidden), hidden, cell]

    bias = input_bias.widened() + hidden_bias.widened() if has_biases else None
    inputs = linear(x, input_weight, bias)
    start = [hlo.full(0, inputs.dtype, [length, batch, width])]
    start += [state.to(inputs.dtype).reshape([batch, width]) for state in (hidden, cell)]
    ys, *last = hlo.loop(length, step, start, [inputs, hidden_weight.widened().transpose()])
    return [ys, *(state.reshape(hidden.shape) for state in last), hlo.full(0, ys.dtype, [0])]
