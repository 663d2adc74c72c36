"""The words in which an API's table is written.

Wrappers, decoding, printing and generic replay all have code per kind of type, not per function.
Counts, conditions and rules are C, in which the function's parameters are in scope.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from offtrace.tracer.api.effects import Effect

Kind = Literal[
    "void", "number", "float", "enum", "flags", "address", "callback", "handle",
    "string", "bytes", "argument", "properties", "pointer", "array", "struct", "choice",
]  # fmt: skip

# new: a fresh object, whatever lived at its address before. found: may have been seen already.
Ownership = Literal["use", "new", "found", "retain", "release"]

# query: changes no state. layer: a library above the API; the calls inside it are what replays.
Role = Literal["", "launch", "query", "layer"]


@dataclass(frozen=True)
class Type:
    kind: Kind
    size: int = 8
    signed: bool = False
    names: str = ""  # the group of constants, the kind of object or the struct's name
    effect: Ownership = "use"
    out: bool = False  # the function writes what this points to
    item: "Type | None" = None  # what a pointer or array holds; a choice's default
    fields: "Mapping[str, Type]" = field(default_factory=dict)
    by: str = ""  # the parameter whose value picks one of `cases`
    cases: "Mapping[int, Type]" = field(default_factory=dict)
    count: str = ""  # items of an array, or bytes; inside an array, `i` is the item's index
    spare: str = ""  # when to pass a variable of our own in place of NULL, to learn this output

    @property
    def element(self) -> "Type":
        assert self.item is not None, f"a {self.kind} holds no item"
        return self.item


@dataclass(frozen=True)
class Function:
    name: str
    result: Type
    params: Mapping[str, Type]
    status: str = ""  # "result" or the parameter that tells of failure; zero is success
    role: Role = ""
    label: str = ""  # gives the label of the kernel that the call is about
    before: str = ""  # runs inside the entry record, and may replace arguments
    after: str = ""  # runs inside the return record, with `result` and `status` in scope
    failure: str = ""  # gives the status, if some results that are not zero are no failure
    amend: str = ""  # runs before the result and the outputs are recorded, and may change them
    tally: str = ""  # true if a rule has counted this call, which then gets no record of its own
    perform: str = ""  # takes the place of the call of `real`, whether or not `t` records it
    epilogue: str = ""  # runs after the return record
    prologue: str = ""  # runs first of all, before it is known whether the call is recorded
    # For recordings that begin in mid-run: see agent/core/snapshot.h.
    idle_before: str = ""  # these two keep track of state around a call that is not recorded
    idle_after: str = ""
    prepare: str = ""  # describes, by synthetic calls, what the call needs besides its handles
    kernel_name: str = ""  # of a launch, recorded or not
    count: str = ""  # counts the call's launches, if it may have none or several: see core/window.h
    conclude: str = ""  # reads back, by synthetic calls, what a window's last launch wrote
    expand: str = ""  # writes, as synthetic calls, the commands that this call stands for
    does: Sequence[Effect] = ()  # for tracer/model; a trace does not store this

    @property
    def outputs(self) -> list[str]:
        return [name for name, type_ in self.params.items() if type_.out]

    @property
    def status_type(self) -> Type | None:
        if self.status == "result":
            return self.result
        return self.params[self.status].element if self.status else None


@dataclass(frozen=True)
class Api:
    name: str  # also the folder of its capture rules, and of its replayer
    title: str
    replays_on: str  # for `info`
    libraries: tuple[tuple[str, ...], ...]  # hook a library that exports all names of one group
    functions: tuple[Function, ...]
    constants: Mapping[str, Mapping[str, int]]
    objects: Mapping[str, str]  # each kind of object, and the rule that describes a new one, if any
    exports: str = ""  # a regex; a call of such an export that has no row makes a gap
    snapshot_handle: str = ""  # the rule that snapshots a handle which no recorded call made
    probe_statuses: tuple[int, ...] = ()  # like a failed query, they do not trip --stop-on error
    # Rows that stand for a symbol in newer libraries: that symbol, and one which only those export.
    successors: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # Work that a capture rule hands to the recorder: each takes a question and gives a note.
    services: Mapping[str, Callable[[dict[str, Any]], dict[str, Any]]] = field(default_factory=dict)


VOID = Type("void", size=0)
I32, U32 = Type("number", size=4, signed=True), Type("number", size=4)
I64, U64 = Type("number", signed=True), Type("number")
SIZE = U64
FLOAT, DOUBLE = Type("float", size=4), Type("float")
ADDRESS = Type("address")  # what it points to is a rule's business
CALLBACK = Type("callback")
STRING = Type("string")


def enum(group: str, like: Type = U32) -> Type:
    return replace(like, kind="enum", names=group)


def flags(group: str, like: Type = U64) -> Type:
    return replace(like, kind="flags", names=group)


def handle(object_kind: str) -> Type:
    return Type("handle", names=object_kind)


def new(type_: Type) -> Type:
    return replace(type_, effect="new")


def found(type_: Type) -> Type:
    return replace(type_, effect="found")


def retained(type_: Type) -> Type:
    return replace(type_, effect="retain")


def released(type_: Type) -> Type:
    return replace(type_, effect="release")


def text(limit: str) -> Type:
    """A string that ends at its NUL or after `limit` bytes; with a limit of zero, at its NUL."""
    return Type("string", count=limit)


def data(size: str) -> Type:
    return Type("bytes", count=size)


def argument(size: str, may_be_handle: str) -> Type:
    """Bytes that can hold a handle. The condition is asked only if they look like one."""
    return Type("argument", count=size, spare=may_be_handle)


def properties(group: str, **values: Type) -> Type:
    """Pairs of 64-bit words, ended by a zero key. `values` types them by their key's name."""
    return Type("properties", names=group, fields=values)


def pointer(item: Type) -> Type:
    return Type("pointer", item=item)


def array(item: Type, count: str) -> Type:
    return Type("array", item=item, count=count)


def struct(name: str, /, **fields: Type) -> Type:
    return Type("struct", names=name, fields=fields)


def choice(by: str, cases: Mapping[int, Type], default: Type) -> Type:
    return Type("choice", by=by, cases=cases, item=default)


def out(type_: Type, spare: str = "") -> Type:
    """Marks a pointer-like type as written by the function; a plain value gets its pointer."""
    pointer_like = type_.kind in ("array", "bytes", "choice", "pointer")
    return replace(type_ if pointer_like else pointer(type_), out=True, spare=spare)
