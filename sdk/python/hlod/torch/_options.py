"""What `options` and `mode` of torch.compile may say."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from torch import distributed

from hlod._error import Error

_LEVELS = ("eager", "0", "1", "2", "3", "auto", "tiered")
_LEVEL_OF_MODE = {"max-autotune": "3", "max-autotune-no-cudagraphs": "3"}


@dataclass(frozen=True)
class Options:
    level: str = "2"
    fallback: bool = True
    """An op with no lowering runs in PyTorch. Otherwise it is an error."""
    freeze: bool = False
    """The model's parameters and buffers will not change."""

    @classmethod
    def parse(cls, options: Mapping[str, Any], mode: str | None) -> "Options":
        names = [field.name for field in fields(cls)]
        for name, value in options.items():
            if name not in names:
                raise Error(f"hlod has no option {name!r}, only {', '.join(names)}", "usage")
            if name != "level" and not isinstance(value, bool):
                raise Error(f"the option {name} is {value!r}, but must be True or False", "usage")
        level = str(options.get("level", _LEVEL_OF_MODE.get(mode or "", cls.level)))
        if level not in _LEVELS:
            raise Error(f"the level is {level!r}, but must be one of {', '.join(_LEVELS)}", "usage")
        # The moment at which `tiered` changes level is a matter of timing, and levels round
        # differently. The ranks of a job must round alike.
        return cls(**{**options, "level": "2" if level == "tiered" and _is_rank() else level})


def _is_rank() -> bool:
    if distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_world_size() > 1)
    return os.environ.get("WORLD_SIZE", "1") != "1"
