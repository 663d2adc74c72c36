"""Removes the kernels that nothing launches from OpenCL sources."""

import re
from collections.abc import Collection
from pathlib import Path

from offtrace.replay.tools.reduce.fault import Fault
from offtrace.replay.tools.reduce.trials import Trials
from offtrace.tracer.api.opencl.notes import KERNEL
from offtrace.tracer.model.opencl.builds import source_in
from offtrace.tracer.trace.call import ENTERS, Call
from offtrace.tracer.trace.composer import composing
from offtrace.tracer.trace.reader import Trace

_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_ATTRIBUTE = r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)"
_HEAD = re.compile(
    rf"(?:{_ATTRIBUTE}\s*)*\b(?:__)?kernel\b(?:\s|void\b|{_ATTRIBUTE})+(\w+)\s*\([^{{}};]*\)\s*\{{"
)


def drop_unused_kernels(trials: Trials) -> None:
    path, fault = trials.best
    with Trace(path) as trace:
        used = {*trace.labels.values(), *(note["name"] for note in trace.notes(KERNEL))}
        makers = trace.calls(functions=["clCreateProgramWithSource"])
        sources = {call.id: source_in(call) for call in makers}
        # In a linked program, a kernel of one source may be called from another.
        everything = "\n".join(sources.values())
        shorter = {
            call: new
            for call, source in sources.items()
            if (new := without_kernels(source, used, everything)) != source
        }

        def write(new_path: Path) -> Fault:
            with composing(new_path, trace) as composer:
                for step, call in trace.steps():
                    if isinstance(call, Call) and call.id in shorter and step & ENTERS:
                        call.args |= {"count": 1, "strings": [shorter[call.id]], "lengths": None}
                    composer.add(step, call)
            return fault

        if shorter and used:
            trials.attempt(write)


def without_kernels(source: str, used: Collection[str], everything: str) -> str:
    """The other lines keep their numbers. A kernel that another one calls stays."""
    code = _NOT_CODE.sub(lambda hit: re.sub(".", " ", hit[0]), source)
    for head in reversed([*_HEAD.finditer(code)]):
        name, start, end = head[1], head.start(), _block_end(code, head.end())
        is_called = len(re.findall(rf"\b{name}\s*\(", _NOT_CODE.sub(" ", everything))) > 1
        if end and not (name in used or is_called or _changes_the_rest(code[start:end])):
            source = source[:start] + "\n" * source.count("\n", start, end) + source[end:]
    return source


def _block_end(code: str, start: int) -> int | None:
    depth = 1
    for bracket in re.compile("[{}]").finditer(code, start):
        depth += 1 if bracket[0] == "{" else -1
        if not depth:
            return bracket.end()
    return None


def _changes_the_rest(code: str) -> bool:
    """Whether it is part of a macro, defines one, or has only one end of an #if."""
    directives = re.findall(r"#\s*(if|endif|define|undef|include)", code)
    is_balanced = directives.count("if") == directives.count("endif") == len(directives) / 2
    return "\\\n" in code or not is_balanced
