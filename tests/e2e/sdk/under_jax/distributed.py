"""One of two processes, each of which has two devices: distributed.py COORDINATOR NUMBER."""

import sys

import jax
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from peer import assert_close, normal

address, own = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(address, 2, own, coordinator_bind_address=address)
assert (jax.devices()[0].device_kind, jax.process_index(), jax.device_count()) == ("hlod", own, 4)

X, W = normal(8, 4), normal(4, 4, seed=1)
mesh = Mesh(jax.devices(), "x")
x = jax.make_array_from_process_local_data(NamedSharding(mesh, P("x")), X[4 * own : 4 * own + 4])

assert_close(jax.jit(lambda x: (x @ W).sum(0))(x), (X @ W).sum(0))
total = jax.shard_map(lambda x: lax.psum(x, "x"), mesh=mesh, in_specs=P("x"), out_specs=P())
assert_close(jax.jit(total)(x), X.reshape(4, 2, 4).sum(0))
assert_close(jax.pmap(lambda x: lax.pmax(x, "i"), "i")(W[2 * own : 2 * own + 2])[0], W.max(0))
assert_close(multihost_utils.process_allgather(X[own]), X[:2])
assert_close(jax.jit(lambda x: x + own)(X), X + np.float32(own))

# The first call of a loop is queued. The short call after it must not overtake its collectives.
means = jax.pmap(
    lambda x, n: lax.fori_loop(0, n, lambda _, x: lax.pmean(x, "i"), x), "i", in_axes=(0, None)
)
sums = jax.pmap(lambda x: lax.psum(x, "i"), "i")
rows = W[2 * own : 2 * own + 2]
sums(rows)
queued, short = means(rows, 20), sums(rows)
assert_close((queued[0], short[0]), (W.mean(0), W.sum(0)))

calls = []
negated = jax.jit(lambda x: jax.pure_callback(lambda x: calls.append(own) or -x, x, x).sum(0))(x)
assert_close(negated, -X.sum(0))
assert calls == [0] * (own == 0)
jax.distributed.shutdown()
