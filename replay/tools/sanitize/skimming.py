"""In the worker: lets launches on known memory run at full speed, and checks their guards later.

Damage does not say which launch did it. The parent then replays again without skimming.
"""

from collections.abc import Sequence

from offtrace.replay.engine.guards import Guarded
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import Run, Stop
from offtrace.replay.tools.sanitize import guarding
from offtrace.replay.tools.sanitize.experiment import GuardDamaged, Skimmed
from offtrace.replay.tools.sanitize.stage import GUARD_FILLINGS

# Then the guards are checked: until that, their memory cannot be freed.
_MOST_LAUNCHES, _MOST_BYTES = 1024, 1 << 28


class Skimmer:
    def __init__(self) -> None:
        self._filled: set[int] = set()  # the keys of operands whose guards are intact and last
        self._unchecked: dict[int, Guarded] = {}
        self._calls: list[int] = []

    def remember(self, guarded: Sequence[Guarded]) -> None:
        """After a launch that was examined, and left these guards as they were."""
        self._filled.update(each.operand.key for each in guarded if each.is_lasting)

    def skims(self, run: Run, launch: Launch) -> bool:
        keys = {each.key for each in launch.operands()}
        if not (keys and keys <= self._filled):
            return False
        if len(self._calls) >= _MOST_LAUNCHES or not keys <= self._unchecked.keys():
            held = sum(each.operand.size for each in self._unchecked.values())
            if len(self._calls) >= _MOST_LAUNCHES or held > _MOST_BYTES:
                launch.wait()
                self.check(run)
            with guarding.guarded(launch) as guarded:
                self._unchecked |= {each.operand.key: each for each in guarded}
        if not self._calls:
            run.send(Skimmed([]))  # the worker may not live to send them
        self._calls.append(launch.call.id)
        return True

    def check(self, run: Run) -> None:
        """Call it when the device is idle, and before guards are filled anew."""
        for guard in (guard for each in self._unchecked.values() for guard in each.guards):
            data = guard.read()
            if data[0] not in GUARD_FILLINGS or (data != data[0]).any():
                run.send(GuardDamaged())
                raise Stop
        if self._calls:
            run.send(Skimmed(self._calls))
        self._unchecked, self._calls = {}, []
