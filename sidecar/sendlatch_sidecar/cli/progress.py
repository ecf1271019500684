"""Shows how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 5


#: Given the step, how much of it is done, and its total, which is 0 if it is not known.
Show = Callable[[str, int, int], None]


@contextmanager
def progress_bar() -> Iterator[Show]:
    """Shows nothing without a terminal."""
    if not sys.stderr.isatty():
        yield lambda step, done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total or None)


@contextmanager
def progress() -> Iterator[Show]:
    """Without a terminal, it writes a line now and then."""
    if sys.stderr.isatty():
        with progress_bar() as show:
            yield show
        return
    last_step, last_at = "", 0.0

    def write_line(step: str, done: int, total: int) -> None:
        nonlocal last_step, last_at
        if step != last_step or time.monotonic() - last_at >= _SECONDS_BETWEEN_LINES:
            last_step, last_at = step, time.monotonic()
            print(f"{step}: {done:,} of {total:,}" if total else step, file=sys.stderr, flush=True)

    yield write_line
