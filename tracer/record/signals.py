"""Handles signals for a while."""

import contextlib
import signal
from collections.abc import Callable, Iterable, Iterator


@contextlib.contextmanager
def handling(numbers: Iterable[int], handle: Callable[[int], object]) -> Iterator[None]:
    """Those that are ignored, as under nohup, stay so."""
    before = {
        number: signal.signal(number, lambda number, _frame: handle(number))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
