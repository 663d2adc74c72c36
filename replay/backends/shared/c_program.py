"""The C program in the making: its statements, variables, host memory and data."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.survey import Survey, runs_in
from offtrace.replay.engine.addresses import AddressMap, Span
from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.judging import ROUNDING
from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.process_state import recorded_stacks
from offtrace.replay.engine.region import Mask, Region
from offtrace.replay.engine.report import Skipped
from offtrace.replay.engine.settings import Tolerance
from offtrace.tracer.trace.data import Data, chunks_of
from offtrace.tracer.trace.reader import Trace

PAGE = 4096
_PART = 2000  # statements in one function: compilers are slow on longer ones
_MOST_SPELLED_RANGES = 8
_HOST = re.compile("\0(\\d+)\0")  # an address, until it is known which block it lies in


class LeftOut(Finding):
    template = "{why}"
    why: str


class DataFile:
    """Equal contents are stored once."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path, self._name, self.size = folder / f"{name}.bin", name, 0
        self._offsets: dict[Data, int] = {}
        self._path.touch()

    def pointer_to(self, data: Data) -> str:
        if data not in self._offsets:
            self._offsets[data] = self.size
            with self._path.open("ab") as file:
                file.writelines(chunks_of(data))
            self.size += len(data)
        return c.plus(self._name, self._offsets[data])


def shape_of(region: Region) -> str:
    if region.extent == region.size:
        return f"BYTES({int(region.size)})"
    return f"ROWS({', '.join(map(c.number, region[1:]))})"


def pointed_to(spans: AddressMap, data: Data) -> list[Span]:
    chunks = (np.frombuffer(chunk, np.uint8) for chunk in (chunks_of(data) if spans else ()))
    return sorted({span for chunk in chunks for span in spans.pointed_to(chunk)})


