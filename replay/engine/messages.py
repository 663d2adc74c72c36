"""What a worker tells its parent, besides its findings."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Send = Callable[[Any], None]


class Suspect(NamedTuple):
    """A read-back that differed. The confirmation pass decides whether it is a mismatch."""

    call: int
    address: int
    chunks: tuple[int, ...]  # those that differ; their bytes wait in the scratch folder
    is_wrong: bool  # some of the bytes that differ are not poison


Suspects = Mapping[tuple[int, int], Suspect]  # by call and address


class Judged(NamedTuple):
    suspect: Suspect
    unwritten: int  # bytes that the first pass counted as checked
    is_blank: bool  # nothing else came back


class Tainted(NamedTuple):
    """This call's effects are missing, which may be the cause of whatever goes wrong later."""

    call: int


class RanOn(NamedTuple):
    device: str


class Hazard(NamedTuple):
    """Why launches of this kernel may crash or hang, in case one does."""

    kernel: str | None
    cause: str


class Refusal(NamedTuple):
    """Why a launch failed in the recording."""

    call: int
    why: str
    advice: str


class Finished(NamedTuple):
    """The last message of a worker that neither crashed nor hung."""

    modules: list[str]  # that it imported; the next worker is likely to need them too
