"""Every rank checks each collective against plain PyTorch, which can work out all ranks' inputs."""

import os
import sys
from pathlib import Path

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr

SHAPES = [(8, 3), (4,), (512, 600), (12, 2, 5), (16, 1)]  # The third overflows a bucket of 1 MB.


def of_rank(rank, shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-9, 10, shape, generator=torch.Generator().manual_seed(rank)).to(dtype)


def own(shape, dtype=torch.float32):
    return of_rank(xr.global_ordinal(), shape, dtype).to("xla")


def of_all(shape, dtype=torch.float32):
    return [of_rank(rank, shape, dtype) for rank in range(xr.world_size())]


def bucketed_reduce_scatter(rank, ranks):
    expected = [sum(of_all(shape)).chunk(ranks)[rank] / 2 for shape in SHAPES]
    for megabytes in (0, 1, 160):
        for output in (None, [torch.zeros_like(shard, device="xla") for shard in expected]):
            inputs = [own(shape) for shape in SHAPES]
            shards = xm.reduce_scatter_bucketized(
                xm.REDUCE_SUM, inputs, 0.5, 0, ranks, output=output, bucket_cap_mb=megabytes
            )
            yield shards, expected


def coalesced_all_gather(rank, ranks):
    for shapes in (SHAPES[:1], SHAPES):
        expected = [torch.cat(of_all(shape, torch.bfloat16)) for shape in shapes]
        for output in (None, [torch.zeros_like(whole, device="xla") for whole in expected]):
            inputs = [own(shape, torch.bfloat16) for shape in shapes]
            yield xm.all_gather(inputs, output=output, pin_layout=False), expected


def all_reduce(rank, ranks):
    types = (torch.float32, torch.bfloat16, torch.int64)
    mixed = xm.all_reduce(xm.REDUCE_SUM, [own((5, 3), dtype) for dtype in types])
    yield mixed, [sum(of_all((5, 3), dtype)) for dtype in types]
    yield xm.all_reduce(xm.REDUCE_MAX, own((7,))), torch.stack(of_all((7,))).amax(0)
    if ranks == 4:
        pair = of_all((7,))[rank % 2 :: 2]
        yield xm.all_reduce(xm.REDUCE_SUM, own((7,)), groups=[[0, 2], [1, 3]]), sum(pair)


def exchanges(rank, ranks):
    everyone = of_all((4, 3))
    yield xm.all_gather(own((4, 3)), dim=1), torch.cat(everyone, 1)
    pieces = [whole.chunk(ranks)[rank] for whole in everyone]
    yield xm.all_to_all(own((4, 3)), 0, 1, ranks), torch.cat(pieces, 1)
    ring = [[source, (source + 1) % ranks] for source in range(ranks)]
    yield xm.collective_permute(own((4, 3)), ring), everyone[rank - 1]
    tensors = [own((4, 3))]
    xm.collective_broadcast(tensors, root_ordinal=ranks - 1)
    yield tensors, everyone[-1:]


def objects(rank, ranks):
    yield xm.mesh_reduce("squares", rank * rank, list), [other**2 for other in range(ranks)]


def local_addresses():
    """Of this process's TCP sockets, in the kernel's hexadecimal."""
    links = {os.path.realpath(link).rpartition("/")[2] for link in Path("/proc/self/fd").iterdir()}
    tables = Path("/proc/self/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in links}


def check(rank):
    ranks = xr.world_size()
    assert (xr.global_ordinal(), xr.local_ordinal()) == (rank, rank)
    assert torch_xla.real_devices() == [f"HLOD:{rank}"]
    for cases in (bucketed_reduce_scatter, coalesced_all_gather, all_reduce, exchanges, objects):
        for ours, theirs in cases(rank, ranks):
            torch_xla.sync()
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_device=False)
    assert local_addresses() <= {"0100007F"}
    os.write(sys.stdout.fileno(), f"rank {rank} of {ranks} agrees\n".encode())


if __name__ == "__main__":
    torch_xla.launch(check, start_method="fork")  # Spares each rank the import of torch.
