"""Hits per second and their latency: from one daemon, and from one member of a pool.

The peer is nginx, which serves the same executable as a file, and is sent no module.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests" / "e2e"), str(ROOT / "tests" / "e2e" / "tools")]

from conftest import BUILD  # noqa: E402
from daemon_tools import chain, compile_text, workers  # noqa: E402
from fleet_tools import LOOPBACK, Fleet  # noqa: E402
from remote_servers import program, serving  # noqa: E402

NGINX_CONFIG = """
daemon off; master_process off; pid pid;
events {{ worker_connections 4096; }}
http {{
  access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{ listen unix:{socket} backlog=4096; root .; }}
}}
"""


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def megabytes(pid):
    """The most that it has had."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def report(box, name, seconds, clients, load, servers, peer_rate=None):
    """Prints a row, and gives its rate. `servers` are the pids whose cost it shows."""
    before = {role: cpu_seconds(pid) for role, pid in servers.items()}
    output = box.run(BUILD / "bin" / "hits", seconds, clients, *load).stdout
    answers, took, median, p99 = map(float, output.split())
    rate = answers / took
    costs = [
        f"{role} {(cpu_seconds(pid) - before[role]) / (answers + clients) * 1e3:.2f} ms"
        f" and {megabytes(pid):.0f} MB"
        for role, pid in servers.items()
    ]
    print(
        f"{name:7}{clients:7}{rate:9.0f}{rate / (peer_rate or rate):9.2f}"
        f"{median * 1e3:9.2f}{p99 * 1e3:9.2f}  {', '.join(costs)}"
    )
    return rate


def measure(fleet, module, options):
    member = fleet.member()
    balancer = fleet.balancer([member])
    host = fleet.host(balancer.port)
    pids = {"host": [host.process.pid, *workers(host)], "member": workers(member)}
    before = {role: sum(map(cpu_seconds, some)) for role, some in pids.items()}
    compiled = compile_text(host, module, "-o", "executable")
    cost = {role: sum(map(cpu_seconds, some)) - before[role] for role, some in pids.items()}
    print(
        f"\nA module of {len(module)} bytes, with an executable of",
        f"{(host.folder / 'executable').stat().st_size}. Its miss took {cost['host']:.2f} s of CPU",
        f"on the host, and {cost['member']:.2f} s in the member's worker.",
    )

    socket = host.folder / "nginx"
    host.write("conf", NGINX_CONFIG.format(socket=socket))
    nginx = [program("nginx"), "-p", host.folder, "-c", "conf", "-e", "stderr"]
    fleet.enter_context(serving(host.folder, nginx, {}, socket.stat))

    web = ["web", socket, "http://localhost/executable"]
    tls = fleet.certificates / "host"
    pool = ["pool", "module", f"{LOOPBACK}:{balancer.port}", tls, compiled["key"]]
    loads = {
        "daemon": (["daemon", "module"], {"daemon": host.process.pid}),
        "pool": (pool, {"member": member.process.pid, "balancer": balancer.pid}),
    }
    print("server clients   hits/s of nginx   p50 ms   p99 ms  CPU per hit, and peak memory")
    for clients in options.clients:
        peer_rate = report(host, "nginx", options.seconds, clients, web, {})
        for name, (load, servers) in loads.items():
            report(host, name, options.seconds, clients, load, servers, peer_rate)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", type=Path, help="by default a small and a large one")
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 16, 256])
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    examples = [(ROOT / "examples" / "train_step.hlo").read_bytes(), chain(25_000)]
    for module in [path.read_bytes() for path in options.modules] or examples:
        with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
            measure(fleet, module, options)


if __name__ == "__main__":
    main()
