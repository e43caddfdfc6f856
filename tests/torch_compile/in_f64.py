"""Runs a script with f64 as the default type. Training in f32 magnifies any rounding too soon."""

import runpy
import sys

import torch

torch.set_default_dtype(torch.float64)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
