"""Makes the transfers that stand in for earlier launches, or that bring a result to the host."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.protocols import Snapshotter
from offtrace.replay.backends.registry import backend_of
from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.pointers import with_recorded_pointers
from offtrace.replay.tools.reduce.dependencies import Cut, key_of
from offtrace.replay.tools.reduce.observer import Observer
from offtrace.replay.tools.reduce.slicing import Additions
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace


class _Upload(NamedTuple):
    launch: int
    key: int  # of the model's memory
    call: Call


class _Download(NamedTuple):
    launch: int
    call: Call


def uploads_for(
    trace: Trace, cuts: Collection[Cut], observer: Observer
) -> tuple[Additions, set[Cut]]:
    """Uploads of what these launches find in this memory, and the cuts that they provide for."""
    wanted: dict[int, dict[int, int]] = {}
    for launch, memory in cuts:
        wanted.setdefault(launch, {})[key_of(memory)] = 1 if memory.key else memory.size
    added, made = Additions(), set()
    for message in _run(trace, _Splicer(wanted, {}), min(wanted), observer):
        if isinstance(message, _Upload):
            added.before.setdefault(message.launch, []).append(message.call)
            made.add((message.launch, message.key))
    return added, {(launch, memory) for launch, memory in cuts if (launch, key_of(memory)) in made}


def download_after(trace: Trace, launch: int, key: int, observer: Observer) -> Additions:
    messages = _run(trace, _Splicer({}, {launch: key}), launch, observer)
    return Additions(after={launch: [m.call for m in messages if isinstance(m, _Download)]})


def _run(trace: Trace, probe: Probe, call: int, observer: Observer) -> list[object]:
    messages: list[object] = []
    usual = default_watchdog(trace, observer.options.timeout)

    def watchdog(call: int, lasted: float, idle: float) -> str | None:
        observer.on_progress(call / len(trace))
        return usual(call, lasted, idle)

    options = replace(observer.options, probes=(probe,))
    run_probes(trace, trace.call(call).process, options, messages.append, watchdog)
    return messages


@dataclass
class _Splicer(Probe):
    uploads: Mapping[int, Mapping[int, int]]  # by launch: ranges of keys, as sizes by their start
    downloads: Mapping[int, int]  # a key, by launch
    _snapshotter: Snapshotter | None = None

    def before(self, run: Run, launch: Launch) -> None:
        call = launch.call.id
        if call not in self.uploads and call not in self.downloads:
            return
        launch.wait()
        snapshotter = self._snapshotter = backend_of(launch.call).snapshotter(launch)
        snapshotter.reach(launch)
        for _ in snapshotter.make(launch):  # the trace has these calls already
            pass
        operands = {each.key: each for each in launch.operands() if each.writable}
        for start, size in self.uploads.get(call, {}).items():
            parts = [each for key, each in operands.items() if start <= key < start + size]
            # A capsule has addresses of its own for some memory, which this trace does not know.
            if all(snapshotter.key(each) == each.key and not each.attached for each in parts):
                for each in parts:
                    data = np.asarray(with_recorded_pointers(run, each.read())).tobytes()
                    run.send(_Upload(call, start, snapshotter.write(each, data)))
        if not self.downloads and call == max(self.uploads):
            raise Stop

    def after(self, run: Run, launch: Launch) -> None:
        call, snapshotter = launch.call.id, self._snapshotter
        if snapshotter and call in self.downloads:
            launch.wait()
            for each in launch.operands():
                if each.key == self.downloads[call] == snapshotter.key(each):
                    run.send(_Download(call, snapshotter.read(each, each.read().tobytes())))
                    break
            raise Stop
