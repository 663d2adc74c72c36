"""In the worker: runs variants of one launch again and again, each time from the same inputs."""

from collections.abc import Sequence

import numpy as np

from offtrace.replay.backends.protocols import Variant
from offtrace.replay.engine.compare import Difference
from offtrace.replay.engine.launch import Launch, title_of
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Run

_WARM_UPS = 2

Contents = dict[int, Bytes]  # by the operands' keys


class Bench:
    """Make it just before the launch."""

    def __init__(self, run: Run, launch: Launch) -> None:
        launch.wait()
        self._run = run
        self.operands = {each.key: each for each in launch.operands() if each.writable}
        self.inputs = self.contents()

    def contents(self) -> Contents:
        return {key: operand.read() for key, operand in self.operands.items()}

    def restore(self) -> None:
        for key, operand in self.operands.items():
            operand.write(self.inputs[key])

    def is_as_before(self) -> bool:
        return all(np.array_equal(op.read(), self.inputs[k]) for k, op in self.operands.items())

    def run(self, variant: Variant) -> int:
        self.restore()
        self._run.beat()
        return variant.run()

    def race(self, variants: Sequence[Variant], runs: int) -> list[list[int]]:
        """They take turns, and change places, so that what else the machine does hits all alike."""
        times: list[list[int]] = [[] for _ in variants]
        for round_ in range(_WARM_UPS + runs):
            for taken, variant in [*zip(times, variants, strict=True)][:: -1 if round_ % 2 else 1]:
                taken.append(self.run(variant))
        return [taken[_WARM_UPS:] for taken in times]

    def difference(self, expected: Contents) -> str | None:
        """Of what is on the device now, beyond the tolerance."""
        tolerance = self._run.options.tolerance
        for key, operand in self.operands.items():
            if not np.array_equal(found := operand.read(), expected[key]):
                difference = Difference(tolerance.dtype or operand.dtype())
                difference.add(0, expected[key], found, tolerance)
                if difference.count:
                    where = difference.text(len(found), "offset {}".format, ("expected", "found"))
                    return f"{title_of(operand)} differs {where}"
        return None

    def scrub(self, original: Variant, key: int) -> bool:
        """For a launch that finds its results already there: taints the bytes that it rewrites.

        Says whether there are any. If the kernel reads this operand, that may crash it.
        """
        self.run(original)
        results, kept = self.contents(), self.inputs[key]
        self.inputs[key] = ~kept
        self.run(original)
        rewritten = self.operands[key].read() == results[key]
        self.inputs[key] = np.where(rewritten, ~kept, kept)
        self.run(original)
        if all(np.array_equal(now, results[each]) for each, now in self.contents().items()):
            return not np.array_equal(self.inputs[key], results[key])
        self.inputs[key] = kept
        return False
