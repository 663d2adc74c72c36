"""A progress bar on standard error, for work that turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache

_PATIENCE_SECONDS = 1


@contextlib.contextmanager
def progress_bar(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that sets the progress. The bar shows only on a terminal."""
    due = time.monotonic() + _PATIENCE_SECONDS
    with contextlib.ExitStack() as stack:

        @cache
        def shown() -> Callable[[float], None]:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            task = stack.enter_context(bar).add_task(title, total=total)
            return lambda done: bar.update(task, completed=max(0, done))

        def advance(done: float) -> None:
            if time.monotonic() > due and sys.stderr.isatty():
                shown()(done)

        yield advance
