"""How long a launch takes on its device. The fields are keys of `replay --json`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from offtrace.tracer.trace.call import Call

_FEWEST_RUNS = 5
_LEAST_GAIN = 1.03


@dataclass(frozen=True)
class Times:
    runs: int
    min_ns: int
    median_ns: int
    spread_ns: int  # from the first quartile to the third

    @classmethod
    def of(cls, taken: Sequence[int]) -> "Times":
        low, median, high = statistics.quantiles([*taken] * (1 if taken[1:] else 2), n=4)
        return cls(len(taken), min(taken), round(median), round(high - low))

    def speedup_over(self, other: "Times") -> float:
        return max(other.median_ns, 1) / max(self.median_ns, 1)

    def is_level_with(self, other: "Times") -> bool:
        """Whether the difference between them may be noise."""
        ratio, gap = self.speedup_over(other), abs(self.median_ns - other.median_ns)
        return (
            self.runs < _FEWEST_RUNS
            or max(ratio, 1 / ratio) < _LEAST_GAIN
            or gap <= (self.spread_ns + other.spread_ns) / 2
        )


@dataclass(frozen=True)
class Timing:
    launch: int | None
    kernel: str | None
    times: Times
    unchanged: Times | None  # None if nothing was changed
    speedup: float | None
    noise: bool | None

    @classmethod
    def of(cls, call: Call, times: Times, unchanged: Times | None = None) -> "Timing":
        speedup = round(times.speedup_over(unchanged), 3) if unchanged else None
        noise = times.is_level_with(unchanged) if unchanged else None
        return cls(call.launch, call.kernel, times, unchanged, speedup, noise)
