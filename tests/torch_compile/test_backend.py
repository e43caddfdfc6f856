"""Options, fallback, and tensors on their way in and out."""

import pytest
import torch
from against_eager import check, compiled

import hlod


@torch.library.custom_op("hlod_tests::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3


triple.register_fake(torch.empty_like)
triple.register_autograd(lambda _, gradient: triple(gradient))


def with_custom_op(x):
    return triple(triple(x.sin()).t()).cos() + x.t()


def test_one_word_compiles_a_model_and_its_gradients(compiles):
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.LayerNorm(16))
    x = torch.randn(3, 8, requires_grad=True)
    check(model, x, under_test=torch.compile(model, backend="hlod"))
    assert len(compiles) == 2


def test_an_update_to_a_weight_is_seen_and_no_weight_is_in_the_module(compiles):
    model, x = torch.nn.Linear(300, 300).requires_grad_(False), torch.randn(2, 300)
    fast = compiled(model)
    check(model, x, under_test=fast)
    model.weight.data.mul_(2)
    model.bias.data = torch.randn(300)
    check(model, x, under_test=fast)
    assert len(compiles) == 1
    assert len(compiles[0]) < 5000


LAYOUTS = {
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "expanded": lambda x: x[:1, :, :1].contiguous().expand(2, 3, 4, 5),
    "offset": lambda x: x[1:],
    "with gaps": lambda x: x[..., ::2],
    "overlapping": lambda x: x.unfold(3, 2, 1),
    "empty": lambda x: x[:, :0],
    "scalar": lambda x: x[0, 0, 0, 0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_inputs_of_any_layout_give_eagers_strides(layout):
    x = LAYOUTS[layout](torch.randn(2, 3, 4, 5))
    check(lambda x: (x.exp() + 1, x.sum()), x)


def test_an_op_with_no_lowering_runs_in_pytorch_and_is_named_once(capsys):
    x = torch.randn(3, 4, requires_grad=True)
    check(with_custom_op, x, under_test=compiled(with_custom_op, fallback=True))
    (line,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("hlod:")]
    assert "hlod_tests.triple" in line


def test_without_fallback_the_error_gives_the_op_and_the_line():
    line = with_custom_op.__code__.co_firstlineno + 1
    with pytest.raises(hlod.Error, match=rf"hlod_tests\.triple.* at .*test_backend\.py:{line}:"):
        compiled(with_custom_op)(torch.randn(3, 4))


def test_sizes_may_come_from_the_data():
    def function(x):
        return x[x.sin() > 0].exp() * 2

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = compiled(function, fallback=True)
        for x in torch.randn(9), torch.randn(9), torch.zeros(9):
            check(function, x, under_test=fast)


def test_each_size_is_compiled_once_and_never_traced_again(compiles):
    def function(x):
        return (x.t() * x.shape[0]).reshape(-1).cos()

    fast = compiled(function, dynamic=True)
    check(function, torch.randn(2, 7), under_test=fast)
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows in 3, 5, 3, 2:
            check(function, torch.randn(rows, 7), under_test=fast)
    assert len(compiles) == 3


def test_an_input_is_updated_where_it_lies():
    def function(x, y):
        x.mul_(2).add_(y)
        y[0].neg_()
        return x[1], x + 1

    check(function, torch.randn(3, 4).t(), torch.randn(4, 6)[:, ::2])


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(IndexError, match="out of range"):
        compiled(torch.nn.Embedding(4, 2))(torch.tensor([1, 4]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levle": 1}, "no option 'levle'"),
        ({"level": 9}, "must be one of"),
        ({"freeze": "no"}, "must be True or False"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        compiled(lambda x: x + 1, **options)(torch.ones(1))


def test_the_level_reaches_the_daemon(sandbox, monkeypatch):
    for name, value in sandbox.settings.items():
        monkeypatch.setenv(name, value)
    check(torch.tanh, torch.ones(3), under_test=compiled(lambda x: x.tanh(), level=1))
    assert [entry["level"] for entry in sandbox.json("hlocache", "ls")] == ["1"]
