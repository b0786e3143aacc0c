"""Stopwatches and tables."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

ROOT = Path(__file__).parents[1]
THREADS = torch.get_num_threads()
_POOL = ThreadPoolExecutor(THREADS)

# Runs a command from a small process, since a child's peak memory starts at its parent's.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def once(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def seconds(work: Callable[[], Any], budget: float = 1.0) -> float:
    """The median of at least three calls, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        times.append(once(work)[0])
    return statistics.median(times)


def on_threads(work: Callable[[Any], Any], items: Sequence) -> list:
    """For a peer that takes one image at a time: an equal run of the items for each thread."""
    if len(items) == 1:
        return [work(items[0])]
    step = -(-len(items) // THREADS)
    shares = [items[start : start + step] for start in range(0, len(items), step)]
    return [each for done in _POOL.map(lambda share: [*map(work, share)], shares) for each in done]


class Finished(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def python(*arguments: object, repeats: int = 1) -> Finished:
    """Run Python afresh in an empty folder. Of several runs, return the one of median time."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", _METER, sys.executable, *map(str, arguments)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        *output, meter = done.stdout.splitlines()
        elapsed, kilobytes = map(float, meter.split())
        runs.append(Finished(elapsed, kilobytes * 1024 / 1e9, "\n".join(output)))
    return sorted(runs)[len(runs) // 2]


def hoglbp(*arguments: object, repeats: int = 1) -> Finished:
    return python("-m", "hoglbp_torch", *arguments, repeats=repeats)


def duration(value: float) -> str:
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{value * scale:.3g}'):g} {unit}"


def versus(ours: float, peer: float) -> list[str]:
    return [duration(ours), duration(peer), f"{peer / ours:.1f}x"]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
