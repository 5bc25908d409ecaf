"""One audit from two processes on this machine, each of which reads only its own rows.

Run `python examples/two_processes.py`. On a cluster, the scheduler takes the place of `launch`, and `join`
becomes a plain `jax.distributed.initialize()`.
"""

import argparse
import ipaddress
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jbop

PROCESSES = 2
LOOPBACK = "127.0.0.1"


def own_chunks() -> Iterator[tuple]:
    """Stands in for reading this process's files. The parts differ in size, and share no group."""
    table = jbop.datasets.load_adult_predictions()
    sex = np.unique(table["sex"])[jax.process_index()]
    for rows in np.array_split(np.flatnonzero(table["sex"] == sex), 3):
        groups = {name: table[name][rows] for name in ("sex", "race")}
        yield table["y"][rows], table["generic"][rows], table["personalized"][rows], groups


def work() -> None:
    # Given as a function, the reading can fail here and still stop the other process.
    merged = jbop.merge_across_processes(lambda: jbop.partial_audit(own_chunks(), loss="log"))
    if jax.process_index() == 0:
        print(merged.audit())


def join(process: int, port: int, heartbeat_timeout_seconds: int = 20) -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        f"{LOOPBACK}:{port}",
        PROCESSES,
        process,
        # Without these two, JAX listens on every interface and probes for a cluster.
        coordinator_bind_address=f"{LOOPBACK}:{port}",
        cluster_detection_method="deactivate",
        initialization_timeout=60,
        heartbeat_timeout_seconds=heartbeat_timeout_seconds,
    )


def gloo_stays_on_loopback() -> bool:
    """Gloo listens at the address of the host's name, and JAX has no setting for that."""
    addresses = socket.getaddrinfo(socket.gethostname(), None)
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def launch(*arguments: str, **options: Any) -> list[subprocess.Popen]:
    """Start `python ARGUMENTS --process N --port PORT` for each process."""
    with socket.create_server((LOOPBACK, 0)) as unused:
        port = unused.getsockname()[1]
    # JAX would send even loopback connections through a proxy.
    environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    command = [sys.executable, *arguments, "--port", str(port), "--process"]
    return [subprocess.Popen([*command, str(n)], env=environment, **options) for n in range(PROCESSES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--beyond-loopback", action="store_true", help="let gloo listen on the host's address"
    )
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--process", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.process is not None:
        join(arguments.process, arguments.port)
        work()
    elif arguments.beyond_loopback or gloo_stays_on_loopback():
        statuses = [process.wait() for process in launch(__file__)]
        sys.exit(1 if any(statuses) else 0)
    else:
        sys.exit("gloo would listen on this host's network address; pass --beyond-loopback to allow that")


if __name__ == "__main__":
    main()
