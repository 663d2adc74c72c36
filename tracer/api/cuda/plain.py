"""The functions that have no capture rule. They are listed in plain_functions.txt."""

from collections.abc import Iterator
from pathlib import Path

from offtrace.tracer.api.cuda import types
from offtrace.tracer.api.vocabulary import (
    ADDRESS,
    FLOAT,
    I32,
    STRING,
    U32,
    U64,
    Function,
    Type,
    struct,
)


def _opaque(name: str, words: int) -> Type:
    """A struct that is passed by value."""
    return struct(name, **{f"word{n}": U64 for n in range(words)})


_TYPES = {
    "": ADDRESS, "i32": I32, "u32": U32, "u64": U64, "float": FLOAT, "string": STRING,
    "u8": Type("number", size=1), "u16": Type("number", size=2),
    "context": types.CONTEXT, "stream": types.STREAM, "event": types.EVENT,
    "module": types.MODULE, "kernel": types.KERNEL, "graph": types.GRAPH,
    "location": struct("CUmemLocation", type=U32, id=I32),
    "ipc": _opaque("CUipcHandle", 8), "frame": _opaque("CUeglFrame", 8),
}  # fmt: skip
_FREQUENT = ("cuCtxGetCurrent", "cuCtxGetDevice", "cuCtxGetDevice_v2", "cuDevicePrimaryCtxGetState")


def _function(heading: str, name: str, params: dict[str, Type]) -> Function:
    if heading == "not modelled, lasting":
        return types.tracked(name, params, f'cuda_called_unmodelled("{name}");')
    if name in _FREQUENT:
        return types.function(name, params, role="query", tally="cuda_only_counts_query()")
    return types.function(name, params, role="query" if heading == "queries" else "")


def _rows() -> Iterator[tuple[str, Function]]:
    """Each function with the heading that it stands under."""
    heading = ""
    for line in Path(__file__).with_name("plain_functions.txt").read_text().splitlines():
        if line.startswith("["):
            heading = line.strip("[]")
        elif line.startswith("cu"):
            names, *words = line.split()
            name, *suffixes = names.split("+")
            params = {word[0]: _TYPES[word[2]] for word in (w.partition(":") for w in words)}
            for suffix in ("", *suffixes):
                yield heading, _function(heading, name + suffix, params)


_ROWS = tuple(_rows())
FUNCTIONS = tuple(function for _, function in _ROWS)
NOT_MODELLED = frozenset(function.name for heading, function in _ROWS if "not modelled" in heading)
