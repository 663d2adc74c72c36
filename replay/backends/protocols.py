"""What each API's backend offers. A `launch` or `operand` typed Any is that backend's own kind."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

if TYPE_CHECKING:  # a plain replay's parent process loads none of these
    from collections.abc import Hashable, Iterator, Mapping, Sequence
    from contextlib import AbstractContextManager
    from pathlib import Path

    from offtrace.replay.backends.shared.c_program import Program
    from offtrace.replay.backends.shared.changes import Changes, SourceFile
    from offtrace.replay.backends.shared.devices import Device
    from offtrace.replay.backends.shared.files import File
    from offtrace.replay.engine.launch import Operand
    from offtrace.replay.engine.region import Bytes
    from offtrace.replay.engine.run import Probe, Replayer, Run
    from offtrace.tracer.trace.call import Annotation, Call, Note
    from offtrace.tracer.trace.data import Data
    from offtrace.tracer.trace.reader import Trace


class Backend(Protocol):
    """Each method imports what it needs, so that a command loads no more than it uses."""

    def devices(self) -> Sequence[Device]:
        """Loads drivers, so call it in a worker."""

    def replayer(self, run: Run) -> Replayer: ...

    def snapshotter(self, launch: Any) -> Snapshotter: ...

    def variant_builder(self, launch: Any) -> VariantBuilder: ...

    def defines(self, source: SourceFile, kernel: str) -> bool:
        """Whether the file given to --source holds this kernel."""

    def is_unordered(self, code: Sequence[str | bytes], kernel: str) -> bool | None:
        """Whether the kernel may add floats in an order that is not fixed. None if not known."""

    def code_files(self, trace: Trace) -> Iterator[File]: ...

    def launch_config(self, trace: Trace, launch: Call) -> LaunchConfig: ...

    def repro_writer(self) -> type[ReproWriter]: ...


class LaunchConfig(NamedTuple):
    """What a recorded launch was given besides its memory."""

    arguments: list[tuple[str, str]]  # names and values; its sizes too
    code: list[str | bytes]  # sources, or binaries where the trace has no source
    options: str | None = None  # None if the trace cannot know them


class Snapshotter(Protocol):
    """Describes launches as the calls of a capsule. It remembers what the capsule has so far."""

    def reach(self, launch: Any) -> Sequence[Operand]:
        """All the memory that the launch can get at, each piece once. This comes first."""

    def make(self, launch: Any) -> Iterator[Call]:
        """Makes what the capsule lacks of the launch's code and memory."""

    def home(self, operand: Any) -> Hashable:
        """Equal for operands that may share bytes, and new when the capsule makes one again."""

    def portable(self, operand: Any, live: Bytes) -> Bytes:
        """With the capsule's addresses for the pointers in it."""

    def key(self, operand: Any) -> int:
        """The key that it has when the capsule is replayed."""

    def write(self, operand: Any, data: bytes) -> Call: ...

    def launch(self, launch: Any) -> Iterator[Call]:
        """Ends with the launch itself."""

    def wait(self) -> Iterator[Call]: ...

    def results(self, launch: Any) -> dict[int, Data | None]:
        """By key, what the launch itself copied to the host; None for memory that it discarded."""

    def read(self, operand: Any, data: bytes) -> Call: ...

    def facts(self) -> list[Note]:
        """Those that its calls need, with the devices as they are here."""


class Variant(Protocol):
    """A launch with changes."""

    def run(self) -> int:
        """Runs it now, apart from the replay's own launch. Gives the nanoseconds that it took."""

    def applied(self) -> AbstractContextManager[object]:
        """While this lasts, the replay's own launch has the changes."""

    def settings(self) -> Mapping[str, Any]:
        """The launch's shape as it now is, by the keys of `tune --json`."""

    def advice(self) -> list[str]:
        """What to change in the program to get this."""


class VariantBuilder(Protocol):
    """Keeps what it has built, for all the launches of its API."""

    def variant(self, launch: Any, changes: Changes) -> Variant:
        """Raises UnfitError."""

    def shapes(self, launch: Any) -> list[Changes]:
        """The sizes worth trying within the device's limits, the likeliest first."""


class ReproWriter(Protocol):
    """Writes one process's calls as C. It gets them as a `Replayer` does."""

    header: ClassVar[Path]
    probes: ClassVar[Sequence[Probe]]  # for the replay that comes first

    def __init__(self, program: Program) -> None: ...

    def step(self, step: int, call: Call) -> None: ...

    def annotation(self, annotation: Annotation) -> None: ...

    def finish(self) -> None: ...

    def libraries(self) -> str:
        """Lines for the Makefile."""
