"""Reads the types of variables from DWARF."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_STEMS = {0x3: "complex", 0x4: "float", 0x5: "int", 0x6: "int", 0x7: "uint", 0x8: "uint"}
_DTYPE = re.compile("float(16|32|64)|u?int(8|16|32|64)")


def path_of(expression: str) -> list[str]:
    """The names in `s->rows[i].data[0:n]` or `f%values(1:n)`."""
    while (shorter := re.sub(r"\[[^\[\]]*\]|(?<=\w)\([^()]*\)", "", expression)) != expression:
        expression = shorter
    return re.findall(r"\w+", expression) or [""]


def children(parent: "DIE | None", tag: str) -> "dict[str, DIE]":
    return dict(named_children(parent, tag))


def named_children(parent: "DIE | None", tag: str) -> "Iterator[tuple[str, DIE]]":
    for child in parent.iter_children() if parent else ():
        if child.tag == tag and "DW_AT_name" in child.attributes:
            yield child.attributes["DW_AT_name"].value.decode(errors="replace"), child


def layers(entry: "DIE | None") -> "Iterator[DIE]":
    """Its type, then what that is an array of, points to, renames or qualifies, and so on."""
    while entry and "DW_AT_type" in entry.attributes:
        yield (entry := entry.get_DIE_from_attribute("DW_AT_type"))


def innermost(entry: "DIE | None") -> "DIE | None":
    return [None, *layers(entry)][-1]


def scalar(type_: "DIE | None") -> str | None:
    """A complex number, or a struct of one type, counts as its parts."""
    if type_ and type_.tag in _RECORDS:
        members = children(type_, "DW_TAG_member").values()
        if any(layer.tag in POINTERS for member in members for layer in layers(member)):
            return None
        found = {scalar(innermost(member)) for member in members if _is_stored(member)}
        return found.pop() if len(found) == 1 else None
    if not type_ or type_.tag != "DW_TAG_base_type":
        return None
    stem = _STEMS.get(type_.attributes["DW_AT_encoding"].value)
    bits = 8 * type_.attributes["DW_AT_byte_size"].value
    dtype = f"float{bits // 2}" if stem == "complex" else f"{stem}{bits}"
    return dtype if _DTYPE.fullmatch(dtype) else None


def _is_stored(member: "DIE") -> bool:
    """Not a static one."""
    return "DW_AT_declaration" not in member.attributes


def member_of(entry: "DIE | None", path: list[str]) -> "DIE | None":
    for name in path:
        entry = children(innermost(entry), "DW_TAG_member").get(name)
    return entry
