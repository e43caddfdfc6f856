"""hlod as a device of torch_xla, which finds this module by its entry point: PJRT_DEVICE=HLOD."""

import contextlib
import hashlib
import multiprocessing
import os
import socket
import time
import warnings
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch_xla import _XLAC, runtime
from torch_xla.experimental.plugins import DevicePlugin

_MOST_RANKS = 256
_reservations: list[socket.socket] = []


@dataclass(frozen=True)
class _Place:
    """A process's place in its job. Each process is one rank."""

    rank: int = 0
    ranks: int = 1
    rendezvous: str = ""


def _number(name: str, default: int, least: int, most: int) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    if not text.isdecimal() or not least <= int(text) <= most:
        raise ValueError(f"{name} is {text!r}, but must be a number from {least} to {most}")
    return int(text)


def _socket_for(job: bytes) -> str:
    return f"@hlod-job-{os.geteuid()}-{hashlib.sha256(job).hexdigest()[:24]}"


def _was_started_as_a_rank() -> bool:
    """Returns whether torchrun, or a launcher that sets its variables, started this process."""
    return "LOCAL_RANK" in os.environ and (
        "WORLD_SIZE" in os.environ or "LOCAL_WORLD_SIZE" in os.environ
    )


def _count_ranks() -> int:
    return _number("WORLD_SIZE", _number("LOCAL_WORLD_SIZE", 0, 1, _MOST_RANKS), 1, _MOST_RANKS)


def _listening_address(host: str) -> str:
    """Many systems give their own name a loopback address, which no other host can reach."""
    with contextlib.suppress(OSError):
        if (address := socket.gethostbyname(host)).startswith("127."):
            return host if host in ("localhost", address) else "0.0.0.0"
    return host


def _port_through_store(host: str, port: int, rank: int) -> int:
    """Rank 0 reserves a free port, and tells the others through the store that torchrun has."""
    patience = timedelta(seconds=float(os.environ.get("HLOD_COLLECTIVE_TIMEOUT") or 300))
    store = torch.distributed.TCPStore(host, port, timeout=patience)
    if rank == 0:
        _reservations.append(reservation := socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("", 0))
        store.set("hlod/port", str(chosen := int(reservation.getsockname()[1])))
        return chosen
    # A job that has restarted has the same store, so the port counts only once it is open.
    deadline = time.monotonic() + patience.total_seconds()
    while time.monotonic() < deadline:
        chosen = int(store.get("hlod/port"))
        with contextlib.suppress(OSError), socket.create_connection((host, chosen), timeout=5):
            return chosen
        time.sleep(0.05)
    raise RuntimeError(f"hlod: rank 0 did not come to {host} within HLOD_COLLECTIVE_TIMEOUT")


def _place_from_environment() -> _Place:
    if not _was_started_as_a_rank():
        return _Place()
    ranks = _count_ranks()
    rank = _number("RANK", _number("LOCAL_RANK", 0, 0, ranks - 1), 0, ranks - 1)
    host = os.environ.get("MASTER_ADDR", "localhost")
    port = _number("MASTER_PORT", 0, 1, 65535)
    if _number("LOCAL_WORLD_SIZE", ranks, 1, _MOST_RANKS) == ranks:
        run = [os.environ.get(f"TORCHELASTIC_{name}") for name in ("RUN_ID", "RESTART_COUNT")]
        return _Place(rank, ranks, _socket_for(f"{host} {port or os.getppid()} {run}".encode()))
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and not os.getenv("HLOD_JOB_PORT"):
        port = _port_through_store(host, port, rank)
    else:  # PyTorch's own store will hold MASTER_PORT.
        port = _number("HLOD_JOB_PORT", port + 1, 1, 65535)
    return _Place(rank, ranks, f"{host if rank else _listening_address(host)}:{port}")


def _check_masked_scatter(into: torch.Tensor, mask: torch.Tensor, source: torch.Tensor) -> None:
    """Refuses what plain PyTorch refuses. `mask` has been broadcast."""
    if mask.dtype != torch.bool:
        raise RuntimeError(f"hlod: masked_scatter takes a boolean mask, not one of {mask.dtype}")
    if source.dtype != into.dtype:
        raise RuntimeError(f"hlod: masked_scatter cannot put {source.dtype} into {into.dtype}")
    # Counting runs the graph that makes the mask, which compile(full_graph=True) forbids.
    may_be_short = source.numel() < mask.numel()
    if may_be_short and _XLAC._get_allow_execution() and (ones := int(mask.sum())) > source.numel():
        raise RuntimeError(
            f"hlod: masked_scatter has {ones} ones in its mask, "
            f"but only {source.numel()} elements in its source"
        )


def _masked_scatter(into: torch.Tensor, mask: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Uses a gather, since torch_xla's own lowering has a dynamic dimension, which hlod refuses."""
    into, mask = torch.broadcast_tensors(into, mask)
    _check_masked_scatter(into, mask, source)
    if mask.numel() == 0:
        return into.clone()
    # Where the check could not run, a short source is followed by zeros, as on other XLA devices.
    padded = torch.cat([source.flatten(), source.new_zeros(1)])
    places = (mask.flatten().long().cumsum(0) - 1).clamp(0, source.numel())
    return torch.where(mask, padded.index_select(0, places).view(mask.shape), into)


class Plugin(DevicePlugin):
    def __init__(self) -> None:
        super().__init__()
        self._launched: _Place | None = None
        if runtime.device_type() != "HLOD":
            return
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns of replacing a kernel.
            torch.library.register_kernel("aten::masked_scatter", "xla", _masked_scatter)
        if _was_started_as_a_rank():
            # Until init_process_group("xla://"), torch_xla believes that the job has one rank,
            # and silently skips its all-reduces.
            runtime._WORLD_SIZE = _count_ranks()
            os.environ.setdefault("PJRT_LOCAL_PROCESS_RANK", os.environ["LOCAL_RANK"])
            os.environ.setdefault(
                "PJRT_LOCAL_PROCESS_COUNT",
                os.environ.get("LOCAL_WORLD_SIZE", str(runtime._WORLD_SIZE)),
            )

    def library_path(self) -> str:
        # This import is late because torch_xla loads this module even for other devices.
        from hlod import plugin_path

        return plugin_path()

    def physical_chip_count(self) -> int:
        """Returns how many processes torch_xla.launch starts."""
        return _number("HLOD_DEVICES", 1, 1, _MOST_RANKS)

    def configure_single_process(self) -> None:
        """There is nothing to set: a process is alone unless it was started as a rank."""

    def configure_multiprocess(self, local_rank: int, local_world_size: int) -> None:
        if not _was_started_as_a_rank():
            # torch_xla.launch's processes inherit this random key from their parent.
            job = bytes(multiprocessing.current_process().authkey)
            self._launched = _Place(local_rank, local_world_size, _socket_for(job))

    def host_index(self) -> int:
        return _number("GROUP_RANK", 0, 0, _MOST_RANKS)

    def client_create_options(self) -> dict[str, int | str]:
        place = self._launched or _place_from_environment()
        # In SPMD mode, one process drives all its host's devices.
        devices = self.physical_chip_count() if runtime.is_spmd() else 1
        return {
            "node_id": place.rank,
            "num_nodes": place.ranks,
            "local_devices": devices,
            "rendezvous": place.rendezvous,
            "asynchronous": 0,  # torch_xla already runs each graph on a thread of its own.
        }
