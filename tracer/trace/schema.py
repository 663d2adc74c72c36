"""What the maps in META, CALL and INDX frames must hold."""

import math
import typing
from typing import Any

from offtrace.tracer.api.table import type_key
from offtrace.tracer.api.vocabulary import Kind
from offtrace.tracer.trace import limits
from offtrace.tracer.trace.checks import (
    BINARY,
    BOOLEAN,
    COUNT,
    TEXT,
    TIME,
    Check,
    also,
    between,
    keyed,
    lists,
    maps,
    maybe,
    of_type,
    one_of,
    rows,
)
from offtrace.tracer.trace.notes import FACTS

INTEGER_KINDS = ("number", "enum", "flags", "address", "callback")
POINTER_KINDS = ("string", "bytes", "argument", "properties", "pointer", "array")

_INTEGER = of_type(int)
_BOUND = also(of_type(int, float), lambda bound: 0 <= bound < math.inf)


def _type_is_whole(type_: dict[str, Any]) -> bool:
    kind, fields = type_["kind"], type_.get("fields", {}).values()
    cases = [case for _, case in type_.get("cases", ())]
    inside = [*fields, *cases, *([type_["item"]] if "item" in type_ else [])]
    written = (inside if kind == "choice" else [type_]) if type_.get("out") else []
    return (
        ("item" in type_ or kind not in ("pointer", "array", "choice"))
        and (kind not in INTEGER_KINDS or type_.get("size", 8) in (1, 2, 4, 8))
        and (kind != "properties" or all(field["kind"] in INTEGER_KINDS for field in fields))
        and all(part["kind"] != "choice" for part in inside)
        and all(part["kind"] in POINTER_KINDS for part in written)
    )


def _types(depth: int) -> Check:
    inner = _types(depth - 1) if depth else of_type()
    optional = {
        **dict.fromkeys(("names", "effect", "by"), TEXT),
        **dict.fromkeys(("signed", "out"), BOOLEAN),
        "size": COUNT,
        "item": inner,
        "fields": maps(TEXT, inner),
        "cases": lists(rows(_INTEGER, inner)),
    }
    return also(keyed(optional, kind=one_of(*typing.get_args(Kind))), _type_is_whole)


def _function_is_whole(function: dict[str, Any]) -> bool:
    params = function["params"]
    selectors = {name for name, p in params.items() if p["kind"] in INTEGER_KINDS}
    return (
        len(params) <= limits.PARAMETERS
        and "" not in params
        and function["result"]["kind"] != "choice"
        and (function["status"] in ("", "result") or "item" in params.get(function["status"], {}))
        and all(p.get("by") in selectors for p in params.values() if p["kind"] == "choice")
    )


def _table_is_whole(table: dict[str, Any]) -> bool:
    names = {function["name"] for function in table["functions"]}
    return len(names) == len(table["functions"]) and len(table["objects"]) <= 256


def _each_once(check: Check) -> Check:
    return lambda types: check([*dict(zip(map(type_key(), types), types, strict=True)).values()])


_TYPE = _each_once(_types(limits.NESTING))
_FUNCTION = keyed(
    name=TEXT, api=TEXT, role=TEXT, status=TEXT, result=_TYPE, params=maps(TEXT, _TYPE)
)
_TABLE = keyed(
    {"replays_on": maps(TEXT, TEXT)},
    functions=lists(also(_FUNCTION, _function_is_whole)),
    constants=maps(TEXT, maps(TEXT, _INTEGER)),
    objects=lists(TEXT),
)

TABLE = also(_TABLE, _table_is_whole)

META = keyed(
    {
        "command": lists(TEXT),
        "directory": TEXT,
        "host": TEXT,
        "rank": maybe(_INTEGER),
        "ranks": maybe(_INTEGER),
        "wall_origin_ns": _INTEGER,
        "environment": maps(TEXT, TEXT),
        "calls_only": BOOLEAN,
        "timing": BOOLEAN,
        "keep_outputs": BOOLEAN,
        "sanitize": BOOLEAN,
        "tolerance": keyed(rtol=_BOUND, atol=_BOUND, dtype=maybe(TEXT)),
    },
    table=of_type(dict),  # tables.py checks it
)

_THREADS = lists(rows(COUNT, COUNT, COUNT, COUNT))
_SUMMARY = keyed(
    start=TIME,
    end=TIME,
    calls=between(0, limits.BLOCK_RECORDS + 1),
    launches=COUNT,
    rejected=lists(COUNT),
    closes=lists(rows(COUNT, COUNT)),
    open=lists(COUNT),
    functions=lists(rows(COUNT, COUNT, COUNT, TIME)),
    callers=_THREADS,
    facts=lists(FACTS),
    data_bytes=COUNT,
)
_BLOB = also(
    rows(COUNT, lists(COUNT)), lambda blob: len(blob[1]) == -(-blob[0] // limits.CHUNK_BYTES)
)

BLOCK = keyed(
    summary=_SUMMARY,
    records=between(1, limits.BLOCK_RECORDS + 1),
    threads=_THREADS,
    blobs=maps(COUNT, _BLOB),
    columns=maps(TEXT, lists(BINARY)),
    payload=BINARY,
)

ENDING = keyed(ending=TEXT, exit_status=maybe(_INTEGER), signal=maybe(_INTEGER), facts=lists(FACTS))
TOTALS = keyed(
    blocks=lists(rows(COUNT, COUNT, COUNT, TIME)),
    calls=COUNT,
    launches_tried=COUNT,
    rejected=lists(COUNT),
    closed_in=maps(COUNT, COUNT),
    unfinished=lists(COUNT),
    functions=maps(COUNT, rows(COUNT, COUNT, TIME)),
    threads=maps(COUNT, rows(COUNT, COUNT, COUNT)),
    data_bytes=COUNT,
    end_ns=TIME,
)
