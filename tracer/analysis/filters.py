"""The language in which the browser picks calls. See docs/browser.md."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from offtrace.tracer.analysis.followers import followers_of
from offtrace.tracer.analysis.references import references_in
from offtrace.tracer.analysis.work import FROM_DEVICE, MAPPED, Access, Memory, Move, Observer
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.batch import Batch
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.columns import Column
from offtrace.tracer.trace.reader import Trace

# What a call has to do with an object, weakest first. Zero is nothing.
ROLES = ("", "", "reads", "may write", "writes", "frees", "makes")
_NAMES, _FREES, _MAKES = 1, 5, 6

_UNITS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9}
_DURATION = re.compile(rf"([<>])=?(\d+\.?\d*|\.\d+)({'|'.join(_UNITS)})")
_SPACE_IN_DURATION = re.compile(r'("[^"]*")|(?<=[<>])\s+|(?<=\d)\s+(?=[nuµm]?s\b)')  # not in quotes
_WORD = re.compile(r'(?:[^\s"]|"[^"]*")+')

Test = Callable[[Batch], Column]

_FLAGS: dict[str, Test] = {
    "error": lambda batch: (batch.columns.status != 0) | (batch.columns.duration_ns < 0),
    "launch": lambda batch: batch.columns.launch >= 0,
    "inner": lambda batch: ~batch.own,
}


def term(key: str, name: str) -> str:
    """The word that picks exactly this name. Unquoted, a kernel's would match in any case."""
    if key != "kernel" and re.fullmatch(r"[\w.:#]+", name):
        return f"{key}:{name}"
    return '{}:"{}"'.format(key, name.replace('"', ""))


def object_id_of(trace: Trace, name: str) -> int | None:
    kind, _, serial = name.partition("#")
    if kind in trace.table.objects and re.fullmatch(r"[0-9]{1,15}", serial):
        return int(serial) << 8 | trace.table.objects.index(kind)
    return None


class Filter:
    """Words of one kind widen the choice, and words of different kinds narrow it."""

    def __init__(self, trace: Trace, text: str) -> None:
        self.text, self._trace = text.strip(), trace
        self._wanted: dict[str, list[Test]] = defaultdict(list)
        self._unwanted: list[Test] = []
        self._names: list[tuple[Column, Callable[[], list[int]]]] = []
        for word in _WORD.findall(_SPACE_IN_DURATION.sub(r"\1", text)):
            kind, test = self._parse(word.removeprefix("-"))
            (self._unwanted if word[0] == "-" else self._wanted[kind]).append(test)

    @property
    def is_about_objects(self) -> bool:
        return "object" in self._wanted

    @property
    def functions(self) -> Column | None:
        """Marks the table's functions, if the filter goes by those alone."""
        if self._unwanted or list(self._wanted) not in (["function"], ["name"]):
            return None
        if any(labels() for _, labels in self._names):
            return None
        return np.asarray(np.logical_or.reduce([functions for functions, _ in self._names]))

    def marks(self, batch: Batch) -> Column:
        """For each call 0 if it is left out, or else its place in ROLES.

        A filter by object or by line must be given every batch, in order.
        """
        marks = np.ones(len(batch.columns.id), np.uint8)
        for tests in self._wanted.values():
            marks *= np.maximum.reduce([test(batch) for test in tests])
        for test in self._unwanted:
            marks *= test(batch) == 0
        return marks

    def _parse(self, word: str) -> tuple[str, Test]:
        if word in _FLAGS:
            return word, _FLAGS[word]
        if found := _DURATION.fullmatch(word):
            limit = float(found[2]) * _UNITS[found[3]]
            compare = np.greater if found[1] == ">" else np.less

            def lasts(batch: Batch) -> Column:
                durations = batch.columns.duration_ns
                return np.asarray(compare(durations, limit) & (durations >= 0))

            return found[1], lasts
        key, _, value = word.partition(":")
        if key not in ("function", "kernel", "object", "thread", "line"):
            key, value = "object" if "#" in word else "name", word
        if key == "thread":
            if not value.isdecimal():
                raise OfftraceError(f"{value} is no thread; write its number, as in thread:4021")
            return key, lambda batch: batch.columns.tid == int(value)
        if key in ("object", "line"):
            return key, _Involvement(self._trace, key, value.strip('"'))
        return key, self._by_name(key, value)

    def _by_name(self, key: str, pattern: str) -> Test:
        if pattern[:1] in "<>":
            raise OfftraceError("write a duration with its unit, as in >1.5ms or <200ns")

        def matches(name: str) -> bool:
            if pattern.startswith('"'):
                return name.replace('"', "") == pattern.strip('"')
            glob = f"*{pattern}*" if key == "name" else pattern
            return fnmatch.fnmatchcase(name.lower(), glob.lower())

        names = [function.name for function in self._trace.table.functions]
        functions = np.array([key != "kernel" and matches(name) for name in names], bool)

        def labels() -> list[int]:  # a trace that is being written gains some
            return [
                n for n, name in self._trace.labels.items() if key != "function" and matches(name)
            ]

        if not functions.any() and not labels():
            what = "function or kernel" if key == "name" else key
            raise OfftraceError(f"no {what} is named {pattern}; try a part of a name, such as read")
        self._names.append((functions, labels))
        return lambda b: functions.take(b.columns.function) | np.isin(b.columns.label, labels())


class _Involvement(Observer):
    """Marks the calls that name an object, use some memory, or come from a source line."""

    wants_every_use = True

    def __init__(self, trace: Trace, key: str, name: str) -> None:
        self._name, self._line = (name, "") if key == "object" else ("", name)
        self._object_id = object_id_of(trace, self._name)
        self._followers = followers_of(trace, self).values()
        self._found: list[tuple[int, int]] = []

    def __call__(self, batch: Batch) -> Column:
        marks = np.zeros(len(batch.columns.id), np.uint8)
        for group in batch.groups.values() if self._object_id else ():
            for rows, objects, effect, _ in references_in(group, bool):
                named = group.positions[rows[objects == self._object_id]]
                marks[named] = np.maximum(marks[named], _MAKES if effect == "new" else _NAMES)
        for follower in self._followers:
            follower.follow(batch)
        if self._found:
            calls, roles = np.array(self._found).T
            np.maximum.at(marks, calls - batch.columns.id[0], roles.astype(np.uint8))
            self._found.clear()
        return marks

    def _add(self, call: int, memory: Memory, role: int) -> None:
        names = memory.name, memory.variable, memory.parent and memory.parent.name
        if self._name and self._name in names:
            self._found.append((call, role))

    def located(self, call: Call, line: str) -> None:
        if self._line and self._line in (line, line.partition(" in ")[0]):
            self._found.append((call.id, _NAMES))

    def allocated(self, call: Call, memory: Memory) -> None:
        if call.launch is None:
            self._add(call.id, memory, _MAKES)

    def freed(self, call: Call, memory: Memory) -> None:
        if call.launch is None:
            self._add(call.id, memory, _FREES)

    def moved(self, call: Call, move: Move) -> None:
        access = Access.READS if move.direction in (FROM_DEVICE, MAPPED) else Access.WRITES
        self._add(call.id, move.memory, _NAMES + access)

    def used(self, call: int, uses: Iterable[tuple[Memory, Access]]) -> None:
        for memory, access in uses:
            self._add(call, memory, _NAMES + access)
