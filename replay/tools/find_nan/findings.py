"""What a search for NaNs finds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from offtrace.replay.engine.kinds import Finding
from offtrace.tracer.trace.stacks import Site


@dataclass(frozen=True)
class FirstNan:
    """The fields are the keys of `first_nan` in `replay --json`."""

    launch: int | None
    kernel: str | None
    call: int
    argument: str
    element: int
    value: str
    message: str
    origin: Literal["kernel", "argument"]  # "argument": the host passed it by value
    site: Site | None = None  # of the launch


class NanPlace(NamedTuple):
    """Where the launch of the `FirstNan` that follows has left one."""

    key: int  # of the operand
    dtype: str
    element: int


class Searched:
    """The worker has searched a launch."""


class MadeNan(Finding):
    template = "{launch} put {nan}{others}, {inputs}"
    launch: str
    nan: str
    others: str
    inputs: str


class NanArgument(Finding):
    template = "the {value} came in from the host as {argument}; {launch} only spread it: {nan}"
    value: str
    argument: str
    launch: str
    nan: str


class PassedOnNan(Finding):
    template = "{launch} put {nan}, but only passes on the {source}"
    launch: str
    nan: str
    source: str


class EarlierNan(Finding):
    template = (
        "{memory} is already {state} when {start} begins, in {place}, and no recorded "
        "launch made it so; record the earlier launches too"
    )
    memory: str
    state: str
    start: str
    element: int
    place: str


class PossibleNan(Finding):
    template = "{launch} put {nan}, whose type is not known; name it with --dtype"
    launch: str
    nan: str


class NotSearched(Finding):
    template = "{launch} was not searched for NaNs: {why}"
    launch: str
    why: str


class NothingSearched(Finding):
    template = "no launch was searched for NaNs"
