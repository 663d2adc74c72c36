"""Launches that leave their memory as it was, as in a loop that repeats the same work.

A kernel that does nothing would match there, unless the results are scrubbed beforehand. Finding
which memory can be scrubbed may crash the kernel, so that runs in workers of its own.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from offtrace.replay.backends.replaying import run_probes
from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.engine.runner import default_watchdog
from offtrace.replay.tools.edit.bench import Bench
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_HANG_SECONDS = 20


class Idle(NamedTuple):
    call: int


class _Tried(NamedTuple):
    key: int
    is_rewritten: bool


@dataclass
class _Scrubber(Probe):
    call: int
    tried: dict[int, bool]

    def before(self, run: Run, launch: Launch) -> None:
        if launch.call.id != self.call:
            return
        bench, original = Bench(run, launch), VariantBuilders().variant(launch, Changes())
        for key in [key for key in bench.operands if key not in self.tried]:
            run.send(_Tried(key, False))
            run.send(_Tried(key, bench.scrub(original, key)))
        raise Stop


def rewritten_by(trace: Trace, launch: Call, options: Options) -> list[int]:
    """The keys of the operands for which `Bench.scrub` works."""
    tried: dict[int, bool] = {}

    def receive(message: object) -> None:
        if isinstance(message, _Tried):
            tried[message.key] = message.is_rewritten

    probed = replace(options, probes=(_Scrubber(launch.id, tried),))
    watchdog = default_watchdog(trace, options.timeout or _HANG_SECONDS)
    while True:
        known = len(tried)
        ending = run_probes(trace, launch.process, probed, receive, watchdog)
        if len(tried) == known or not ending.breakdown:
            return [key for key, is_rewritten in tried.items() if is_rewritten]
