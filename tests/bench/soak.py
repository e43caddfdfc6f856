"""Many clients compile and run modules while the daemon's workers, and the daemon, are killed.

Exits with 1 after a wrong result, a failed call, growth in memory or descriptors, or too large an
idle daemon.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

BUILD = Path(os.environ.get("HLOD_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
sys.path[:0] = [str(BUILD / "python"), str(Path(__file__).parents[1] / "e2e" / "tools")]

import hlod  # noqa: E402
import no_cloud  # noqa: E402, F401

CLIENTS = 64
FAMILIAR_MODULES = 200
SHARE_OF_NEW_MODULES = 0.08
MOST_GROWTH = {"MB": 8, "descriptors": 8}
MOST_IDLE_MB = 150
WORKERS = 4  # The most that a daemon has by default.
MAPPING = r"(?ms)^\w+-\w+ \S+ \w+ \S+ (\d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)"


def module_and_answer(number, name, x):
    """Every number has its own result, so that a swapped executable shows."""
    steps = 1 + number % 7 if number % 100 else 3000
    lines = "".join(f"  v{i + 1} = s32[64] add(v{i}, wide)\n" for i in range(steps))
    text = (
        f"HloModule {name}\nENTRY main {{\n  v0 = s32[64] parameter(0)\n"
        f"  c = s32[] constant({number})\n  wide = s32[64] broadcast(c), dimensions={{}}\n"
        f"{lines}  ROOT y = s32[64] negate(v{steps})\n}}\n"
    )
    return text, -(x + number * steps)


def usage_of(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {
        "MB": int(status["VmRSS"].split()[0]) / 1024,
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def client(seed, requests, seconds):
    """Returns what happened, and this process's usage as it went."""
    chance = random.Random(seed)
    x = np.arange(64, dtype=np.int32)
    outcomes, usage = Counter(), []
    start = time.monotonic()
    for done in range(requests):
        time.sleep(max(0, start + seconds * done / requests - time.monotonic()))
        if chance.random() < SHARE_OF_NEW_MODULES:
            # From a window that moves with time, so that clients meet on new modules.
            number = FAMILIAR_MODULES + done * 8 + chance.randrange(32)
        else:
            number = chance.randrange(FAMILIAR_MODULES)
        text, answer = module_and_answer(number, f"m{chance.randrange(3)}", x)
        try:
            executable = hlod.compile(text, level=("eager", "1", "2")[number % 3])
            outcomes["right" if np.array_equal(executable.run(x)[0], answer) else "wrong"] += 1
        except hlod.Error as error:
            print(f"failed: {error}", flush=True)
            outcomes["failed"] += 1
        if done % (requests // 50 + 1) == 0:
            usage.append(usage_of(os.getpid()))
    return outcomes, usage


def daemon_status():
    """Asked directly: among so many clients, starting hloc can take seconds."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect("\0" + os.environ["HLOD_ENDPOINT"][1:])
        connection.sendall(b"POST /v1/Status HTTP/1.0\r\n\r\n")
        return json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])


def harass(is_over, daemon_life):
    """Kills a worker every second, a busy one if there is any. Gives each daemon's usage."""
    lives, kills = {}, Counter()
    while not is_over(1):
        with suppress(OSError, ValueError, KeyError):  # Between two daemons.
            status = daemon_status()
            lives.setdefault(status["pid"], []).append(usage_of(status["pid"]))
            if daemon_life and status["uptime_seconds"] >= daemon_life:
                os.kill(status["pid"], signal.SIGKILL)
                kills["daemons"] += 1
            elif status["workers"]:
                victim = max(status["workers"], key=lambda w: (w["busy"], random.random()))
                os.kill(victim["pid"], signal.SIGKILL)
                kills["busy workers" if victim["busy"] else "idle workers"] += 1
    return list(lives.values()), kills


def is_flat(who, histories):
    """Compares the second quarter of each history with its last."""
    histories = [history for history in histories if len(history) >= 20]
    if not histories:
        print(f"{who}: too few samples to tell growth")
        return False
    flat = True
    for unit, allowed in MOST_GROWTH.items():
        spans = []
        for history in histories:
            values, quarter = [sample[unit] for sample in history], len(history) // 4
            spans.append(
                tuple(map(statistics.median, (values[quarter : -2 * quarter], values[-quarter:])))
            )
        early, late = max(spans, key=lambda span: span[1] - span[0])
        print(f"{who}, at worst: from {early:.0f} to {late:.0f} {unit}")
        flat &= late - early <= allowed
    return flat


def idle_megabytes():
    """What the daemon and its workers have resident, with each mapped file counted once."""
    time.sleep(7)  # For spare workers to end.
    status = daemon_status()
    private, files = 0, Counter()
    for pid in [status["pid"], *(worker["pid"] for worker in status["workers"])]:
        mapped = Counter()
        maps = Path(f"/proc/{pid}/smaps").read_text()
        for inode, resident, anonymous in re.findall(MAPPING, maps):
            private += int(anonymous)
            mapped[inode] += int(resident) - int(anonymous)
        files |= mapped
    return private / 1024, files.total() / 1024


def soak(options):
    share = -(-options.requests // CLIENTS)
    start = time.monotonic()
    # The clients give way, so that the kills keep their pace on a small machine.
    with multiprocessing.Pool(CLIENTS, os.nice, [10]) as pool:
        work = pool.starmap_async(client, [(i, share, options.seconds) for i in range(CLIENTS)], 1)
        lives, kills = harass(lambda s: work.wait(s) or work.ready(), options.daemon_life)
        results = work.get()
    outcomes = sum((outcome for outcome, _ in results), Counter())
    print(*(f"{outcomes[kind]} {kind}" for kind in ("right", "wrong", "failed")), sep=", ")
    print(
        f"in {time.monotonic() - start:.0f} s, killed",
        ", ".join(f"{count} {kind}" for kind, count in kills.items()),
    )
    flat = is_flat("a daemon", lives) & is_flat("a client", [usage for _, usage in results])
    hlod.compile(module_and_answer(1, "last", 0)[0])
    private, files = idle_megabytes()
    print(f"idle, with {WORKERS} workers: {private:.0f} MB, and {files:.0f} MB of mapped files")
    return flat and outcomes.keys() == {"right"} and private + files < MOST_IDLE_MB


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=250, help="to spread them over")
    parser.add_argument("--daemon-life", type=float, default=60, help="seconds; 0 spares it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "hlod.json")
        config.write_text(json.dumps({"workers": WORKERS}))
        os.environ.pop("HLOD_REMOTE_CACHE", None)
        os.environ.update(HLOD_ENDPOINT=f"@hlod-soak-{uuid.uuid4().hex}", HLOD_CONFIG=str(config))
        os.environ.update(HLOD_CACHE_DIR=f"{folder}/cache")
        os.environ.update(HLOD_PROGRESS="0", HLOD_RECOMPILE_WARNING="0", HLOD_THREADS="1")
        try:
            return 0 if soak(options) else 1
        finally:
            subprocess.run([BUILD / "bin/hloc", "stop"], capture_output=True, check=False)


if __name__ == "__main__":
    sys.exit(main())