class Program:
    verdict_function = "verdict"
    must_succeed: int | None = None  # a call whose recorded failure is the fault to show

    def __init__(self, trace: Trace, folder: Path, tolerance: Tolerance, survey: Survey) -> None:
        self.trace, self.folder, self._tolerance, self.survey = trace, folder, tolerance, survey
        self.inputs, self._expected = DataFile(folder, "inputs"), DataFile(folder, "expected")
        self.left_out: list[Skipped] = []
        self.caveats: list[str] = []  # other reasons why a run without a difference is no pass
        self.checks = self.kernel_checks = 0
        self.set_up: list[str] = []  # before any call
        if any(stacks := recorded_stacks(trace)):
            self.set_up.append(f"allow_stacks({', '.join(map(c.number, stacks))});")
        self._headers: list[str] = []
        self._variables: dict[str, str] = {}  # their types, by name
        self._serials: Counter[str] = Counter()
        self._processes: list[list[str]] = []
        self._touched: set[tuple[int, int]] = set()  # of the program's own memory
        self._window_names: list[str] = []
        self.begin_process()

    def begin_process(self) -> None:
        self._statements: list[str] = []
        self._processes.append(self._statements)
        self._windows, self.relocated = AddressMap(), AddressMap()

    def add(self, statement: str, remark: str = "") -> None:
        self._statements.append(f"{statement}; {c.comment(remark)}" if remark else f"{statement};")

    def remark(self, text: str, *, apart: bool = False) -> None:
        self._statements += [""] * apart + [c.comment(text)]

    def leave_out(self, call: int, reason: str) -> None:
        self.left_out.append(Skipped.of(call, LeftOut(why=reason)))
        self.remark(f"Left out at call {call}: {reason}")

    def add_space(self) -> None:
        self._statements.append("")

    def declare(self, type_: str, name: str) -> str:
        self._variables[name] = type_
        return name

    def new_name(self, type_: str, stem: str) -> str:
        self._serials[stem] += 1
        return self.declare(type_, f"{stem}{self._serials[stem]}")

    def file(self, name: str, contents: bytes) -> str:
        """Gives the C that reads it. `name` must not come from the trace."""
        (self.folder / name).write_bytes(contents)
        return f'read_file("{name}")'

    def include(self, header: Path) -> None:
        """Adds a header that only some programs need."""
        if header.name not in self._headers:
            self._headers.append(header.name)
            self.file(header.name, header.read_bytes())

    def open_window(self, address: int, size: int, pointer: str, *, stored: bool = False) -> Span:
        """These recorded addresses are the device's. With `stored`, data may point to them."""
        span = Span(address, size, len(self._window_names))
        self._window_names.append(pointer)
        self._windows.add(span)
        if stored:
            self.relocated.add(span)
            self.add(f"relocate({address:#x}, {c.number(size)}, {pointer})")
        return span

    def close_window(self, span: Span) -> None:
        self._windows.remove(span)
        if span in self.relocated:
            self.relocated.remove(span)
            self.add(f"stop_relocating({span.recorded:#x})")

    def in_window(self, address: int, size: int = 0) -> str | None:
        span = self._windows.find(address, size or 1) or self._windows.find(address, size)
        return span and c.plus(self._window_names[span.live], address - span.recorded)

    def pointer(self, address: int, size: int = 0) -> str:
        """To what stands for this memory of the program's."""
        if not address:
            return "NULL"
        if window := self.in_window(address, size):
            return window
        self._touched.add((address, address + size))
        return f"\0{int(address)}\0"

    def holds_pointers(self, data: Data) -> bool:
        return bool(pointed_to(self.relocated, data))

    def load(self, note: Mapping[str, Any], target: str = "", shape: str = "") -> None:
        region = Region.of(dict(note))
        target = target or self.pointer(region.address, region.extent)
        self.add(
            f"load({target}, {self.inputs.pointer_to(note['data'])}, {shape or shape_of(region)})"
        )

    def copy_of(self, note: Mapping[str, Any]) -> str:
        region, source = Region.of(dict(note)), self.inputs.pointer_to(note["data"])
        place = f"{c.number(region.padded_extent)}, {int(region.address) % PAGE}"
        return f"copy_of({source}, {shape_of(region)}, {place})"

    def copy_of_bytes(self, data: Data) -> str:
        return f"copy_of({self.inputs.pointer_to(data)}, BYTES({len(data)}), {len(data)}, 0)"

    def skip_bytes(self, mask: Mask, why: str) -> None:
        """The next load or comparison passes over them."""
        if len(runs := runs_in(mask)) <= _MOST_SPELLED_RANGES:
            for start, end in runs:
                self.add(f"leave_out({start}, {end})", why)
        else:
            self._serials["ranges"] += 1
            name = f"ranges{self._serials['ranges']}.bin"
            listed = self.file(name, np.array(runs, np.uint64).tobytes())
            self.add(f"leave_out_all((void *){listed}, {len(runs)})", why)

    def compare(self, call: int, note: Mapping[str, Any], found: str = "", shape: str = "") -> None:
        region, data = Region.of(dict(note)), note["data"]
        key = call, region.address, len(data)
        if known := self.survey.results.get(key):
            undefined = self.survey.undefined(key)
            if undefined.all():
                self.remark(f"Nothing that call {call} got from {known.name} is defined yet.")
                return
            self.skip_bytes(undefined, "not defined yet")
        self.kernel_checks += not known or known.is_kernels
        first_chunk = np.frombuffer(next(chunks_of(data), b""), np.uint8)
        dtype = self._tolerance.dtype or (known and known.dtype) or guessed_dtype(first_chunk)
        # A float is added atomically through a pointer to an integer.
        is_sure = self._tolerance.dtype or dtype in ROUNDING
        as_float = dtype if is_sure else guessed_dtype(first_chunk)
        if share := self.survey.rounding(key, as_float):
            dtype = as_float
            self.add(f"allow_rounding({share})")
        arguments = (
            c.string(f"{known.name if known else 'the result'} at call {call}"),
            found or self.pointer(region.address, region.extent),
            self._expected.pointer_to(data),
            shape or shape_of(region),
            (dtype or "untyped").upper(),
        )
        self.add(f"compare({', '.join(arguments)})")
        self.checks += 1

    def text(self) -> str:
        blocks = self._host_blocks()
        starts = [start for start, _ in blocks]

        def resolved(hit: re.Match[str]) -> str:
            number = bisect_right(starts, int(hit[1]))
            return c.plus(f"host{number}", int(hit[1]) - starts[number - 1])

        def function(head: str, statements: list[str]) -> str:
            lines = "\n".join(c.wrapped(_HOST.sub(resolved, each)) for each in statements)
            return f"{head}\n{{\n{lines.strip(chr(10))}\n}}\n"

        bounds = float(self._tolerance.rtol), float(self._tolerance.atol)
        main = [f"start({self.inputs.size}, {self._expected.size}, {bounds[0]}, {bounds[1]});"]
        main += self.set_up
        for number, (start, end) in enumerate(blocks, 1):
            main.append(
                f"{self.declare('char *', f'host{number}')} = room({end - start}, {start % PAGE});"
            )
        functions, processes = [], [each for each in self._processes if each]
        for number, statements in enumerate(processes, 1):
            name = f"process{number}" if len(processes) > 1 else "calls"
            if len(statements) > _PART:
                parts = {
                    f"{name}_part{i // _PART + 1}": statements[i : i + _PART]
                    for i in range(0, len(statements), _PART)
                }
                functions += [function(f"static void {n}(void)", s) for n, s in parts.items()]
                statements = [f"{part}();" for part in parts]
            functions.append(function(f"static void {name}(void)", statements))
            main.append(f"run({name}, {int(len(processes) > 1)});")
        caveats = ["repro.c says which calls are left out"] * bool(self.left_out) + self.caveats
        caveat = c.string("; ".join(caveats)) if caveats else "NULL"
        main.append(f"_Exit({self.verdict_function}({caveat}));")
        functions.append(function("int main(void)", main))
        includes = "".join(f'#include "{name}"\n\n' for name in self._headers)
        return "\n".join([includes + self._declarations(), *functions])

    def _declarations(self) -> str:
        by_type: dict[str, list[str]] = {}
        for name, type_ in self._variables.items():
            by_type.setdefault(type_.rstrip(" *"), []).append("*" * type_.count("*") + name)
        lines = (f"{type_} {', '.join(names)};" for type_, names in by_type.items())
        return "".join(c.wrapped(line, "") + "\n" for line in lines)

    def _host_blocks(self) -> list[tuple[int, int]]:
        """Ranges that overlap or adjoin in the program share a block."""
        blocks: list[tuple[int, int]] = []
        for start, end in sorted(self._touched):
            if blocks and start <= blocks[-1][1]:
                blocks[-1] = blocks[-1][0], max(end, blocks[-1][1])
            else:
                blocks.append((start, end))
        return blocks
