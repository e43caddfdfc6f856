"""Fine-tunes ResNet-18 on several ranks, to tell the directions of stripes apart.

torchrun --nproc_per_node 2 fine_tune.py

The ranks share a daemon, which compiles each graph once for all of them.
"""

import argparse
import math
from pathlib import Path

import timm
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

CLASSES, BATCH, SIDE = 4, 8, 64


def stripes(generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives noisy images, and the direction of each one's stripes."""
    labels = torch.randint(CLASSES, (BATCH,), generator=generator)
    angles = (labels * math.pi / CLASSES).view(-1, 1, 1, 1)
    across = torch.arange(SIDE) * angles.cos() + torch.arange(SIDE)[:, None] * angles.sin()
    noise = torch.randn(BATCH, 3, SIDE, SIDE, generator=generator)
    return (across / 2).sin() + noise / 2, labels


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes ResNet-18 on several ranks.")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--eager", action="store_true", help="run without compiling, to compare")
    parser.add_argument("--save", type=Path, help="a file for the weights")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=CLASSES)
    parallel = torch.compile(DistributedDataParallel(model), backend="hlod", disable=args.eager)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    generator = torch.Generator().manual_seed(dist.get_rank())
    for step in range(args.steps):
        images, labels = stripes(generator)
        loss = torch.nn.functional.cross_entropy(parallel(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
    if args.save and dist.get_rank() == 0:
        torch.save(model.state_dict(), args.save)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
