"""What each call of one process needs of the earlier ones, by the model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

from offtrace.replay.tools.reduce.objects import ObjectNeeds
from offtrace.tracer.api import effects as declared
from offtrace.tracer.api import notes
from offtrace.tracer.api.omp.notes import EXPOSED
from offtrace.tracer.model import effects
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.mappings import Mappings
from offtrace.tracer.model.memory import Memory, Section
from offtrace.tracer.model.model import Model
from offtrace.tracer.model.omp.items import KINDS, device_of, items_of, with_components
from offtrace.tracer.model.omp.model import OmpModel
from offtrace.tracer.model.omp.table import Space
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_OPENMP_START = ("__tgt_rtl_init", "__tgt_register_requires", "__tgt_register_lib")
_MOST_INITIALISERS, _MOST_AMBIENT = 16, 32
_RARE_CALLS = 32  # a function that is called more often belongs to a loop, not to the set-up


class Contents(NamedTuple):
    """How some memory came to hold what it does."""

    writer: int | None = None  # the last call that may have changed it
    # The calls without which some of it would be unwritten, by the part that each wrote.
    initialisers: Mapping[Hashable, int] = {}
    is_computed: bool = False  # a launch contributed
    is_confirmed: bool = False  # all of it has been read back since


class Input(NamedTuple):
    memory: Memory
    contents: Contents


class Read(NamedTuple):
    call: int
    key: int  # of the memory, as an operand


Cut = tuple[int, Memory]  # a launch, and an input of it that an upload provides


def key_of(memory: Memory) -> int:
    return memory.key or memory.address


class Dependencies:
    def __init__(self, trace: Trace, process: int) -> None:
        self.commands: list[int] = []  # the calls that use device memory
        self.launches: set[int] = set()
        self.reads: list[Read] = []
        self.inputs: dict[int, list[Input]] = defaultdict(list)
        self.users: dict[Memory, list[int]] = defaultdict(list)
        self._needs: dict[int, list[int]] = defaultdict(list)
        self._frees: dict[int, list[int]] = defaultdict(list)  # by the call that allocated
        self._makers: dict[Memory, list[int]] = {}
        self._contents: dict[Memory, Contents] = defaultdict(Contents)
        self._mappings, self._model = Mappings[int](), Model(trace)
        self._others: dict[str, list[int]] = defaultdict(list)  # by function
        self._noted: list[int] = []
        self._unlisted: set[int] = set()  # launches that can reach more than their `inputs`
        objects, roles = ObjectNeeds(trace), {f.name: f.role for f in trace.table.functions}
        for call in trace.calls(where=lambda calls: calls.process == process):
            if not call.inner and (roles[call.function] in ("", "launch") or call.return_notes):
                needs = objects.needs(call)
                self._needs[call.id] += needs or ()
                if not self._add(call) and needs is None:
                    self._others[call.function].append(call.id)
                    self._noted += [call.id] * bool(call.entry_notes or call.return_notes)

    @property
    def set_up(self) -> list[int]:
        """Calls whose effects the model does not follow, and that any command may need."""
        rare = (call for each in self._others.values() if len(each) <= _RARE_CALLS for call in each)
        return sorted({*rare, *self._noted})

    @property
    def registrations(self) -> list[int]:
        """The set-up that is not worth a trial: OpenMP's start, and its only library."""
        own = (calls for name, calls in self._others.items() if name in _OPENMP_START)
        return [calls[0] for calls in own if len(calls) == 1]

    def needed_by(
        self, roots: Iterable[int], cuts: Collection[Cut] = (), *, with_values: bool = False
    ) -> set[int]:
        """The roots and what lets them run; `with_values`, what gives their inputs' values too."""
        found, waiting = set[int](), list(roots)
        last, taken = max(waiting, default=0), 0
        while waiting:
            if (call := waiting.pop()) in found:
                continue
            found.add(call)
            waiting += self._needs.get(call, ())
            if with_values and call in self._unlisted:  # any earlier command may give it one
                waiting += (earlier := self.commands[taken : bisect_left(self.commands, call)])
                taken += len(earlier)
            # A later allocation may have the same address.
            waiting += (free for free in self._frees.get(call, ()) if free < last)
            for memory, contents in self.inputs.get(call, ()):
                if (call, memory) not in cuts:
                    waiting += contents.initialisers.values()
                    if with_values and contents.writer is not None:
                        waiting.append(contents.writer)
        return found

    def writers_of(self, call: int, name: str | None) -> list[int]:
        """The earlier calls whose writes this call finds in the memory with that name."""
        found = [call]
        for each in found:
            inputs = (i for i in self.inputs.get(each, ()) if name in (i[0].name, i[0].title))
            writers = {contents.writer for _, contents in inputs}
            found += (writer for writer in writers if writer is not None and writer < each)
        return found[1:]

    def sequels_of(self, call: int) -> set[int]:
        """Later commands that may show a call's fault: they take its memory towards the host."""
        read_calls, found = {read.call for read in self.reads}, set[int]()
        reached = {memory.storage for memory, _ in self.inputs.get(call, ())}
        for memory in reached:
            found.update([user for user in self.users[memory] if user > call][:1])
        for later in (each for each in self.commands if each > call):
            used = {memory.storage for memory, _ in self.inputs.get(later, ())}
            if used & reached:
                found.add(later)
                reached |= used
                if later in read_calls:
                    return found
        return {each for each in found if each not in self.launches}

    def _add(self, call: Call) -> bool:
        """Says whether the call has an effect on memory."""
        is_command = has_effect = False
        if call.function in KINDS:
            self._find_mappings(call)
        self._pair_maps(call)
        # The model passes over a call that never returned, but it may be the fault.
        for effect in self._model.effects(_as_finished(call)):
            match effect:
                case effects.Allocated(_, memory):
                    self._makers[memory], self._contents[memory] = [call.id], Contents()
                case effects.Freed(_, memory) if makers := self._makers.get(memory):
                    self._frees[makers[0]].append(call.id)
                    self._use(call.id, memory)
                case effects.Transfer():
                    self._transfer(call, effect)
                case effects.Launched(_, operands):
                    self._launch(call.id, [*operands, *self._ambient_operands(call, operands)])
                case effects.Used(_, memory, access):
                    self._other_use(call, memory, access)
                case _:
                    continue
            has_effect = True
            is_command |= not isinstance(effect, effects.Allocated)
        if is_command or call.launch is not None:
            self.commands.append(call.id)
        return has_effect or call.function in KINDS

    def _pair_maps(self, call: Call) -> None:
        for effect in () if call.status else effects_of(call.function):
            if isinstance(effect, declared.Map):
                self._mappings.open(call, call.id)
            elif isinstance(effect, declared.Unmap) and (map_ := self._mappings.close(call)):
                self._needs[call.id].append(map_)
                self._needs[map_].append(call.id)

    def _find_mappings(self, call: Call) -> None:
        """A directive may only look a block up, which has no effect in the model."""
        model, space = self._model.api_of(call.function), Space(call.process, device_of(call) or 0)
        assert isinstance(model, OmpModel)
        for _, item in with_components(items_of(call)):
            if memory := model.table.find(space, item.begin, item.size):
                self._use(call.id, memory)

    def _use(self, call: int, memory: Memory) -> None:
        self._needs[call] += self._makers.get(memory.storage, ())
        if (users := self.users[memory.storage])[-1:] != [call]:
            users.append(call)

    def _read(self, call: int, memory: Memory) -> Contents:
        self._use(call, memory)
        self.inputs[call].append(Input(memory, contents := self._contents[memory.storage]))
        return contents

    def _write(self, call: int, memory: Memory, part: Hashable, *, is_computed: bool) -> None:
        """Of a part, which needs the rest only for its values."""
        self._use(call, memory)
        old = self._contents[memory.storage]
        self.inputs[call].append(Input(memory, Contents(old.writer)))
        others = [(key, each) for key, each in old.initialisers.items() if key != part]
        initialisers = dict([*others[1 - _MOST_INITIALISERS :], (part, call)])
        self._contents[memory.storage] = Contents(
            call, initialisers, is_computed or old.is_computed
        )

    def _transfer(self, call: Call, transfer: effects.Transfer) -> None:
        section, memory = transfer.section, transfer.section.memory
        if transfer.direction in (effects.FROM_DEVICE, effects.MAPPED):
            contents = self._read(call.id, memory)
            if call.note(notes.OUTPUT) or call.note(notes.PENDING):
                start = section.box.ranges[0][0] if section.box.frame is None else 0
                self.reads.append(Read(call.id, memory.key or memory.address + start))
                if _is_whole(section):
                    self._contents[memory.storage] = contents._replace(is_confirmed=True)
            return
        source = self._read(call.id, transfer.source.memory) if transfer.source else Contents()
        if _is_whole(section):
            self._contents[memory.storage] = Contents()
        self._write(call.id, memory, section.box, is_computed=source.is_computed)

    def _ambient_operands(
        self, call: Call, listed: Iterable[effects.Operand]
    ) -> list[effects.Operand]:
        """Of many, a launch most likely needs none, and a trial shows whether it does."""
        ambient = self._model.api_of(call.function).ambient
        if len(live := ambient.live[ambient.space_of(call.id)]) > _MOST_AMBIENT:
            self._unlisted.add(call.id)
            return []
        given = {each.memory for each in listed}
        return [effects.Operand(m, effects.Access.MAY_WRITE) for m in live if m not in given]

    def _launch(self, call: int, operands: Iterable[effects.Operand]) -> None:
        self.launches.add(call)
        before = [(each, self._read(call, each.memory)) for each in operands]
        for operand, contents in before:
            if operand.access != effects.Access.READS:
                initialisers = contents.initialisers or {None: call}
                self._contents[operand.memory.storage] = Contents(call, initialisers, True)

    def _other_use(self, call: Call, memory: Memory, access: effects.Access) -> None:
        if call.note(EXPOSED):  # stored pointers to it can be translated only after this call
            self._use(call.id, memory)
            makers = self._makers.setdefault(memory, [])
            makers[1:] = [*makers[1:][1 - _MOST_INITIALISERS :], call.id]
        elif access == effects.Access.WRITES:
            self._write(call.id, memory, None, is_computed=False)
        elif call.launch is not None:
            self._read(call.id, memory)


def _is_whole(section: Section) -> bool:
    return section.size >= section.memory.storage.size


def _as_finished(call: Call) -> Call:
    if call.duration_ns is None and call.launch is not None and call.function not in KINDS:
        call.duration_ns = 0
    return call
