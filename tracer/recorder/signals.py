"""Installs signal handlers temporarily."""

import contextlib
import signal
from collections.abc import Callable, Container, Iterable, Iterator


@contextlib.contextmanager
def handling(
    numbers: Iterable[int], handle: Callable[[int], object], *, always: Container[int] = ()
) -> Iterator[None]:
    """Ignored signals, as under nohup, stay ignored unless they are in `always`."""
    before = {
        number: signal.signal(number, lambda number, _frame: handle(number))
        for number in numbers
        if number in always or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
