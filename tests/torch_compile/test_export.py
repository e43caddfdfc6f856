"""hlod.torch.export: what it writes gives eager's results, without PyTorch."""

import copy
import errno
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.torch
import torch
from e2e.conftest import BUILD
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch.utils import _pytree as pytree

import hlod
from hlod.torch._export import safetensors as writer


class Transformer(nn.Module):
    """It has a tied weight, a buffer that is not persistent, and a constant."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(32, 16)
        self.norm = nn.LayerNorm(16)
        self.attend = nn.Linear(16, 48)
        self.head = nn.Linear(16, 32, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("positions", torch.randn(12, 16), persistent=False)

    def forward(self, tokens):
        x = self.embed(tokens) + self.positions[: tokens.shape[1]]
        q, k, v = self.attend(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + heads.transpose(1, 2).flatten(2) * torch.tensor([0.5, 0.25] * 8, dtype=x.dtype)
        return {"logits": self.head(functional.gelu(x))}


def cnn():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 4),
    )
    model(torch.randn(4, 3, 12, 12))  # This moves the running statistics.
    return model.eval()


class Function(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def export(box, model, *inputs, dynamic_shapes=None, **options):
    program = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    hlod.torch.export(program, box.folder / "model.hlox", **options)
    return box.folder / "model.hlox"


def save_inputs(box, *inputs):
    raw = [x.view(torch.int16).numpy().view("V2") if is_bf16(x) else x.numpy() for x in inputs]
    np.savez(box.folder / "in.npz", *raw)


def is_bf16(x):
    return x.dtype == torch.bfloat16


def hloc_run(box, *inputs, flags=()):
    save_inputs(box, *inputs)
    box.run("hloc", "run", "model.hlox", "--inputs", "in.npz", "--outputs", "out.npz", *flags)
    return [
        torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
        if x.dtype == "V2"
        else torch.from_numpy(x)
        for x in np.load(box.folder / "out.npz").values()
    ]


def check(box, model, *inputs, flags=(), **tolerances):
    with torch.no_grad():
        expected = pytree.tree_leaves(model(*inputs))
    tolerances = {"rtol": 1e-4, "atol": 1e-4} | tolerances
    torch.testing.assert_close(hloc_run(box, *inputs, flags=flags), expected, **tolerances)


def names(box, side):
    return [each["name"] for each in box.json("hloc", "inspect", "model.hlox")["model"][side]]


def written(box):
    return {x.name: x.read_bytes() for x in box.folder.iterdir() if "model" in x.name} | {
        x.name: None for x in box.folder.glob(".*")
    }


def test_a_cnn_runs_through_hloc_and_from_c(box):
    model, images = cnn(), torch.randn(2, 3, 12, 12)
    path = export(box, model, images)
    check(box, model, images)
    done = box.run(BUILD / "tests" / "run_model", path, input=images.numpy().tobytes(), text=False)
    actual = torch.frombuffer(bytearray(done.stdout), dtype=torch.float32)
    torch.testing.assert_close(actual.view(2, 4), model(images))
    stored = safetensors.torch.load_file(box.folder / "model.safetensors")
    torch.testing.assert_close(stored, dict(model.state_dict()), rtol=0, atol=0)


def test_a_transformer_takes_any_checkpoint_of_its_own(box, compiles):
    model, tokens = Transformer().eval(), torch.randint(32, (2, 12))
    export(box, model, tokens)
    check(box, model, tokens)
    assert (names(box, "inputs"), names(box, "outputs")) == (["tokens"], ["output.logits"])
    stored = safetensors.torch.load_file(box.folder / "model.safetensors")
    assert stored.keys() == model.state_dict().keys() - {"head.weight"}

    tuned = copy.deepcopy(model)
    for parameter in tuned.parameters():
        nn.init.normal_(parameter, std=0.3)
    safetensors.torch.save_model(tuned, box.folder / "model.safetensors")
    check(box, tuned, tokens)
    # Neither the weights nor the other tensors are in what the daemon gets.
    tuned.positions.normal_()
    with pytest.raises(hlod.Error, match="no part of an earlier export"):
        export(box, model, tokens)
    (box.folder / "model.safetensors").unlink()
    export(box, model, tokens)
    (box.folder / "model.safetensors").chmod(0o600)
    export(box, tuned, tokens)
    check(box, tuned, tokens)
    assert compiles[0] == compiles[2]
    assert (box.folder / "model.safetensors").stat().st_mode & 0o777 == 0o600

    tokens[1, 3] = 32
    save_inputs(box, tokens)
    done = box.run("hloc", "run", "model.hlox", "--inputs", "in.npz", "--outputs", "bad", code=1)
    assert "out of range" in done.stderr
    assert f"{__file__}:" in done.stderr
    assert not (box.folder / "bad").exists()


def test_examples_choose_only_the_sizes(box):
    class Mix(nn.Module):
        def forward(self, a, *, b, c):
            return a - 2 * b + 4 * c

    a, b, c = torch.randn(3, 2).unbind()
    sizes = {name: [Dim.AUTO] for name in "abc"}
    program = torch.export.export(Mix(), (a,), {"b": b, "c": c}, dynamic_shapes=sizes)
    same = torch.zeros(2)
    path = box.folder / "model.hlox"
    hlod.torch.export(program, path, args=(same,), kwargs={"c": same, "b": same})
    (result,) = hlod.load(path).run(a.numpy(), b.numpy(), c.numpy())
    np.testing.assert_allclose(result, a - 2 * b + 4 * c, rtol=1e-6)
    for wrong in "", box.folder / "model.safetensors":
        with pytest.raises(hlod.Error, match=r"path of a \.hlox file"):
            hlod.torch.export(program, wrong)


@pytest.mark.slow
def test_bf16(box):
    model, tokens = Transformer().eval().bfloat16(), torch.randint(32, (2, 12))
    export(box, model, tokens)
    check(box, model, tokens, rtol=0.03, atol=0.1)
    model, images = cnn().bfloat16(), torch.randn(2, 3, 12, 12).bfloat16()
    export(box, model, images)
    check(box, model, images, rtol=0.02, atol=0.02)


@pytest.mark.slow
def test_arrays_are_row_major_whatever_the_strides_were(box):
    model = cnn()[:3].to(memory_format=torch.channels_last)
    images = torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last)
    export(box, model, images, level="eager", target="cpu:portable")
    check(box, model, images)
    loaded = hlod.load(box.folder / "model.hlox")
    assert (loaded.level, loaded.target) == ("eager", "cpu:portable")


@pytest.mark.slow
def test_dynamic_sizes_are_those_given_or_else_the_examples(box):
    model, tokens = Transformer().eval(), torch.randint(32, (2, 5))
    sizes = [{0: Dim("batch"), 1: Dim("length", max=11)}]
    program = torch.export.export(model, (tokens,), dynamic_shapes=sizes)
    torch.export.save(program, box.folder / "saved.pt2")
    for each in program, torch.export.load(box.folder / "saved.pt2"):
        hlod.torch.export(each, box.folder / "model.hlox")
        check(box, model, tokens)
        other = torch.randint(32, (1, 9))
        hlod.torch.export(each, box.folder / "model.hlox", args=(other,))
        check(box, model, other)
        assert len(safetensors.torch.load_file(box.folder / "model.safetensors")) == 5
        for wrong in [tokens.repeat(1, 3)], [tokens[0]], [tokens.int()], [tokens, tokens]:
            with pytest.raises(hlod.Error, match="does not take these inputs"):
                hlod.torch.export(each, box.folder / "model.hlox", args=wrong)


class Pair(NamedTuple):
    same: torch.Tensor
    size: int


@pytest.mark.slow
def test_pytrees_are_flattened_and_only_tensors_are_inputs(box):
    def forward(pair, times, unused, *, mode, extra):
        y = pair["b"] * times - pair["a"] + extra if mode == "sum" else None
        return {"y": y, "rest": [None, Pair(extra, y.shape[0]), "text", 0.5, True]}

    a, b, extra = torch.randn(3, 4)
    args, kwargs = ({"b": b, "a": a}, 3, torch.ones(1)), {"mode": "sum", "extra": extra}
    program = torch.export.export(Function(forward), args, kwargs)
    hlod.torch.export(program, box.folder / "model.hlox")
    assert names(box, "inputs") == ["pair_b", "pair_a", "unused", "extra"]
    rest = ["1.same", "1.size", "3", "4"]
    assert names(box, "outputs") == ["output.y", *[f"output.rest.{name}" for name in rest]]
    numbers = [torch.tensor(4), torch.tensor(0.5, dtype=torch.float64), torch.tensor(True)]
    actual = hloc_run(box, b, a, torch.ones(1), extra)
    torch.testing.assert_close(actual, [b * 3 - a + extra, extra, *numbers])


@pytest.mark.slow
def test_what_the_program_updates_is_passed_in_and_returned(box):
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.randn(3))
            self.register_buffer("total", torch.ones(3))
            self.register_buffer("calls", torch.tensor(0), persistent=False)

        def forward(self, x):
            self.calls += 1
            self.total[1:] += x.mul_(2)[1:]
            return self.total * self.scale / self.calls

    model = Accumulator()
    loaded = hlod.load(export(box, model, torch.randn(3)))
    assert names(box, "inputs") == ["x", "total", "calls"]
    assert names(box, "outputs") == ["output", "new x", "new total", "new calls"]
    state = [np.ones(3, np.float32), np.int64(0)]
    for x in torch.randn(3, 3):
        y, new_x, *state = loaded.run(x.numpy(), *state, donate=[1, 2])
        expected = [model(x), x, model.total, model.calls]
        torch.testing.assert_close(list(map(torch.from_numpy, [y, new_x, *state])), expected)


@pytest.mark.slow
def test_a_cache_that_no_module_owns_is_state_too(box):
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.zeros(3, 2))
            self.caches = [self.keys, torch.ones(3, 2)]

        def forward(self, position, x):
            return sum(cache.index_copy_(0, position, x) for cache in self.caches)

    model = Decoder()
    loaded = hlod.load(export(box, model, torch.tensor([0]), torch.ones(1, 2)))
    assert names(box, "inputs")[:3] == ["position", "x", "keys"]
    stored = safetensors.torch.load_file(box.folder / "model.safetensors")
    torch.testing.assert_close(stored, {"keys": torch.zeros(3, 2)})
    state = [x.numpy().copy() for x in model.caches]
    for position in torch.arange(3).unsqueeze(1):
        x = torch.randn(1, 2)
        y, *state = loaded.run(position.numpy(), x.numpy(), *state)
        torch.testing.assert_close(torch.from_numpy(y), model(position, x))


@pytest.mark.slow
def test_an_op_with_an_effect_makes_its_check(box):
    loaded = hlod.load(export(box, Function(lambda x: torch.linalg.inv(x)), torch.eye(2)))
    assert loaded.run(np.float32([[2, 0], [0, 4]]))[0].tolist() == [[0.5, 0], [0, 0.25]]
    with pytest.raises(hlod.Error, match="singular"):
        loaded.run(np.zeros((2, 2), np.float32))


@pytest.mark.slow
def test_checks_may_be_left_out_and_must_be_on_a_gpu(box):
    model, tokens = nn.Embedding(4, 2), torch.tensor([1, 3])
    with pytest.raises(hlod.Error, match="checks=False"):
        export(box, model, tokens, target="cuda:sm_90")
    export(box, model, tokens, target="cuda:sm_90", checks=False)
    assert box.json("hloc", "inspect", "model.hlox")["target"] == "cuda:sm_90"
    export(box, model, tokens, checks=False)
    assert hloc_run(box, torch.tensor([1, 7]))[0][0].equal(model.weight[1])


@torch.library.custom_op("hlod_test::only_in_pytorch", mutates_args=())
def only_in_pytorch(x: torch.Tensor) -> torch.Tensor:
    return x + 1


only_in_pytorch.register_fake(torch.empty_like)


@pytest.mark.slow
def test_a_failure_leaves_the_earlier_files(box, monkeypatch):
    def forward(x):
        return only_in_pytorch(x)

    def fill_the_disk(file, tensors):
        if tensors:
            raise OSError(errno.ENOSPC, "No space left on device")

    x = torch.randn(2)
    export(box, nn.Linear(2, 2), x)
    before = written(box)
    line = forward.__code__.co_firstlineno + 1
    with pytest.raises(hlod.Error, match=f"only_in_pytorch.* at {__file__}:{line}"):
        export(box, Function(forward), x)
    with pytest.raises(hlod.Error, match=r"aten\.nonzero"):
        export(box, Function(lambda x: x.nonzero()), x)
    with pytest.raises(hlod.Error, match=r"dropout.* random numbers"):
        export(box, nn.Dropout(), x)
    with pytest.raises(hlod.Error, match="weight has no data"):
        export(box, nn.Linear(2, 2, device="meta"), x.to("meta"))
    with pytest.raises(hlod.Error, match="not a Linear"):
        hlod.torch.export(nn.Linear(2, 2), box.folder / "model.hlox")
    monkeypatch.setattr(writer, "write", fill_the_disk)
    with pytest.raises(hlod.Error, match=r"model\.safetensors: No space left"):
        export(box, nn.Linear(2, 3), x)
    assert written(box) == before


def test_a_checkpoint_from_elsewhere_is_not_replaced(box):
    safetensors.torch.save_file({"w": torch.ones(1)}, box.folder / "model.safetensors")
    before = written(box)
    with pytest.raises(hlod.Error, match="no part of an earlier export"):
        export(box, nn.Linear(2, 2), torch.randn(2))
    assert written(box) == before


def test_tensors_are_written_aligned_and_without_a_copy(tmp_path):
    large = torch.randn(1 << 20)
    tensors = {str(each): torch.arange(3).to(each) for each in writer._DTYPES} | {
        'odd "näme"': torch.randn(2, 3).t(),
        "scalar": torch.tensor(1.5),
        "empty": torch.ones(0, 2),
        "column": torch.randn(1, 4)[:, 1],
        "conjugate": torch.randn(2, dtype=torch.complex64).conj(),
        "large": large,
    }
    with (tmp_path / "file").open("wb") as file:
        tracemalloc.start()
        writer.write(file, tensors)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < large.nbytes / 4
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "file"), tensors)
    assert (tmp_path / "file").read_bytes().index(large.numpy().tobytes()) % 64 == 0
