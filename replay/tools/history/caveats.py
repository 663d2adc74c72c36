"""Why the values that a replay shows may not be those of the recorded run."""

from offtrace.replay.engine.messages import Suspect, Tainted
from offtrace.replay.engine.report import Mismatch, Skipped


class Caveats:
    def __init__(self) -> None:
        self._gap: int | None = None
        self._reasons: dict[int, str] = {}
        self._departure: int | None = None

    def hear(self, message: object) -> None:
        match message:
            case Tainted(call):
                self._gap = call
            case Skipped(call, reason) | Mismatch(call, reason):
                self._reasons.setdefault(call, reason)
            case Suspect(call=call, is_wrong=True) if self._departure is None:
                self._departure = call

    def gap(self, up_to: int) -> str | None:
        """What the replay could not do before that call."""
        if self._gap is None or self._gap > up_to:
            return None
        reason = self._reasons.get(self._gap, "its effects are missing")
        return f"values from call {self._gap} on may be wrong: {reason}"

    @property
    def departure(self) -> str | None:
        if self._departure is None:
            return None
        return f"these are the replay's values, and call {self._departure} got others when recorded"

    @property
    def last_reason(self) -> str | None:
        return next(reversed(self._reasons.values()), None)
