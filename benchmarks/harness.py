"""What the benchmarks share: timing, running peers that may be missing, peak memory, and the table of ratios."""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def best_time(work: Callable[[], object], repeats: int = 5, budget: float = 10.0, warm: bool = True) -> float:
    """The fewest seconds that `work` takes, after one untimed run. It stops repeating once `budget` is spent."""
    if warm:
        work()
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def has_module(name: str) -> bool:
    """Whether a Python peer is installed. One that is not is announced as skipped."""
    return find_spec(name) is not None or _skipped(f"the Python package {name}")


def run_r(script: Path | str, *arguments: object, packages: Iterable[str] = ()) -> Any:
    """Run an R file, or R code, on one thread, and parse its last line of output as JSON.

    The result is None where Rscript is not on PATH or one of `packages` is not installed.
    """
    rscript = shutil.which("Rscript")
    if rscript is None:
        return _skipped("R") or None
    for package in packages:
        if subprocess.run([rscript, "-e", f"library({package})"], capture_output=True, check=False).returncode:
            return _skipped(f"the R package {package}") or None
    source = [str(script)] if isinstance(script, Path) else ["-e", script]
    command = [rscript, *source, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | ONE_THREAD)
    return json.loads(done.stdout.strip().splitlines()[-1])


def peak_memory(code: str) -> float:
    """The peak resident memory, in GB, of a fresh Python process that runs `code`. Linux and macOS only."""
    # On Linux ru_maxrss starts from the parent's peak, so the process's own high-water mark is read instead.
    if sys.platform == "linux":
        probe = "print(1024 * int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
    else:
        probe = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    done = subprocess.run([sys.executable, "-c", f"{code}\n{probe}"], stdout=subprocess.PIPE, text=True, check=True)
    return int(done.stdout.split()[-1]) / 1e9


@dataclass(frozen=True)
class Row:
    """Our seconds beside a peer's, which are None if it is missing. `target` is the least ratio wanted."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None

    def cells(self) -> list[str]:
        ratio = math.nan if self.peer_seconds is None else self.peer_seconds / self.seconds
        measured = not math.isnan(ratio)
        verdict = ("met" if ratio >= self.target else "MISSED") if measured and self.target else ""
        return [
            self.work,
            duration(self.seconds),
            self.peer,
            duration(self.peer_seconds) if self.peer_seconds is not None else "not installed" * bool(self.peer),
            f"{ratio:,.1f}x" if measured else "",
            f"{self.target:g}x {verdict}".strip() if self.target else "",
        ]


def print_table(rows: Iterable[Row]) -> None:
    print_markdown([["Work", "lagmark", "Peer", "Peer's time", "Ratio", "Target"], *(row.cells() for row in rows)])


def print_markdown(lines: list[Sequence[str]]) -> None:
    """Print a table whose first line is its header."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def _skipped(peer: str) -> bool:
    print(f"Skipped: {peer} is not installed.", file=sys.stderr)
    return False
