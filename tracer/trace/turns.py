"""Lets tasks that run at once take some of their steps in order."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future


class Turns:
    """One task's. Run the task inside its `with`, so that a failure fails the later ones too."""

    def __init__(self, previous: "Turns | None", steps: int) -> None:
        self._earlier: list[Future[None]] = previous._taken if previous else []
        self._taken: list[Future[None]] = [Future() for _ in range(steps)]

    @contextlib.contextmanager
    def turn(self, step: int) -> Iterator[None]:
        if self._earlier:
            self._earlier[step].result()
        yield
        self._taken[step].set_result(None)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        for step in self._taken:
            if not step.done():
                step.set_exception(error)
