"""The table against NVIDIA's header, which is the authority."""

import re
from dataclasses import replace

from offtrace.tracer.agent.wrappers import c_type
from offtrace.tracer.api.cuda import CUDA
from offtrace.tracer.api.vocabulary import U32
from support import cuda
from support.commands import run

COMPILER = "cc", "-w", "-xc", f"-I{cuda.INCLUDE}"
# Between them, these declare each version of each function, and its per-thread form.
VIEWS = [[], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"], ["-D__CUDA_API_VERSION_INTERNAL"]]
IN_OTHER_HEADERS = re.compile("GL|Egl|VDPAU|Profiler")
REAL = 8  # of __builtin_classify_type


def declarations(view):
    text = run(*COMPILER, *view, "-E", "-P", "-", input="#include <cuda.h>", check=True).stdout
    for name, params in re.findall(r"CUresult\s+(cu\w+)\s*\(([^;]*)\)\s*;", text):
        words = [] if params.strip() in ("", "void") else params.split(",")
        yield name, [re.fullmatch(r"\s*(.*?)(\w+)\s*", word, re.DOTALL)[1] for word in words]


def claims_about(type_, theirs):
    if type_.kind == "struct":
        ours = f"struct {{ {' '.join(f'{c_type(t)} {n};' for n, t in type_.fields.items())} }}"
        yield f"sizeof({ours}) == sizeof({theirs})"
        for name in (name for name in type_.fields if not name.startswith("word")):
            yield f"__builtin_offsetof({ours}, {name}) == __builtin_offsetof({theirs}, {name})"
        return
    yield f"sizeof({c_type(type_).replace('struct ', '')}) == sizeof({theirs})"
    yield f"(__builtin_classify_type(*({theirs} *)0) == {REAL}) == {int(type_.kind == 'float')}"
    if type_.kind == "pointer":
        yield from claims_about(type_.element, f"typeof(**({theirs} *)0)")


def faults(functions):
    table = {f.name: f for f in functions if not IN_OTHER_HEADERS.search(f.name)}
    found, declared = set(), {"cuGetProcAddress_v2_ptsz"}  # only a macro names this one
    for view in VIEWS:
        claims = [(f"{n} == {v}", n) for group in CUDA.constants.values() for n, v in group.items()]
        for name, params in declarations(view):
            if name in declared:
                continue
            declared.add(name)
            if name not in table or len(params) != len(table[name].params):
                found.add(name)
                continue
            for type_, theirs in zip(table[name].params.values(), params, strict=True):
                claims += [(claim, name) for claim in claims_about(type_, theirs)]
        source = "".join(f'\n_Static_assert({claim}, "{name}");' for claim, name in claims)
        said = run(
            *COMPILER, *view, "-fsyntax-only", "-", input=f"#include <cuda.h>{source}"
        ).stderr
        found |= set(re.findall(r'error: (?:static assertion failed: ")?([^"\n]*)', said))
    return found | (table.keys() - declared)


def test_the_table_agrees_with_the_header():
    assert faults(CUDA.functions) == set()


def test_a_wrong_or_missing_row_is_found():
    narrowed = [
        replace(f, params={**f.params, "bytesize": U32}) if f.name == "cuMemAlloc_v2" else f
        for f in CUDA.functions
        if f.name != "cuMemcpy_ptds"
    ]
    assert faults(narrowed) == {"cuMemAlloc_v2", "cuMemcpy_ptds"}
