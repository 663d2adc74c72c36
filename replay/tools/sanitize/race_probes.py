"""In the worker: finds which bytes a launch really writes, and whether it really uses others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.protocols import Variant
from offtrace.replay.backends.shared.changes import Changes, UnfitError
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Probe, Run, UnreplayableError
from offtrace.replay.tools.edit.bench import Bench, Contents, differing_keys
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.tracer.trace.call import Call

# Harmless as an index or a count first. The last is a sizeable float of any width.
_FILLINGS = (b"\0\0\0\0", b"\1\0\0\0", b"\x3f\x3f\x3f\x3f")
_REPEATS = 3  # of the unchanged launch, before a difference is put down to the changed bytes


class Written(NamedTuple):
    call: int
    key: int  # of the operand
    bits: Bytes  # one for each of its bytes, packed


class Question(NamedTuple):
    """Does the launch use these bytes of one operand?"""

    number: int
    key: int
    bits: Bytes
    reads_first: bool = False  # if it does both, the answer is "reads"


class Answer(NamedTuple):
    number: int
    verb: str = ""  # "reads" or "writes"; empty if it does neither
    why_unknown: str = ""


@dataclass
class WriteFinder(Probe):
    """Sends the bytes that launches change."""

    wanted: Mapping[int, set[int]]  # the operands' keys, by call
    _before: dict[int, Contents] = field(default_factory=dict)

    def waits_for(self, call: Call) -> bool:
        return call.id in self.wanted

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id in self.wanted:
            self._before[launch.call.id] = self._contents(launch)

    def after(self, run: Run, launch: Launch) -> None:
        if (before := self._before.pop(launch.call.id, None)) is not None:
            for key, data in self._contents(launch).items():
                run.send(Written(launch.call.id, key, np.packbits(data != before[key])))

    def _contents(self, launch: Launch) -> Contents:
        launch.wait()
        keys = self.wanted[launch.call.id]
        return {each.key: each.read().copy() for each in launch.operands() if each.key in keys}


@dataclass
class UseFinder(Probe):
    """Runs launches again with some bytes replaced, and sends whether that made a difference."""

    questions: Mapping[int, Sequence[Question]]  # by call
    _builders: VariantBuilders = field(default_factory=VariantBuilders)

    def waits_for(self, call: Call) -> bool:
        return call.id in self.questions

    def before(self, run: Run, launch: Launch) -> None:
        if not (questions := self.questions.get(launch.call.id)):
            return
        bench = Bench(run, launch)
        try:
            variant = self._builders.variant(launch, Changes())
            usual = bench.outputs_of(variant)
            for question in questions:
                run.send(_answer(run, bench, variant, usual, question))
        except (UnfitError, UnreplayableError) as error:
            for question in questions:
                run.send(Answer(question.number, why_unknown=f"it cannot run again: {error}"))
        bench.load(bench.inputs)


def _answer(run: Run, bench: Bench, variant: Variant, usual: Contents, asked: Question) -> Answer:
    if asked.key not in bench.operands:
        return Answer(asked.number, why_unknown="its memory cannot be changed")
    inputs, intact = bench.inputs, bench.inputs[asked.key]
    mask = np.unpackbits(asked.bits, count=len(intact)).view(bool)
    verb = ""
    for filling in _FILLINGS:
        bench.load(inputs)
        filled = np.resize(np.frombuffer(filling, np.uint8), len(intact))
        bench.operands[asked.key].write(np.where(mask, filled, intact))
        start = bench.contents()  # another operand may be a view of the same bytes
        changed = {key: start[key] != inputs[key] for key in start}
        run.beat()
        variant.run()
        outputs = bench.contents()
        if any((outputs[key] != start[key])[changed[key]].any() for key in start):
            verb = "writes"
            if not asked.reads_first:
                break
        kept = {key: changed[key] & (outputs[key] == start[key]) for key in start}
        if any((outputs[key] != usual[key])[~kept[key]].any() for key in start):
            if any(differing_keys(usual, bench.outputs_of(variant)) for _ in range(_REPEATS)):
                return Answer(asked.number, why_unknown="its results differ from run to run")
            return Answer(asked.number, "reads")
    return Answer(asked.number, verb)
