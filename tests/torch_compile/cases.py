"""Tables of one-line cases, which are compiled together because a compile is what takes time."""

import math

import torch
from against_eager import compiled


def edges(dtype):
    """The values at which ops tend to go wrong."""
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype.is_complex:
        return torch.tensor([1, -1, 2j, -2 + 0.5j, 3 - 4j, 0.1 + 0.2j], dtype=dtype)
    if dtype.is_floating_point:
        finite = [-100, -7.5, -3, -2.5, -1, -0.5, -0.0, 0, 0.1, 0.5, 1, 1.5, 3, 25.3, 1e4]
        return torch.tensor([-math.inf, *finite, math.inf, math.nan], dtype=dtype)
    limits = torch.iinfo(dtype)
    return torch.tensor([limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 12, 70, limits.max]).to(dtype)


def check_cases(cases, tolerances=None, **inputs):
    """Each case is an expression of the inputs. Semicolons or lines separate the cases."""
    cases = [case.strip() for case in cases.replace("\n", ";").split(";") if case.strip()]
    names = {"torch": torch, "F": torch.nn.functional, "special": torch.special, "inf": math.inf}
    function = eval(f"lambda {', '.join(inputs)}: [{', '.join(cases)}]", names)
    actual, expected = (
        dict(zip(cases, each(*inputs.values()), strict=True))
        for each in (compiled(function), function)
    )
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances or {})
