"""Finds, by trial, the input bytes that a launch overwrites without reading them.

A capsule or a reproducer is better without them. They may be the launch's own results from an
earlier iteration, with which a kernel that does nothing would match, or old heap contents.

A trial runs the kernel on altered memory, which may crash or hang it. So trials have a worker of
their own, which is restarted after such a failure.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.backends.shared.changes import Changes, UnfitError
from offtrace.replay.engine.compare import whole_elements
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.launch import Launch, OpenEnded, Operand
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.engine.settings import POISON
from offtrace.replay.tools.edit.bench import Bench, Contents, differing_keys
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.replay.tools.pointers import with_recorded_pointers
from offtrace.tracer.api import notes
from offtrace.tracer.trace.data import digest_of
from offtrace.tracer.trace.reader import Trace

# Zero is the least likely to crash a kernel. With the other two, which are a very negative and a
# very large number, even a kernel that takes a minimum or a maximum shows that it reads its output.
_FILLS = (0, POISON, 0x7B)
_NARROWINGS = 3
_TRIAL_SECONDS, _TRIAL_FACTOR = 5, 20  # a trial hangs if it takes this much longer than the launch
_RESTART_SECONDS = 120  # after this long, a failed trial is the last


class Blanked(NamedTuple):
    """An operand of one launch, with a filler in the bytes that the launch only overwrites."""

    call: int
    key: int
    input_digest: int  # of the contents that it replaces
    before: Bytes
    after: Bytes
    results: Bytes  # what the launch left there from the original contents


@dataclass
class Overwrites:
    needed: set[int] = field(default_factory=set)  # digests of the inputs that must stay
    has_writes: bool = False  # some launch writes to an input, if only the values that it holds


class _Trying(NamedTuple):
    call: int
    key: int
    seconds: float


class _Tried(NamedTuple):
    digest: int
    is_written: bool
    is_blanked: bool


def find_overwrites(
    trace: Trace,
    options: Options,
    on_blanked: Callable[[Blanked], None],
    *,
    last_call: int,
    blanks_rest: bool,
) -> Overwrites:
    """Examines each input of the trace at the first launch that gets it, up to `last_call`.

    With `blanks_rest`, a write-only buffer also loses the bytes that its launch does not touch.
    """
    sent = (note["data"] for call in trace.calls() for note in call.notes(notes.INPUT))
    inputs = {digest_of(data): len(data) for data in sent}
    found, tried, trial = Overwrites(), set[tuple[int, int]](), list[_Trying]()
    usual_watchdog = default_watchdog(trace, options.timeout)

    def receive(message: object) -> None:
        match message:
            case _Trying(call, key):
                tried.add((call, key))
                trial[:] = [message]
            case Blanked():
                on_blanked(message)
            case _Tried(digest, is_written, is_blanked):
                trial.clear()
                found.needed |= set() if is_blanked else {digest}
                found.has_writes |= is_written

    def watchdog(call: int, lasted: float, idle: float) -> str | None:
        if trial:
            return "a trial hangs" if lasted > trial[0].seconds else None
        return usual_watchdog(call, lasted, idle)

    deadline = time.monotonic() + _RESTART_SECONDS
    probe = _OverwriteFinder(inputs, tried, last_call, blanks_rest)
    for process in trace.index.processes:
        while True:
            trial.clear()
            run_probes(trace, process, replace(options, probes=(probe,)), receive, watchdog)
            if not trial or time.monotonic() > deadline:
                break
    return found


@dataclass
class _OverwriteFinder(Probe):
    inputs: dict[int, int]  # their sizes, by digest
    tried: set[tuple[int, int]]  # calls and keys, by earlier workers
    last_call: int
    blanks_rest: bool
    _seen: dict[int, set[int]] = field(default_factory=dict)  # by digest, the keys that held it
    _builders: VariantBuilders = field(default_factory=VariantBuilders)

    @cached_property
    def _sizes(self) -> set[int]:
        return set(self.inputs.values())

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id > self.last_call:
            raise Stop
        try:
            # Reading a framework's whole pools at each launch would be slow.
            if any(self._may_be_input(run, operand) for operand in launch.operands()):
                self._examine(run, launch, Bench(run, launch))
        except UnreplayableError:  # it waits for a user event
            return
        except UnfitError:  # the device faulted, and may be unusable now
            raise Stop from None
        if len(self._seen) == len(self.inputs):
            raise Stop

    def _may_be_input(self, run: Run, operand: Operand) -> bool:
        if not isinstance(operand, OpenEnded):
            return operand.size in self._sizes
        if operand.is_slow_to_size or operand.size not in self._sizes:
            return False
        digest = digest_of(with_recorded_pointers(run, operand.read()).tobytes())
        return digest in self.inputs and operand.key not in self._seen.get(digest, ())

    def _examine(self, run: Run, launch: Launch, bench: Bench) -> None:
        call, digests = launch.call.id, {}
        for key, data in bench.inputs.items():
            digest = digest_of(with_recorded_pointers(run, data).tobytes())
            if digest in self.inputs and key not in self._seen.setdefault(digest, set()):
                self._seen[digest].add(key)
                digests[key] = digest
        if not digests:
            return
        kernel, start = self._builders.variant(launch, Changes()), time.monotonic()
        trials = _Trials(run, bench, lambda inputs: bench.outputs_of(kernel, inputs))
        seconds = _TRIAL_SECONDS + _TRIAL_FACTOR * (time.monotonic() - start)
        for key, digest in digests.items():
            if (call, key) in self.tried:
                continue
            run.send(_Trying(call, key, seconds))
            written = trials.written(key)
            blanked = trials.blanked(key, written, self.blanks_rest) if written.any() else {}
            for each, (before, after) in blanked.items():
                versions = before, after, trials.results[each]
                recorded = (with_recorded_pointers(run, data) for data in versions)
                run.send(Blanked(call, each, digests.get(each, 0), *recorded))
            run.send(_Tried(digest, bool(written.any()), bool(blanked)))
        bench.load(bench.inputs)


class _Trials:
    """Runs one launch with other contents in one of its operands at a time."""

    def __init__(self, run: Run, bench: Bench, outputs_of: Callable[[Contents], Contents]) -> None:
        self._run, self._bench, self._outputs_of = run, bench, outputs_of
        self.results = outputs_of(bench.inputs)
        self.is_idle = not differing_keys(bench.inputs, self.results)

    def written(self, key: int) -> Mask:
        """The bytes that the launch writes, even if with the values that they had."""
        operand, before, results = self._operand(key), self._bench.inputs[key], self.results[key]
        written, free = np.asarray(before != results), self._free(key)
        if not (self.is_idle or written.any() or operand.declared_access != "read"):
            return written  # other results can differ, so the hint is enough
        for fill in _FILLS[:2]:
            outputs = self._run_with(key, np.where(free, fill, before))
            written |= free & (outputs[key] != fill)
            expected = self.results | {key: np.where(written | ~free, results, outputs[key])}
            if differing_keys(expected, outputs) and not self.is_idle:
                break  # the kernel reads it, so the poison might crash it
        return whole_elements(written, operand.dtype()) & free

    def blanked(self, key: int, written: Mask, blanks_rest: bool) -> dict[int, tuple[Bytes, Bytes]]:
        """By key, new contents before and after the launch: this operand's, and its aliases'."""
        operand, before, results = self._operand(key), self._bench.inputs[key], self.results[key]
        # An element whose result looks like the poison must start as something else.
        is_poison = ~whole_elements(results != POISON, operand.dtype())
        filler = np.where(is_poison & written, 0, POISON).astype(np.uint8)
        if blanks_rest and operand.declared_access == "write":
            everything = np.where(self._free(key), filler, before)
            expected = np.where(written, results, everything)
            outputs = self._run_with(key, everything)
            if not differing_keys(self.results | {key: expected}, outputs):
                return {key: (everything, expected)}
        if (unread := self._unread(key, written, _FILLS)) is not None:
            return self._with_aliases(key, np.where(unread, filler, before))
        for fill in _FILLS if self.is_idle else ():  # any start but the results will do
            unread = self._unread(key, written, (fill,))
            if unread is not None and (results[unread] != fill).any():
                return self._with_aliases(key, np.where(unread, fill, before))
        return {}

    def _unread(self, key: int, written: Mask, fills: tuple[int, ...]) -> Mask | None:
        """Those of the written bytes in which each of the fills leads to the same results."""
        before, dtype = self._bench.inputs[key], self._operand(key).dtype() or "uint32"
        for _ in range(_NARROWINGS):
            runs = (self._run_with(key, np.where(written, fill, before)) for fill in fills)
            wrong = next((each for each in runs if differing_keys(self.results, each)), None)
            if wrong is None:
                return written
            fewer = written & ~whole_elements(wrong[key] != self.results[key], dtype)
            if not fewer.any() or np.array_equal(fewer, written):
                break
            written = fewer
        return None

    def _with_aliases(self, key: int, data: Bytes) -> dict[int, tuple[Bytes, Bytes]]:
        self._bench.load(self._inputs_with(key, data))
        now = self._bench.contents()
        changed = differing_keys(self._bench.inputs, now)
        return {each: (now[each], self.results[each]) for each in changed}

    def _run_with(self, key: int, data: Bytes) -> Contents:
        return self._outputs_of(self._inputs_with(key, data))

    def _inputs_with(self, key: int, data: Bytes) -> Contents:
        """This operand is loaded last, since another may share its bytes."""
        others = {each: old for each, old in self._bench.inputs.items() if each != key}
        return others | {key: data.astype(np.uint8, copy=False)}

    def _free(self, key: int) -> Mask:
        """All but the pointers that it stores."""
        data = self._bench.inputs[key]
        return ~whole_elements(with_recorded_pointers(self._run, data) != data, "uint64")

    def _operand(self, key: int) -> Operand:
        return self._bench.operands[key]
