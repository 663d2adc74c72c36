"""Writes the entry points of functions that one shared recorder can serve: see core/plain.c.

CUDA has hundreds of them. Full wrappers would triple the agent's size and the time to build it.
"""

from offtrace.tracer.agent.wrappers import Lines, c_type, declared_params, kind_constant
from offtrace.tracer.api.cuda.types import STATUS
from offtrace.tracer.api.vocabulary import Function, Type

_COPIES = 2  # of a library in one process: the driver, and its stub
_MOST_WORDS = 16


def _kind(type_: Type) -> str | None:
    if type_.kind == "handle":
        return kind_constant(type_.names) if type_.effect == "use" else None
    if type_.kind in ("number", "enum", "flags", "address", "callback"):
        return "SIGNED_WORD" if type_.signed else "UNSIGNED_WORD"
    return "STRING_WORD" if type_.kind == "string" and not type_.count else None


def is_plain(function: Function) -> bool:
    """It has no rule, takes only words, and returns CUDA's status."""
    bare = Function(function.name, STATUS, function.params, "result", function.role)
    kinds = [_kind(type_) for type_ in function.params.values()]
    is_simple = function == bare and function.role in ("", "query")
    return is_simple and all(kinds) and len(kinds) <= _MOST_WORDS


def wrapper(function: Function) -> Lines:
    name, result = function.name, c_type(function.result)
    kinds = ", ".join([*(f"{_kind(type_)}" for type_ in function.params.values()), "NO_WORD"])
    words = ", ".join(f"(uint64_t){param}" for param in function.params) or "0"
    params = ", ".join(declared_params(function)) or "void"
    yield f"static const int16_t kinds_of_{name}[] = {{{kinds}}};"
    for slot in range(_COPIES):
        yield f"static {result} wrap_{name}_{slot}({params}) {{"
        yield f"const uint64_t words_[] = {{{words}}};"
        yield f"return record_plain(FUNCTION_{name}, {slot}, kinds_of_{name}, words_); }}"
    entries = ", ".join(f"wrap_{name}_{slot}" for slot in range(_COPIES))
    yield f"void *const wrappers_of_{name}[SLOTS] = {{{entries}}};"
