"""Trains a model on four devices in torch_xla's SPMD mode, beside plain PyTorch."""

import copy

import torch
import torch_xla
import torch_xla.distributed.spmd as xs
from torch_xla import runtime
from torch_xla.distributed.spmd import XLAShardedTensor

runtime.use_spmd()
assert runtime.global_runtime_device_count() == 4
mesh = xs.Mesh([0, 1, 2, 3], (2, 2), ("data", "model"))

torch.manual_seed(0)
plain = torch.nn.Sequential(
    torch.nn.Embedding(51, 16), torch.nn.Linear(16, 30), torch.nn.GELU(), torch.nn.Linear(30, 5)
)
model = copy.deepcopy(plain).to(torch_xla.device())
xs.mark_sharding(model[0].weight, mesh, (("data", "model"), None))  # Its tiles are uneven.
xs.mark_sharding(model[1].weight, mesh, ("model", None))
xs.mark_sharding(model[3].weight, mesh, (None, "model"))
optimizers = [torch.optim.Adam(each.parameters(), lr=0.01) for each in (plain, model)]


def train(network, optimizer, tokens, labels):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(network(tokens), labels)
    loss.backward()
    optimizer.step()
    return loss


for _ in range(3):
    batch = torch.randint(51, (14,)), torch.randint(5, (14,))
    sharded = [each.to(torch_xla.device()) for each in batch]
    for each in sharded:
        xs.mark_sharding(each, mesh, ("data",))
    expected, loss = train(plain, optimizers[0], *batch), train(model, optimizers[1], *sharded)
    torch_xla.sync()
    torch.testing.assert_close(loss.cpu(), expected)
for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
    torch.testing.assert_close(ours.cpu(), theirs, atol=1e-4, rtol=1e-3)
print(*(tuple(shard.data.shape) for shard in XLAShardedTensor(model[1].weight).local_shards))
