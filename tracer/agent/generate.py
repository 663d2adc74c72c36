"""Writes the generated sources of the agent, the gate and the Frida script."""

import ctypes
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

from offtrace.tracer.agent import layout, plain_wrappers, wrappers
from offtrace.tracer.agent.arch import cpu
from offtrace.tracer.agent.wrappers import Lines, c_type
from offtrace.tracer.api.table import Table
from offtrace.tracer.api.vocabulary import Api, Function, Type
from offtrace.tracer.trace import records

_WRAPPERS_IN_A_FILE = 24


def c_sources(apis: Sequence[Api]) -> dict[str, str]:
    """By file name. The wrappers need no header of the API's: the table says all."""
    table = Table.of(apis)
    markers = ", ".join(f'"{names[0]}"' for api in apis for names in api.libraries)
    sources = {
        "layout.h": _layout_header(table),
        "table.h": _table_header(table),
        "markers.h": iter([f"#define MARKERS {markers}"]),
        "hookables.c": chain(_hookables(table), _probe_test(apis)),
        **{name: lines for api in apis for name, lines in _wrapper_files(api)},
    }
    return {name: "\n".join(lines) + "\n" for name, lines in sources.items()}


def hooks_script(apis: Sequence[Api]) -> str:
    described, first = [], 0
    for api in apis:
        names = [function.name for function in api.functions]
        described.append({"libraries": api.libraries, "functions": names, "first": first})
        described[-1] |= {"name": api.name, "successors": api.successors, "exports": api.exports}
        first += len(names)
    parts = ("elf.js", f"arch/{cpu.MACHINE}.js", "opencl/fetched.js", "hooks.js")
    script = "\n".join((Path(__file__).parent / part).read_text() for part in parts)
    return f"const APIS = {json.dumps(described)};\n{script}"


def _defines(module: ModuleType) -> Lines:
    for name, value in vars(module).items():
        if name.isupper() and isinstance(value, int):
            yield f"#define {name} {value}"


def _layout_header(table: Table) -> Lines:
    yield "#pragma once"
    yield from _defines(layout)
    yield from _defines(records)
    yield f"#define SLOTS {wrappers.SLOTS}"
    yield f"#define FUNCTION_COUNT {len(table.functions)}"
    for structure in (layout.Session, layout.Control, layout.Head, layout.BlobHeader):
        yield "typedef struct {"
        field: Any
        for name, field, *_ in structure._fields_:
            item = field._type_ if issubclass(field, ctypes.Array) else field
            length = f"[{field._length_}]" if issubclass(field, ctypes.Array) else ""
            number = Type("number", size=ctypes.sizeof(item), signed=item(-1).value < 0)
            yield f"    {c_type(number)} {name}{length};"
        yield f"}} {structure.__name__};"


def _structs(type_: Type) -> Iterator[Type]:
    for part in (type_.item, *type_.fields.values(), *type_.cases.values()):
        if part:
            yield from _structs(part)
    if type_.kind == "struct":
        yield type_


def _table_header(table: Table) -> Lines:
    yield '#pragma once\n#include "agent.h"'
    for names in table.constants.values():
        yield from (f"#define {name} ({value})" for name, value in names.items())
    yield f"enum {{ {', '.join(map(wrappers.kind_constant, table.objects))} }};"
    yield f"enum {{ {', '.join(f'FUNCTION_{function.name}' for function in table.functions)} }};"
    types = [
        t for function in table.functions for t in (function.result, *function.params.values())
    ]
    for name, struct in {s.names: s for type_ in types for s in _structs(type_)}.items():
        fields = " ".join(f"{c_type(field)} {key};" for key, field in struct.fields.items())
        yield f"struct {name} {{ {fields} }};"
    yield from map(_real_function, table.functions)
    for function in table.functions:
        if not plain_wrappers.is_plain(function):
            yield f"{next(wrappers.synthetic_call(function))};"


def _real_function(function: Function) -> str:
    """For the capture rules. Inside an open record, what it calls is not recorded."""
    name, cast = function.name, wrappers.pointer_type(function)
    return f"#define real_{name} (({cast})any_real(FUNCTION_{name}))"


def _wrapper_files(api: Api) -> Iterator[tuple[str, Lines]]:
    """Several for an API, so that they compile in parallel."""
    plain = [function for function in api.functions if plain_wrappers.is_plain(function)]
    if plain:
        includes = ['#include "table.h"', '#include "plain.h"']
        yield f"{plain[0].name}.c", chain(includes, *map(plain_wrappers.wrapper, plain))
    others = [function for function in api.functions if not plain_wrappers.is_plain(function)]
    for hot, prefix in (True, []), (False, ["#define OUTLINE_HELPERS"]):
        functions = [function for function in others if wrappers.is_hot(function) == hot]
        for start in range(0, len(functions), _WRAPPERS_IN_A_FILE):
            some = functions[start : start + _WRAPPERS_IN_A_FILE]
            yield f"{some[0].name}.c", chain(prefix, _wrappers(api, some))


def _wrappers(api: Api, functions: Iterable[Function]) -> Lines:
    has_rules = Path(__file__).with_name(api.name).is_dir()
    yield f'#include "{api.name}/rules.h"' if has_rules else '#include "table.h"'
    for function in functions:
        yield from wrappers.wrapper(function, api)


def _probe_test(apis: Sequence[Api]) -> Lines:
    functions = [(function, api) for api in apis for function in api.functions]
    cases: dict[str, list[str]] = {}
    for number, (function, api) in enumerate(functions):
        answers = " || ".join(f"status == {status}" for status in api.probe_statuses) or "false"
        test = "true" if function.role == "query" else answers
        cases.setdefault(test, []).append(f"case {number}:")
    yield "bool is_probe(unsigned function, int32_t status) { (void)status; switch (function) {"
    yield from (f"{' '.join(labels)} return {test};" for test, labels in cases.items())
    yield "} return false; }"


def _hookables(table: Table) -> Lines:
    names = [function.name for function in table.functions]
    yield '#include "agent.h"'
    yield from (f"extern void *const wrappers_of_{name}[SLOTS];" for name in names)
    rows = ", ".join(f'{{"{name}", wrappers_of_{name}}}' for name in names)
    yield f"const Hookable hookables[FUNCTION_COUNT] = {{{rows}}};"
