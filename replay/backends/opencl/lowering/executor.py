"""What a lowering asks for. The live executor calls the driver, and the other writes C.

A `place` is host memory, and an `event` is a reference of the executor's own. Each executor has
its own types for them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

from offtrace.replay.engine.region import Mask, Region
from offtrace.tracer.api.notes import HostBytes
from offtrace.tracer.trace.call import Call

Handler = Callable[[Call], object]


class Place(Protocol):
    def pointer(self, offset: int = 0) -> Any:
        """As an argument for `Executor.enqueue`."""


class Result(NamedTuple):
    """Host memory that a completed command has filled."""

    call: int  # that enqueued the command
    expected: HostBytes
    place: Any
    origin: Any
    hidden: Mask | None  # bytes that another command is still filling


class Executor(Protocol):
    @property
    def handlers(self) -> Mapping[str, Handler]:
        """For each function, makes a call that involves no host memory and no later wait."""

    @property
    def loads_binaries(self) -> bool:
        """If not, a binary is built from its source where the trace has that."""

    def has_extension(self, name: str) -> bool:
        """If not, core functions stand in for the extension's, where the table names them."""

    def create_memory(self, call: Call, host: Any) -> None: ...

    def enqueue(self, call: Call, waits: int, source: Any, /, **pointers: Any) -> tuple[Any, Any]:
        """Gives an event that will be waited for `waits` times, and the place that a map returns.

        `source` is a place that must outlast the command, or None.
        """

    def retain(self, event_id: int) -> Any:
        """Gives an event that will be waited for once."""

    def wait(self, event: Any, blamed: int | None) -> bool:
        """False if the command failed, which is reported if there is a call to blame."""

    def stall(self, user_event: int) -> NoReturn:
        """The current call would wait for ever, for this user event."""

    def finish_queues(self) -> None:
        """Waits for each queue that no user event holds back."""

    def is_svm(self, address: int) -> bool: ...

    def locate(self, region: Region) -> Place:
        """What stands for this memory of the program's."""

    def copy(self, note: HostBytes, *, writable: bool) -> Place:
        """The bytes, in memory that no other transfer uses."""

    def load(self, note: HostBytes, place: Any, busy: Mask | None) -> None:
        """Puts the bytes in the place, except for the `busy` ones."""

    def open_window(self, region: Region, mapped: Any) -> Any:
        """Makes `locate` find the mapping at these addresses. None if its layout is another."""

    def close_window(self, window: Any) -> None: ...

    def origin(self, call: Call, region: Region) -> Any:
        """Describes where the bytes come from that the command just enqueued puts here."""

    def compare(self, results: Sequence[Result]) -> None: ...

    def repeat_failed(self, call: Call, lower: Handler) -> None: ...

    def repeat_unfinished(self, call: Call, lower: Handler) -> None:
        """The call never returned, so it may be what ended the program."""

    def remark(self, text: str, *, is_note: bool = False) -> None:
        """For whoever reads the calls; with `is_note`, for whoever reads the report too."""

    def skip(self, call: Call, why: str) -> None:
        """Reports something that is left out, and that no later result depends on."""

    def report(self, call: Call, error: Exception) -> None:
        """Takes an UnreplayableError or a RefusedError."""
