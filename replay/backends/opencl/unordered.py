"""Tells from a kernel's source whether it may add floats in an order that is not fixed."""

import re
from collections import defaultdict
from collections.abc import Sequence

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\r?\n)*.*)", re.MULTILINE)
# OpenCL has no plain atomic addition of floats, so kernels loop on an exchange, or use an
# extension, a vendor's built-in or PTX.
_ATOMIC = re.compile(
    r"atom\w*(?:xchg|exchange|fetch_add|fetch_sub|fadd)|\b(?:atom|red)\.[\w.]*add\.f"
)


def is_unordered(code: Sequence[str | bytes], kernel: str) -> bool | None:
    """None if the trace has only a binary."""
    sources = [each for each in code if isinstance(each, str)]
    return bool(_ATOMIC.search(code_of(sources, kernel))) if sources else None


def code_of(sources: Sequence[str], kernel: str) -> str:
    """The kernel's body, and those of the functions and macros that it uses."""
    text = _COMMENT.sub(" ", "\n".join(sources))
    definitions = _definitions(text)
    if kernel not in definitions:  # a macro makes its name
        return text
    reached = [definitions.pop(kernel)]
    for body in reached:
        reached += [definitions.pop(name, "") for name in {*re.findall(r"\w+", body)}]
    return "\n".join(reached)


def _definitions(text: str) -> dict[str, str]:
    """The bodies of macros and functions, by name. Those under each #if are joined."""
    bodies: dict[str, str] = defaultdict(str)
    for name, body in _MACRO.findall(text):
        bodies[name] += body
    text, depth, head, start = _MACRO.sub("", text), 0, 0, 0
    for brace in re.finditer(r"[{}]", text):
        start = start if depth else brace.start()
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            for name in re.findall(r"(\w+)\s*\(", text[head:start].rpartition(";")[2]):
                bodies[name] += text[start : brace.end()]
            head = brace.end()
    return bodies
