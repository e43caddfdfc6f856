"""Gives `Lowered.cost_analysis()` an answer, which JAX withholds from every plugin."""

import functools
from typing import Any

import jax

from hlod_jax._lowering import is_hlod
from hlod_jax._private import private


def register() -> None:
    computation = private("interpreters.pxla", "MeshComputation")
    analyze = private("lib", "_jax").hlo_module_cost_analysis
    original = computation.cost_analysis

    @functools.wraps(original)
    def cost_analysis(self: Any) -> Any:
        if not is_hlod(self.compile_args["backend"]):
            return original(self)
        # A lowered function has not met a compiler yet, so jaxlib's own count holds for hlod too.
        return analyze(jax.devices("cpu")[0].client, self.hlo().as_hlo_module())

    computation.cost_analysis = cost_analysis
