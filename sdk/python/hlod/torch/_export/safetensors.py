"""Writes tensors in the safetensors format, which runtime/model/safetensors.h describes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import torch

from hlod._error import Error

_ALIGNMENT = 64
_OPENING = b'{"__metadata__": {"format": "pt", "producer": "hlod"}'
_DTYPES = {
    torch.bool: "BOOL",
    torch.int8: "I8",
    torch.int16: "I16",
    torch.int32: "I32",
    torch.int64: "I64",
    torch.uint8: "U8",
    torch.uint16: "U16",
    torch.uint32: "U32",
    torch.uint64: "U64",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float8_e4m3fnuz: "F8_E4M3FNUZ",
    torch.float8_e5m2: "F8_E5M2",
    torch.float8_e5m2fnuz: "F8_E5M2FNUZ",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float32: "F32",
    torch.float64: "F64",
    torch.complex64: "C64",
}


def check(name: str, tensor: torch.Tensor) -> None:
    """Refuses a tensor that `write` cannot store."""
    if tensor.dtype not in _DTYPES:
        raise Error(f"the tensor {name} has the type {tensor.dtype}, which safetensors lacks")
    if tensor.layout is not torch.strided:
        raise Error(f"the tensor {name} has the layout {tensor.layout}, which safetensors lacks")
    if tensor.untyped_storage().device.type == "meta":
        raise Error(f"the tensor {name} has no data: it is fake, or on the meta device")


def write(file: BinaryIO, tensors: Mapping[str, torch.Tensor]) -> None:
    """A tensor is copied only if it is not contiguous, and then only while it is written."""
    # The format allows no padding between tensors, so only their order can align them.
    names = sorted(tensors, key=lambda name: -_alignment_after(tensors[name]))
    header, start = bytearray(_OPENING), 0
    for name in names:
        tensor = tensors[name]
        offsets = [start, start := start + tensor.nbytes]
        entry = {"dtype": _DTYPES[tensor.dtype], "shape": tensor.shape, "data_offsets": offsets}
        header += f", {json.dumps(name)}: {json.dumps(entry)}".encode()
    header += b"}" + b" " * (-(8 + len(header) + 1) % _ALIGNMENT)
    file.write(len(header).to_bytes(8, "little") + header)
    for name in names:
        dense = tensors[name].detach().cpu().resolve_conj().resolve_neg().contiguous()
        file.write(dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy())


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8 + len(_OPENING))[8:] == _OPENING


def _alignment_after(tensor: torch.Tensor) -> int:
    size: int = tensor.nbytes | _ALIGNMENT
    return size & -size
