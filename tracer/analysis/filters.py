"""The language in which the browser picks calls. See docs/browser.md."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.model import effects
from offtrace.tracer.model.effects import FROM_DEVICE, MAPPED, Access
from offtrace.tracer.model.memory import Memory
from offtrace.tracer.model.model import Model
from offtrace.tracer.model.references import ReferenceFinder
from offtrace.tracer.trace.batch import Batch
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
DeviceTimes = Callable[[Column], Column]  # as `Timeline.device_times`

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

    def __init__(self, trace: Trace, text: str, device_times: DeviceTimes | None = None) -> None:
        self.text, self._trace, self._device_times = text.strip(), trace, device_times
        self.is_about_time = False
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
                if self._device_times:
                    on_device = self._device_times(batch.columns.id)
                    durations = np.where(on_device >= 0, on_device, durations)
                return np.asarray(compare(durations, limit) & (durations >= 0))

            self.is_about_time = True
            return found[1], lasts
        key, _, value = word.partition(":")
        if key not in ("function", "kernel", "object", "thread", "line", "site"):
            key, value = "object" if "#" in word else "name", word
        if key == "thread":
            if not value.isdecimal():
                raise OfftraceError(f"{value} is no thread; write its number, as in thread:4021")
            return key, lambda batch: batch.columns.tid == int(value)
        if key == "site":
            return key, partial(_made_under, self._trace, value.strip('"'))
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


def _made_under(trace: Trace, site: str, batch: Batch) -> Column:
    """Marks the calls whose stack has this frame: `solver.c:31`, `main`, or both as it prints."""

    def has_it(stack: int) -> bool:
        names = (str(frame) for frame in trace.stacks.frames(stack))
        return any(site == name or site in name.split(" in ", 1) for name in names)

    stacks = batch.columns.stack
    return np.isin(stacks, [*filter(has_it, np.unique(stacks).tolist())])


class _Involvement:
    """Marks the calls that name an object, use some memory, or come from a source line."""

    def __init__(self, trace: Trace, key: str, name: str) -> None:
        self._name, self._line = (name, "") if key == "object" else ("", name)
        self._object_id = object_id_of(trace, self._name)
        self._model, self._named = Model(trace), set[Memory]()
        self._references = ReferenceFinder()

    def __call__(self, batch: Batch) -> Column:
        marks = np.zeros(len(batch.columns.id), np.uint8)
        for group in batch.groups.values() if self._object_id else ():
            for rows, objects, _, ownership, _ in self._references.in_group(group):
                named = group.positions[rows[objects == self._object_id]]
                marks[named] = np.maximum(marks[named], _MAKES if ownership == "new" else _NAMES)
        first = int(batch.columns.id[0]) if len(marks) else 0
        for effect in self._model.scan(batch):
            match effect:
                case effects.Located(located, line) if self._line in (line, line.split(" in ")[0]):
                    marks[located.id - first] = _NAMES
            for call, memory, role in _roles_in(effect) if self._name else ():
                if self._name in (memory.name, memory.variable, memory.storage.name):
                    marks[call - first] = max(marks[call - first], role)
                    self._named.add(memory)
        for api, memory in product(self._model.apis.values(), self._named) if len(marks) else ():
            at = np.fromiter(api.ambient.launches_from(memory, first, 1), np.int64) - first
            marks[at] = np.maximum(marks[at], _NAMES + Access.MAY_WRITE)
        return marks


def _roles_in(effect: effects.Effect) -> Iterator[tuple[int, Memory, int]]:
    match effect:
        case effects.Allocated(call, memory) if call.launch is None:
            yield call.id, memory, _MAKES
        case effects.Freed(call, memory) if call.launch is None:
            yield call.id, memory, _FREES
        case effects.Transfer(call, direction, section, source):
            access = Access.READS if direction in (FROM_DEVICE, MAPPED) else Access.WRITES
            yield call.id, section.memory, _NAMES + access
            if source:
                yield call.id, source.memory, _NAMES + Access.READS
        case effects.Launched(call_id, operands):
            yield from ((call_id, each.memory, _NAMES + each.access) for each in operands)
        case effects.Used(call_id, memory, access):
            yield call_id, memory, _NAMES + access
