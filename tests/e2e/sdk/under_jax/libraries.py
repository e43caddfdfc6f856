"""JAX's libraries run unchanged. The process has two devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from peer import assert_as_on_cpu, assert_close, normal


def assert_on_hlod(array):
    assert {device.device_kind for device in array.devices()} == {"hlod"}


def test_numpyro_samples_a_chain_on_each_device():
    import numpyro
    from numpyro.distributions import Normal

    data = normal(100) + 3

    def model():
        numpyro.sample("data", Normal(numpyro.sample("mean", Normal(0, 10))), obs=data)

    sampler = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=100, num_samples=200, num_chains=2, progress_bar=False
    )
    sampler.run(jax.random.key(0))
    chains = sampler.get_samples(group_by_chain=True)["mean"]
    assert_on_hlod(chains)
    assert len(chains.devices()) == 2
    np.testing.assert_allclose(np.asarray(chains).mean(1), data.mean(), atol=0.05)


def test_diffrax_solves_a_stiff_equation_and_raises_its_errors():
    import diffrax

    rates = np.float32([1, 1000])

    @jax.jit
    def solve(end):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, _: -rates * y),
            diffrax.ImplicitEuler(),
            0,
            end,
            0.01,
            jnp.ones(2),
            stepsize_controller=diffrax.PIDController(1e-3, 1e-3),
            max_steps=500,
        ).ys[0]

    state = solve(1.0)
    assert_on_hlod(state)
    assert_close(state, np.exp(-rates), 2e-2)
    # As on XLA, a function that has run before may report its failure as a ValueError.
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match="maximum number of solver steps"
    ):
        solve(np.inf).block_until_ready()


def test_finufft_runs_handlers_that_it_registers_after_the_backend_has_started():
    jax.devices()
    import jax_finufft as finufft

    points, values = np.sin(normal(50)) * 3, (normal(50, seed=1) + 1j).astype(np.complex64)

    def power(points):
        return (abs(finufft.nufft1(16, values, points, eps=1e-5)) ** 2).mean()

    assert_as_on_cpu(jax.jit(jax.value_and_grad(power)), points, tolerance=1e-3)


def test_a_flax_model_trains_to_the_same_losses():
    import flax.linen as nn
    import optax

    class Classifier(nn.Module):
        @nn.compact
        def __call__(self, images):
            x = nn.max_pool(nn.relu(nn.Conv(8, (3, 3))(images)), (2, 2), (2, 2))
            x = nn.LayerNorm()(x.reshape(len(x), -1))
            return nn.Dense(4)(nn.Dropout(0.1, deterministic=False)(x))

    model, optimizer = Classifier(), optax.adam(1e-2)
    images, labels = normal(16, 8, 8, 3), np.arange(16) % 4

    def objective(weights, key):
        logits = model.apply(weights, images, rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def start():
        weights = model.init(jax.random.key(0), images)
        return weights, optimizer.init(weights)

    @jax.jit(donate_argnums=(0, 1))
    def step(weights, state, number):
        value, gradient = jax.value_and_grad(objective)(weights, jax.random.key(number))
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(weights, updates), state, value

    def train():
        weights, state = start()
        losses = []
        for number in range(20):
            weights, state, value = step(weights, state, number)
            losses.append(value)
        assert losses[-1] < losses[0] / 2
        return losses

    assert_as_on_cpu(train, tolerance=1e-3)
