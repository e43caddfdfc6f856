"""A large constant is stored once, and is held at most twice by the daemon and by a worker."""

from pathlib import Path

import numpy as np
import pytest

from daemon_tools import compile_text, counter, foreground_daemon, scaling, workers
from service_tools import grpc_command

MEGABYTES = 64
# The number of a type, and that of the field of a literal that holds its elements.
NUMBERS = {"u8": (6, 3), "s32": (4, 4), "f32": (11, 8)}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def proto_of(element, count, packed, minor_to_major=()):
    """An HloModuleProto that adds a constant of count // 1000 by 1000 elements to its argument."""
    type_number, elements_number = NUMBERS[element]
    shape = field(2, type_number) + field(3, count // 1000) + field(3, 1000)
    layout = field(5, b"".join(field(1, dimension) for dimension in minor_to_major))
    literal = field(8, field(1, shape + layout) + field(elements_number, packed))
    entry = field(5, 1) + field(6, 3)
    for id_, (opcode, rest) in enumerate(
        [(b"parameter", b""), (b"constant", literal), (b"add", field(36, 1) + field(36, 2))], 1
    ):
        entry += field(2, field(2, opcode) + field(3, shape) + field(35, id_) + rest)
    return field(1, b"large") + field(6, 1) + field(3, entry)


def large_module(form):
    size = MEGABYTES * 10**6
    noise = np.random.default_rng(0).bytes(size)
    if form == "text":
        row = "{" + ",".join(str(i % 10) for i in range(1000)) + "}"
        shape = f"s64[{size // 8000},1000]"
        return (
            f"HloModule large\nENTRY main {{\n  x = {shape} parameter(0)\n"
            f"  c = {shape} constant({{{','.join([row] * (size // 8000))}}})\n"
            f"  ROOT y = {shape} add(x, c)\n}}\n"
        )
    if form == "varints":
        varints = np.frombuffer(noise, np.uint32) & 0x3F7F7F7F | 0x01808080
        return proto_of("s32", size // 4, varints.tobytes())
    if form == "zeros":
        return proto_of("u8", size, bytes(size))
    return proto_of("f32", size // 4, noise, (0, 1) if form == "transposed" else ())


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


@pytest.mark.parametrize("form", ["floats", "transposed", "varints", "zeros", "text", "by gRPC"])
def test_two_copies_are_enough_on_a_miss_and_on_a_hit(sandbox, form):
    module, executable = sandbox.write("large", large_module(form)), sandbox.folder / "large.hlox"
    with foreground_daemon(sandbox, "--workers", "1") as daemon:
        compile_text(sandbox, scaling())
        if form == "by gRPC":
            sandbox.run(*grpc_command(sandbox, "Status"), input="{}")  # The library starts lazily.
        processes = {"daemon": daemon.pid, "worker": workers(sandbox)[0]}
        before = {name: peak_megabytes(pid) for name, pid in processes.items()}
        for expected in ("miss", "hit"):
            if form == "by gRPC":
                call = (*grpc_command(sandbox, "Compile"), module, executable)
                sandbox.run(*call, input="{}")
            else:
                sandbox.run("hloc", "compile", module, "-o", executable)
            assert counter(sandbox, "hits") == (expected == "hit")
            copies = {
                name: (peak_megabytes(pid) - before[name]) / MEGABYTES
                for name, pid in processes.items()
            }
            assert copies["daemon"] < 2.3, expected
            assert copies["worker"] < 2.3, expected
    assert executable.stat().st_size < 1.01e6 * MEGABYTES
    for file in (module, executable, *sandbox.cache_dir.glob("blobs/*/*")):
        file.unlink()


@pytest.mark.parametrize("element", ["pred", "s8", "s32", "u32", "s64", "u64", "f32"])
def test_an_executable_gives_back_the_module_whose_constants_it_shares(box, element):
    """One constant is used twice, and simplification replaces another by a broadcast."""
    count = 70_000
    dtype = {"pred": np.uint8, "s8": np.int8, "s32": np.int32, "u32": np.uint32, "s64": np.int64}
    values = np.random.default_rng(0).integers(0, 2**64, count, np.uint64)
    values = (values % 2 if element == "pred" else values).astype(dtype.get(element, np.uint64))
    shape = f"{element}[{count}]"
    noise, ones = ",".join(map(str, values)), ",".join("1" * count)
    module = (
        f"HloModule shared\nf {{\n  ROOT c = {shape} constant({{{noise}}})\n}}\n"
        f"ENTRY main {{\n  a = {shape} constant({{{noise}}})\n  b = {shape} call(), to_apply=f\n"
        f"  c = {shape} constant({{{ones}}})\n"
        f"  ROOT all = ({shape}, {shape}, {shape}) tuple(a, b, c)\n}}\n"
    )
    key = compile_text(box, module, "-o", "shared.hlox")["key"]
    size = {"pred": 1, "s8": 1, "s64": 8, "u64": 8}.get(element, 4) * count
    assert (box.folder / "shared.hlox").stat().st_size < size + 4096
    assert box.json("hloc", "inspect", "shared.hlox")["same_compiler"]
    box.run("hlocache", "extract", key, "--module", "carried.pb")
    assert box.json("hloc", "compile", "carried.pb")["key"] == key
