"""How far a scan has come and how long it has left, on the standard error stream."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

SECONDS_BETWEEN_LINES = 30.0

Advance = Callable[[int], None]


def progress_display(done: int, total: int, shown: bool) -> AbstractContextManager[Advance]:
    """A context that gives a function to call with each further number of features finished."""
    if not shown or sys.stderr is None:
        return nullcontext(lambda count: None)
    if sys.stderr.isatty():
        return _bar(done, total)
    if "ipykernel" in sys.modules:  # A notebook is no terminal, but it redraws a line after a carriage return.
        return _lines(done, total, every=1.0, end="\r")
    return _lines(done, total, every=SECONDS_BETWEEN_LINES, end="\n")


@contextmanager
def _bar(done: int, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = ("Scanning", BarColumn(), MofNCompleteColumn(), "features,", TimeRemainingColumn(), "left")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("scan", total=total, completed=done)
        yield lambda count: bar.advance(task, count)


@contextmanager
def _lines(resumed: int, total: int, every: float, end: str) -> Iterator[Advance]:
    """A line now and then, for a log. A scan that ends within `every` seconds says nothing."""
    started = written = time.monotonic()
    done, spoken = resumed, False

    def advance(count: int) -> None:
        nonlocal done, written, spoken
        done, now = done + count, time.monotonic()
        if now - written >= every or (spoken and done == total):
            left = timedelta(seconds=round((now - started) * (total - done) / (done - resumed)))
            bar = ("#" * (20 * done // total)).ljust(20, ".")
            line = f"Scanning [{bar}] {done:,}/{total:,} features, {left} left"
            print(line, end="\n" if done == total else end, file=sys.stderr, flush=True)
            written, spoken = now, True

    yield advance
