"""Reads a kernel's parameters from its source. Where macros make that unsure, it gives none."""

import re
from typing import NamedTuple

from offtrace.tracer.analysis.work import Access
from offtrace.tracer.api.opencl.types import ELEMENT_DTYPES

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)"
_READ_ONLY = re.compile(r"\b(?:__)?(?:constant|read_only)\b|\bconst\b(?=.*\*)", re.DOTALL)
_ELEMENT = re.compile(rf"\b({'|'.join(ELEMENT_DTYPES)})\d*\b")


class Parameter(NamedTuple):
    name: str
    type: str
    access: Access

    @property
    def dtype(self) -> str:
        """Of the value, or of what it points to."""
        found = _ELEMENT.search(re.sub(r"\bunsigned\s+", "u", self.type))
        return ELEMENT_DTYPES[found[1]] if found else ""


class Signature(NamedTuple):
    line: int = 0
    parameters: tuple[Parameter, ...] = ()


def signature_in(source: str, kernel: str) -> Signature:
    code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", source)
    heads = list(
        re.finditer(
            rf"\b(?:__)?kernel\b(?:\s|void\b|{_ATTRIBUTE})*({re.escape(kernel)})\s*"
            r"\(([^{};]*)\)\s*\{",
            code,
        )
    )
    if not heads:
        return Signature()
    line = code.count("\n", 0, heads[0].start(1)) + 1
    declared = re.sub(_ATTRIBUTE, " ", heads[0][2])
    parts = [re.fullmatch(r"\s*(\S.*[\s*])(\w+)\s*", p, re.DOTALL) for p in declared.split(",")]
    if len(heads) > 1 or re.search("[#(]", declared) or not all(parts):
        return Signature(line)
    has_macros = re.search(r"#\s*(?:include|define\s+\w+\()", code)
    body = None if has_macros else _braced(code, heads[0].end())
    return Signature(
        line,
        tuple(
            Parameter(part[2], " ".join(part[1].split()), _access(part[1], part[2], body))
            for part in parts
            if part
        ),
    )


def _braced(code: str, start: int) -> str:
    depth = 1
    for brace in re.compile("[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return code[start : brace.start()]
    return code[start:]


def _access(type_: str, name: str, body: str | None) -> Access:
    if _READ_ONLY.search(type_):
        return Access.READS
    if re.search(r"\bimage\w+_t\b", type_):
        return Access.WRITES if "write" in type_ else Access.READS
    if body is None:
        return Access.MAY_WRITE
    element = rf"\b{name}\s*\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
    if re.search(rf"{element}(?:\.\w+)*\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)", body):
        return Access.WRITES
    # What is left of the name may be changed through: an address taken, a member, or the pointer.
    body = re.sub(r"(&|\+\+|--)[\s(]+", r"\1", body)
    only_read = re.sub(
        rf"(?<!&)(?<!\+\+)(?<!--){element}(?!\s*(?:[.\[]|\)+\s*[-+*/%&|^]?=[^=]))", "", body
    )
    return Access.MAY_WRITE if re.search(rf"\b{name}\b", only_read) else Access.READS
