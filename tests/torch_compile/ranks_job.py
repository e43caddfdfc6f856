"""A job for torchrun: DistributedDataParallel and functional collectives, on two ranks."""

import copy
import sys

import torch
from torch import distributed, nn
from torch.distributed import _functional_collectives as collectives

import hlod


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = nn.Conv2d(3, 10_000, 3), nn.Conv2d(10_000, 32, 1)
        self.head = nn.Linear(32, 10_000)

    def forward(self, x):
        return self.head(self.narrow(self.wide(x).tanh()).relu().mean((2, 3)))


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def data_parallel():
    """Each layer fills a bucket, so Dynamo cuts the model into several graphs."""
    torch.manual_seed(0)
    model = Model().to(memory_format=torch.channels_last)
    batches = [torch.randn(2 * size, 3, 4, 4) for size in (4, 4, 3, 5)]
    expected = train(copy.deepcopy(model), batches)
    shared = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    options = {"fallback": False, "level": "tiered"}
    fast = torch.compile(shared, backend="hlod", options=options)
    actual = train(fast, [batch.chunk(2)[distributed.get_rank()] for batch in batches])
    torch.testing.assert_close(actual, expected)


def exchanges(x):
    world = distributed.group.WORLD
    total = collectives.all_reduce(x.sin(), "sum", world)
    largest = collectives.all_reduce(x * 2, "max", world)
    mixed = largest - total.exp()
    distributed.all_reduce(mixed)
    return collectives.all_gather_tensor(mixed + x, 0, world) * 2


def main():
    distributed.init_process_group("gloo")
    compile_, levels = hlod.compile, []

    def record(*args, **kwargs):
        executable = compile_(*args, **kwargs)
        levels.append(executable.level)
        return executable

    hlod.compile = record
    data_parallel()
    x = torch.arange(4.0) + distributed.get_rank()
    fast = torch.compile(exchanges, backend="hlod", fullgraph=True)
    torch.testing.assert_close(fast(x), exchanges(x))
    assert set(levels) == {"2"}
    sys.stdout.write(f"asked for {len(levels)}\n")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
