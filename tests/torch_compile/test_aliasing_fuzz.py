"""Random programs of views, in-place ops and reductions, on inputs that share memory.

Eager PyTorch is the judge. Its tracer does not keep the meaning of every such program, so a
difference counts only if the `aot_eager` backend, which runs the traced graph, has none there.
"""

import random

import pytest
import torch

VIEWS = [
    "{x}.transpose(0, -1)",
    "{x}[{n}:]",
    "{x}[..., {n}::2]",
    "{x}[..., :-1]",
    "{x}[{n}]",
    "{x}[..., -1]",
    "{x}.view(-1)",
    "{x}.reshape(2, -1)",
    "{x}.unsqueeze({n})",
    "{x}.diagonal({n})",
    "{x}.unfold(-1, 2, 2)",
    "{x}.split(2, -1)[{n}]",
    "{x}.unbind()[{n}]",
    "{x}.detach()",
]
STRIDED_VIEWS = [
    "{x}.as_strided((2, 2), (3, 1))",
    "{x}.as_strided((2, 3), (1, 4), {k})",
    "{x}.as_strided((2, 2), (2, 3), {k})",
    "{x}.as_strided((3,), ({k} + 1,))",
]
VALUES = [
    "{x} * 2 + {y}.sum()",
    "{x}.clone()",
    "{x}.contiguous()",
    "{x}.sum(-1)",
    "{x}.unfold(0, 2, 1) + 1",
    "{x}.as_strided((3, 2), (1, 1)).clone()",
    "{x}.expand(2, *{x}.shape) - 1",
    "{x}.select_scatter({x}[0] - 3, 0, -1)",
    "{x}.slice_scatter({x}[..., 1::2] * 2, -1, 1, None, 2)",
    "{x}.as_strided_scatter({y}.sum().expand(2, 2), (2, 2), (1, 3), {k})",
    "{x}.new_empty_strided((2, 3), (7, 2)).copy_({y}.sum())",
]
UPDATES = [
    "{x}.add_({k})",
    "{x}.neg_()",
    "{x}.sub_({y}.sum())",
    "{x}.fill_({k})",
    "{x}.copy_({y}.amax())",
    "{x}.copy_({x}.flip(0))",
    "{x}[{n}].mul_(2)",
    "{x}[..., 1:3].zero_()",
    "{x}.index_put_((i,), {y}.sum(), accumulate=True)",
    "{x}.index_fill_(-1, i, {k})",
    "{x}.index_copy_(0, i, {x}[:2] * 3)",
    "{x}[:, i] = {x}[:, :2] * 2",
    "{x}[i, ..., i] += 1",
    "{x}.as_strided((2,), (3,)).mul_(2)",
    "{x}.masked_fill_({x} > {k}, -1)",
]
INPUTS = [
    "shared",
    "shared.t()",
    "shared[1:]",
    "shared[:, 2:]",
    "shared[::2, 1::2]",
    "shared.view(2, 3, 6)[1]",
    "shared.view(3, 4, 3).permute(2, 0, 1)",
    "shared + 1",
    "(shared + 2).t()",
    "(shared + 3)[2:, 1:5]",
]


def function_of(lines, results):
    source = "\n    ".join(["def program(v0, v1, i):", *lines, f"return {', '.join(results)},"])
    scope = {}
    exec(source, scope)
    return source, scope["program"]


def outcome(function, inputs, differentiates):
    """Gives all that a caller can see, with the gradient in a form that does not round."""
    leaf = torch.arange(36.0, dtype=torch.float64).view(6, 6).requires_grad_(differentiates)
    shared = leaf * 1
    arguments = [eval(each, {"shared": shared}) for each in inputs]
    results = function(*arguments, torch.tensor([1, 0]))
    tensors = [shared, *arguments, *results]
    memory = [x.untyped_storage().data_ptr() if x.numel() else 0 for x in tensors]
    seen = {
        "elements": [x.tolist() for x in tensors],
        "strides": [
            [s for s, n in zip(x.stride(), x.shape, strict=True) if n > 1]
            for x in tensors
            if x.numel()
        ],
        "offsets": [x.storage_offset() for x in tensors if x.numel()],
        "aliases": [memory.index(each) for each in memory],
        "changed": [x._version > 0 for x in [shared, *arguments]],
    }
    if differentiates:
        total = sum((x.flatten() * torch.arange(x.numel())).sum() for x in tensors)
        seen["gradient"] = torch.autograd.grad(total, leaf)[0].tolist()
    return seen


def attempt(function, *args):
    try:
        return outcome(function, *args)
    except (RuntimeError, IndexError, AssertionError, ValueError):
        return None


def generate(rng, *args):
    """Grows a program by lines that eager PyTorch accepts."""
    lines, names, read_only = [], ["v0", "v1"], set()
    while len(lines) < 7:
        forms = rng.choice([VIEWS, VIEWS, STRIDED_VIEWS, VALUES, UPDATES, UPDATES, UPDATES])
        x, y = rng.choice(names[-3:]), rng.choice(names)
        line = rng.choice(forms).format(x=x, y=y, n=rng.randrange(2), k=rng.randrange(9))
        new = [] if forms is UPDATES else [f"v{len(names)}"]
        line = " = ".join([*new, line])
        if forms is UPDATES and x in read_only:
            continue
        if reads_only_elements([*lines, line], names + new, *args):
            lines.append(line)
            names += new
            # The tracer refuses most writes through as_strided.
            if forms is STRIDED_VIEWS or (forms is VIEWS and x in read_only):
                read_only.update(new)
    return function_of(lines, rng.sample(names, min(len(names), 3)))


def reads_only_elements(lines, names, *args):
    """Memory that nothing has written then holds NaN, which equals nothing."""
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (attempt(function_of(lines, names)[1], *args) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    return first is not None and first == second


def counts(seed):
    """Fails if hlod is wrong, and otherwise says whether the program was one to judge by."""
    rng = random.Random(seed)
    args = rng.choices(INPUTS, k=2), rng.random() < 0.3
    is_dynamic = rng.random() < 0.2
    source, program = generate(rng, *args)

    def compiled(backend):
        torch.compiler.reset()
        return torch.compile(program, backend=backend, dynamic=is_dynamic, fullgraph=True)

    expected = outcome(program, *args)
    if attempt(compiled("hlod"), *args) == expected:
        return True
    traced = attempt(compiled("aot_eager"), *args)
    if traced is None:
        return False
    actual = outcome(compiled("hlod"), *args)
    for aspect, items in expected.items():
        for ours, theirs, eagers in zip(actual[aspect], traced[aspect], items, strict=True):
            assert ours == eagers or theirs != eagers, f"{aspect}, seed {seed}: {args}\n{source}"
    return True


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 50), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_programs_see_what_they_see_in_eager(seeds):
    assert sum(map(counts, seeds)) > len(seeds) / 2
