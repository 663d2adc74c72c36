"""What the browser shows about one call, beyond its arguments. Each API has a subclass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from offtrace.tracer.model.pausing import Steps
from offtrace.tracer.trace.call import Call


class Layout(NamedTuple):
    """A guess at what some bytes are."""

    dtype: str = ""  # as NumPy names it
    width: int = 0  # in pixels
    channels: str = "R"
    rows: int = 0  # in each slice, if there are several


class Argument(NamedTuple):
    name: str
    value: str
    remark: str = ""
    object_name: str = ""
    call: int | None = None  # that set it
    address: int = 0  # if it is a pointer


@dataclass
class Launch:
    geometry: list[tuple[str, str]] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)
    grid: tuple[int, ...] = ()  # work-items in each dimension


@dataclass
class Source:
    """The code that a call is about."""

    title: str = ""
    text: str = ""
    language: str = "c"
    line: int = 0  # from 1
    options: str = ""
    log: str = ""
    path: Path | None = None  # if it is a file, and not in the trace


class Details:
    """Ask only about calls that the model has passed."""

    def launch(self, call: Call) -> Steps[Launch]:
        yield
        return Launch()

    def may_read(self, call: Call, argument: int) -> bool:
        """False if the kernel's source shows that it only stores to this argument."""
        return True

    def source(self, call: Call) -> Source | None:
        return None

    def summary(self, object_id: int, made: Call) -> str:
        """A few words on what the object is."""
        return ""

    def layout(self, call: Call) -> Layout:
        """Of the bytes that the call moves."""
        return Layout()

    def variables(self, call: Call) -> dict[int, str]:
        """The program's names for the host memory that the call uses, by address."""
        return {}

    def remarks(self, call: Call) -> Sequence[Argument]:
        """What the call's arguments mean, where they do not say so themselves."""
        return ()
