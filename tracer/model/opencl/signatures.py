"""Reads a kernel's parameters from its source. Where macros make that unsure, it gives none."""

import re
from typing import NamedTuple

from offtrace.tracer.api.opencl.types import ELEMENT_DTYPES
from offtrace.tracer.model.effects import Access

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)"
_UNWRITABLE = re.compile(r"\b(?:__)?(?:constant|read_only)\b")
_DEFINITION = re.compile(r"#\s*define\s+(\w+)(\(?)((?:.*\\\r?\n)*.*)")
_IT = "__parameter"  # in place of each one's name, so that the patterns are compiled only once
_ELEMENT = re.compile(rf"\b({'|'.join(ELEMENT_DTYPES)})\d*\b")


class Parameter(NamedTuple):
    name: str
    type: str
    access: Access
    read_only: bool  # by its declaration; a cast can defeat `const`
    may_be_read: bool = True

    @property
    def dtype(self) -> str:
        """Of the value, or of what it points to."""
        found = _ELEMENT.search(re.sub(r"\bunsigned\s+", "u", self.type))
        return ELEMENT_DTYPES[found[1]] if found else ""


class KernelSignature(NamedTuple):
    line: int = 0
    parameters: tuple[Parameter, ...] = ()


def signature_in(source: str, kernel: str) -> KernelSignature:
    code = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", source)
    heads = list(
        re.finditer(
            rf"\b(?:__)?kernel\b(?:\s|void\b|{_ATTRIBUTE})*({re.escape(kernel)})\s*"
            r"\(([^{};]*)\)\s*\{",
            code,
        )
    )
    if not heads:
        return KernelSignature()
    line = code.count("\n", 0, heads[0].start(1)) + 1
    declared = re.sub(_ATTRIBUTE, " ", heads[0][2])
    parts = [re.fullmatch(r"\s*(\S.*[\s*])(\w+)\s*", p, re.DOTALL) for p in declared.split(",")]
    if len(heads) > 1 or re.search("[#(]", declared) or not all(parts):
        return KernelSignature(line)
    body = _enclosed(code, heads[0].end(), "{}")
    unseen = _passed_to_macros(code, body)
    return KernelSignature(
        line,
        tuple(
            _parameter(" ".join(part[1].split()), part[2], body, unseen) for part in parts if part
        ),
    )


def _enclosed(code: str, start: int, brackets: str) -> str:
    """From just inside an opening bracket up to its partner."""
    depth = 1
    for bracket in re.compile(f"[{brackets}]").finditer(code, start):
        depth += 1 if bracket[0] == brackets[0] else -1
        if not depth:
            return code[start : bracket.start()]
    return code[start:]


def _passed_to_macros(code: str, body: str) -> set[str] | None:
    """The names that a macro could write through. None if that could be any name."""
    if re.search(r"#\s*include|##", code):
        return None
    definitions = _DEFINITION.findall(code)
    texts = [text for _, _, text in definitions]
    for macro in {name for name, has_parameters, _ in definitions if has_parameters}:
        texts += (_enclosed(body, use.end(), "()") for use in re.finditer(rf"\b{macro}\s*\(", body))
    return set(re.findall(r"\w+", " ".join(texts)))


def _parameter(type_: str, name: str, body: str, unseen: set[str] | None) -> Parameter:
    read_only = bool(_UNWRITABLE.search(type_) or re.search(r"\bconst\b.*\*", type_))
    use = type_, re.sub(rf"\b{name}\b", _IT, body), unseen is None or name in unseen
    return Parameter(name, type_, _access(*use), read_only, _may_be_read(*use))


def _may_be_read(type_: str, body: str, is_unseen: bool) -> bool:
    if re.search(r"\b(?:__)?write_only\b", type_):
        return False
    but_stores = re.sub(rf"\b{_IT}\s*\[([^\[\]]*)\](?:\.\w+)*\s*=(?!=)", r" \1 ", body)
    return is_unseen or bool(re.search(rf"\b{_IT}\b", but_stores))


def _access(type_: str, body: str, is_unseen: bool) -> Access:
    if _UNWRITABLE.search(type_):
        return Access.READS
    if re.search(r"\bimage\w+_t\b", type_):
        return Access.WRITES if "write" in type_ else Access.READS
    element = rf"\b{_IT}\s*\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
    if re.search(rf"{element}(?:\.\w+)*\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)", body):
        return Access.WRITES
    if is_unseen:
        return Access.MAY_WRITE
    # Any other use of the name may lead to a write: its address, a member, or the pointer itself.
    body = re.sub(r"(&|\+\+|--)[\s(]+", r"\1", body)
    body = re.sub(rf"\bvload\w*\s*\([^(),]*,\s*{_IT}\b", "", body)
    followed = r"\s*(?:\[|\.(?![xyzw]+\b)|\)+\s*(?:[-+*/%&|^]?=[^=]|\+\+|--|[.\[]))"
    only_read = re.sub(rf"(?<!&)(?<!\+\+)(?<!--){element}(?!{followed})", "", body)
    return Access.MAY_WRITE if re.search(rf"\b{_IT}\b", only_read) else Access.READS
