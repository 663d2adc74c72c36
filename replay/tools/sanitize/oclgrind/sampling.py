"""In the replay's worker: saves the launches that Oclgrind is to run."""

import pickle
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from offtrace.replay.backends.opencl.standalone import describe
from offtrace.replay.backends.registry import API_OF
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.tracer.trace.call import Call

_SETUPS_A_KERNEL = 8
_MOST_KERNELS = 256
_MOST_BYTES, _MOST_SAVED_BYTES = 1 << 28, 1 << 30  # of one launch's memory, and of all


class Sample(NamedTuple):
    call: int
    rank: int  # 0 for the first of its kernel
    size: int  # of its memory
    has_images: bool
    writes_images: bool
    why_not: str = ""  # it could not be saved


class Sampler(Probe):
    """Takes the `wanted` launches, and a few of each kernel that differ in sizes or values."""

    def __init__(self, chosen: frozenset[int], wanted: set[int], last: int, folder: Path) -> None:
        self._chosen, self._wanted, self._last, self._folder = chosen, wanted, last, folder
        self._setups: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._saved_bytes = 0

    def waits_for(self, call: Call) -> bool:
        return True

    def before(self, run: Run, launch: Any) -> None:
        call = launch.call
        if call.id in self._chosen and API_OF[call.function] == "opencl":
            self._consider(run, launch)
        if call.id >= self._last:
            raise Stop

    def _consider(self, run: Run, launch: Any) -> None:
        call, program = launch.call, launch.kernel.program
        code = (program.source, program.types.options) if program.types else program
        setups = self._setups[code, call.kernel]
        if len(setups) >= _SETUPS_A_KERNEL and call.id not in self._wanted:
            return
        operands = launch.operands()
        sizes = {each.key: each.size for each in operands}
        shape = [value for name, value in call.args.items() if "work" in name]
        local = [each.size for each in launch.kernel.arguments.values()]
        setup = str((shape, local, *sizes.values())), *(each.data for each in launch.values())
        if setup in setups and call.id not in self._wanted:
            return
        images = [each for each in operands if each.memory.pixels]
        writes_images = any(each.declared_access != "read" for each in images)
        sample = Sample(call.id, len(setups), sum(sizes.values()), bool(images), writes_images)
        setups.add(setup)
        try:
            self._save(launch, sample)
        except UnreplayableError as error:
            sample = sample._replace(why_not=str(error))
        run.send(sample)

    def _save(self, launch: Any, sample: Sample) -> None:
        if sample.size > _MOST_BYTES:
            raise UnreplayableError(f"its memory is over {_MOST_BYTES >> 20} MiB")
        is_full = self._saved_bytes > _MOST_SAVED_BYTES or len(self._setups) > _MOST_KERNELS
        if is_full and sample.call not in self._wanted:
            raise UnreplayableError("there are too many others; choose some with --kernel")
        launch.wait()
        saved = pickle.dumps(describe(launch))
        self._saved_bytes += (self._folder / str(sample.call)).write_bytes(saved)
