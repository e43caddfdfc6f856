"""One process of a job that trains a fully sharded model, and prints its losses.

sharded_step.py COORDINATOR PROCESSES NUMBER WIDTH [--spare-megabytes N] [--deserter NUMBER]
"""

import argparse
import json
import os
import re
import resource
import signal
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding

LAYERS = 16

parser = argparse.ArgumentParser()
parser.add_argument("coordinator")
for name in ("processes", "number", "width", "--spare-megabytes", "--deserter"):
    parser.add_argument(name, type=int)
args = parser.parse_args()
if args.processes > 1:
    jax.distributed.initialize(
        args.coordinator, args.processes, args.number, coordinator_bind_address=args.coordinator
    )
rows = NamedSharding(Mesh(jax.devices(), "x"), jax.P("x"))


def draw(seed, height):
    return jax.random.normal(jax.random.key(seed), (height, args.width)) / args.width**0.5


def step(weights, x):
    def loss(weights):
        h = x
        for w in weights:
            h = jax.lax.with_sharding_constraint(h + jnp.tanh(h @ w) / 4, rows)
        return (h * h).sum(1).mean()

    value, gradients = jax.value_and_grad(loss)(weights)
    return [w - g / 2 for w, g in zip(weights, gradients, strict=True)], value


draw = jax.jit(draw, static_argnums=1, out_shardings=rows)
x = draw(LAYERS, 64).block_until_ready()  # This starts the daemon, which the limit is not for.
if args.spare_megabytes:
    used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (used + (args.spare_megabytes << 20),) * 2)

losses = []
try:
    weights = [draw(layer, args.width) for layer in range(LAYERS)]
    for _ in range(2):
        weights, loss = jax.jit(step)(weights, x)
        losses.append(float(loss))
        if args.deserter == args.number:
            os.kill(os.getpid(), signal.SIGKILL)
except jax.errors.JaxRuntimeError as error:
    print(json.dumps(str(error)), flush=True)
    os._exit(0)  # JAX's own shutdown would wait for the rank that is gone.
print(json.dumps(losses), flush=True)
