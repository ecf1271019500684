"""Shows how far a long job has come: a bar on a terminal, and otherwise a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of the step, how much of it is done, and its total, which is 0 if it is not known."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=None)
            yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total or None)
        return
    last_step, last_at = "", 0.0

    def write_line(step: str, done: int, total: int) -> None:
        nonlocal last_step, last_at
        if step != last_step or time.monotonic() - last_at >= _SECONDS_BETWEEN_LINES:
            last_step, last_at = step, time.monotonic()
            print(f"{step}: {done:,} of {total:,}" if total else step, file=sys.stderr, flush=True)

    yield write_line
