"""Timing and memory measurement shared by the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import jax


@dataclass(frozen=True)
class Timing:
    """Seconds for the first call, which compiles, and for the fastest later one."""

    first: float
    warm: float

    @property
    def compile(self) -> float:
        return max(0.0, self.first - self.warm)


def measure(work: Callable[[], object], repeats: int = 5) -> Timing:
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(work())
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], min(seconds[1:]))


def compare(case: str, ours: Timing, peers: dict[str, Timing], target: float | None = None) -> None:
    """Print how many times as fast as the fastest peer jbop is."""
    ratio = min(peer.warm for peer in peers.values()) / ours.warm
    others = ", ".join(f"{name} {1e3 * peer.warm:,.1f} ms" for name, peer in peers.items())
    outcome = "" if target is None else f" (target {target:g}×: {'met' if ratio >= target else 'MISSED'})"
    print(
        f"{case}: {ratio:.2f}×{outcome}; jbop {1e3 * ours.warm:,.1f} ms, compile {ours.compile:.2f} s; {others}",
        flush=True,
    )


def slowdown(case: str, ours: Timing, base: Timing, target: float) -> None:
    """Print how many times as long as `base` the work takes."""
    ratio = ours.warm / base.warm
    print(
        f"{case}: {ratio:.2f}× as long (target {target:g}×: {'met' if ratio <= target else 'MISSED'}); "
        f"{1e3 * ours.warm:,.1f} ms against {1e3 * base.warm:,.1f} ms, compile {ours.compile:.2f} s",
        flush=True,
    )


def peak_megabytes(code: str) -> float:
    """The peak resident memory of a new Python process that runs `code`. Its output is passed on."""
    # VmHWM starts afresh with the new program; ru_maxrss would inherit this process's peak.
    report = "\nprint(next(l.split()[1] for l in open('/proc/self/status') if l.startswith('VmHWM')))"
    done = subprocess.run(
        [sys.executable, "-c", code + report], check=True, stdout=subprocess.PIPE, text=True
    )
    *printed, kilobytes = done.stdout.splitlines()
    print(*printed, sep="\n", end="\n" if printed else "", flush=True)
    return int(kilobytes) / 1024
