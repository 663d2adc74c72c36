"""In the worker: runs variants of one launch again and again, each time from the same inputs."""

from collections.abc import Sequence

import numpy as np

from offtrace.replay.backends.protocols import Variant
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Run

_WARM_UPS = 2

Contents = dict[int, Bytes]  # by the operands' keys


def differing_keys(one: Contents, other: Contents) -> list[int]:
    return [key for key, data in one.items() if not np.array_equal(data, other[key])]


class Bench:
    """Make it just before the launch."""

    def __init__(self, run: Run, launch: Launch) -> None:
        launch.wait()
        self._run = run
        self.operands = {each.key: each for each in launch.operands() if each.writable}
        self.inputs = self.contents()

    def contents(self) -> Contents:
        return {key: operand.read() for key, operand in self.operands.items()}

    def load(self, contents: Contents) -> None:
        for key, data in contents.items():
            self.operands[key].write(data)

    def outputs_of(self, variant: Variant, inputs: Contents | None = None) -> Contents:
        self.load(inputs or self.inputs)
        self._run.beat()
        variant.run()
        return self.contents()

    def time(self, variant: Variant) -> int:
        """Restores only what the kernel is declared to write: the other inputs must be loaded."""
        for key, operand in self.operands.items():
            if operand.declared_access != "read":
                operand.write(self.inputs[key])
        self._run.beat()
        return variant.run()

    def race(self, variants: Sequence[Variant], runs: int) -> list[list[int]]:
        """They take turns in alternating order, so that the machine's other load hits all alike."""
        self.load(self.inputs)
        times: list[list[int]] = [[] for _ in variants]
        for round_ in range(_WARM_UPS + runs):
            for taken, variant in [*zip(times, variants, strict=True)][:: -1 if round_ % 2 else 1]:
                taken.append(self.time(variant))
        return [taken[_WARM_UPS:] for taken in times]

    def scrub(self, original: Variant, key: int) -> bool:
        """For a launch that finds its results in place: inverts the input bytes that it overwrites.

        Says whether there are any. If the kernel reads this operand, that may crash it.
        """
        results, intact = self.outputs_of(original), self.inputs[key]
        overwritten = self.outputs_of(original, self.inputs | {key: ~intact})[key] == results[key]
        scrubbed = self.inputs | {key: np.where(overwritten, ~intact, intact)}
        if differing_keys(results, self.outputs_of(original, scrubbed)):
            return False
        self.inputs = scrubbed
        return not np.array_equal(scrubbed[key], results[key])
