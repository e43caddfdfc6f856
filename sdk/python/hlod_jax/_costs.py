"""Gives `Lowered.cost_analysis()` an answer, which JAX withholds from every plugin."""

import functools
from typing import Any

from hlod_jax._lowering import PLATFORM, get_backend
from hlod_jax._private import private


def register() -> None:
    computation = private("interpreters.pxla", "MeshComputation")
    analyze = private("lib", "_jax").hlo_module_cost_analysis
    original = computation.cost_analysis

    @functools.wraps(original)
    def cost_analysis(self: Any) -> Any:
        if self.compile_args["backend"] is not get_backend(PLATFORM):
            return original(self)
        # A lowered function has not met a compiler yet, so jaxlib's own count holds for hlod too.
        return analyze(get_backend("cpu"), self.hlo().as_hlo_module())

    computation.cost_analysis = cost_analysis
