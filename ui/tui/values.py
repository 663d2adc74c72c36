"""Calls and their values in colour."""

import re
from collections import Counter
from functools import cache
from typing import Any

from rich.text import Text

from offtrace.tracer.analysis.listing import value_text
from offtrace.tracer.analysis.naming import Names, Quoted
from offtrace.tracer.analysis.scalars import scalar_text
from offtrace.tracer.trace.call import Call
from offtrace.ui.tui.links import styled

_OBJECT = re.compile(r"[a-z-]+#\d+")
_TOKENS = re.compile(
    r'(?P<string>"[^"]*")|(?P<object>\b[a-z]+#\d+)|(?P<faint>\bNULL\b|\b\w+=|0x[0-9a-f]{8,})'
    r"|(?P<constant>\b[A-Z]+_\w+)|(?P<number>(?<![\w.])-?\d[\d.]*\b)"
)


def is_object(named: Any) -> bool:
    return type(named) is str and bool(_OBJECT.fullmatch(named))


def number_in(named: Any) -> str:
    """A scalar's most likely value as text; empty for anything else."""
    found = type(named) is str and re.fullmatch(r"<((?:[0-9a-f]{8}){1,2})>", named)
    return scalar_text(bytes.fromhex(found[1])) if found else ""


def coloured(text: str) -> Text:
    line = styled(text)
    line.highlight_regex(_TOKENS)
    return line


def brief_arguments(names: Names, call: Call) -> str:
    """The informative arguments. The details pane has them all."""
    function, named = names.functions[call.function], names.args(call)
    labels = _short_labels(tuple(function.params), function.status)
    return ", ".join(
        _brief(label, named[name]) for name, label in labels if named[name] is not None
    )


@cache
def _short_labels(params: tuple[str, ...], status: str) -> list[tuple[str, str]]:
    """Without the sizes and counts of other parameters, or a first word that many share."""
    words = Counter(name.partition("_")[0] for name in params)
    shared = "|".join(
        word for word, count in words.items() if count > 2 and word not in ("src", "dst")
    )
    return [
        (name, re.sub(f"^({shared})_", "", name))
        for name in params
        if name != status
        and not name.startswith("num_")
        and not any(name.startswith(f"{other}_size") for other in params)
    ]


def _brief(label: str, value: Any) -> str:
    if isinstance(value, dict):
        fields = (
            _brief(short, value[name])
            for name, short in _short_labels(tuple(value), "")
            if value[name]
        )
        return f"{{{', '.join(fields)}}}"
    text = number_in(value).partition(" or ")[0] or value_text(value)
    speaks = type(value) is Quoted or re.match(r"\[?([a-z]+#|[A-Z]+_(?!TRUE|FALSE))", text)
    return text if speaks else f"{label}={text}"


def outcome(names: Names, call: Call, *, growing: bool) -> Text:
    """Empty for a plain success."""
    if call.duration_ns is None:
        return styled(("running", "warning") if growing else ("never returned", "error"))
    if call.status:
        return styled((names.status(call.function, call.status), "error"))
    function = names.functions[call.function]
    if function.status == "result" or function.result.kind == "void":
        return styled()
    return coloured(value_text(names.result(call)))
