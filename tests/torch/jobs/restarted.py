"""Adds up the ranks' numbers, and then fails unless torchrun has restarted it once."""

import os
import sys

import torch
import torch_xla
import torch_xla.core.xla_model as xm

total = xm.all_reduce(xm.REDUCE_SUM, torch.tensor(1.0 + int(os.environ["RANK"])).to("xla"))
torch_xla.sync()
os.write(sys.stdout.fileno(), f"{total.item()}\n".encode())
sys.exit(os.environ["TORCHELASTIC_RESTART_COUNT"] == "0")
